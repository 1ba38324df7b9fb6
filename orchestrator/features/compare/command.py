"""The `compare` command."""

import os
from typing import Annotated

import typer

from orchestrator.features.options import Force, Full, Html, JsonFlag, LowerIsBetter, MetricName
from orchestrator.infrastructure.connections import snapshot
from orchestrator.rendering import terminal


def compare(
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="BASE CANDIDATE | SWEEP...",
            help="Two runs to compare, each as SWEEP/ARM. A whole sweep, or more runs, are ranked.",
        ),
    ],
    metric: MetricName = None,
    lower_is_better: LowerIsBetter = False,
    by: Annotated[
        str, typer.Option(help="Group by category, or by a label such as difficulty.")
    ] = "category",
    force: Force = False,
    full: Full = False,
    html: Html = None,
    json: JsonFlag = False,
) -> None:
    """Say whether a change helped and what it costs, or rank the arms of a sweep."""
    from orchestrator.analysis.comparison import Comparison
    from orchestrator.features.compare import page, run, view
    from orchestrator.operations import lookup
    from orchestrator.sections.next_step import next_step

    with snapshot() as db:
        found = run.of_sides(
            db, [lookup.sides(db, name) for name in names], metric, lower_is_better, by, force=force
        )
        if html:
            page.save(db, found, html)
        files = [name for name in names if os.path.isfile(name)]  # noqa: PTH113
        words = (
            ["import", files[0]]
            if files and not isinstance(found, Comparison)
            else run.next_command(db, found)
        )
        following = next_step(*words, full=full, force=force)
    if json:
        terminal.output(view.as_json(found) if isinstance(found, Comparison) else view.ranked_as_json(found))
    else:
        shown = view.document(found, full) if isinstance(found, Comparison) else view.ranked(found, full)
        terminal.output([*shown, *following], full=full)
