"""The `report` command."""

from typing import Annotated

import typer

from orchestrator.features.options import Full, Html, JsonFlag
from orchestrator.infrastructure.connections import snapshot
from orchestrator.rendering import terminal


def report(
    name: Annotated[str, typer.Argument(help="A sweep, or some of it: SWEEP/ARM, SWEEP/ARM/TIER, ...")],
    full: Full = False,
    html: Html = None,
    json: JsonFlag = False,
) -> None:
    """Show the results of one run, or of several side by side."""
    from models.store.queue.sweeps import runs_named
    from models.store.reading.results import read
    from orchestrator.features.report import figures, run, view
    from orchestrator.sections.next_step import next_step

    with snapshot() as db:
        results = [read(db, each) for each in runs_named(db, name)]
        if html:
            from orchestrator.features.report import page

            page.save(db, results, html)
        following = next_step(*run.next_command(db, results), full=full)
    if json:
        terminal.output(figures.of_run(results[0]) if len(results) == 1 else figures.of_sweep(results))
    else:
        terminal.output([*view.document(results, full), *following], full=full)
