"""The commands that read results."""

from functools import partial
from typing import Annotated

import typer

from orchestrator.cli.compare import Html
from orchestrator.cli.output import JsonFlag, emit, out, say
from orchestrator.stack import snapshot


def report(
    name: Annotated[str, typer.Argument(help="A sweep, or some of it: SWEEP/ARM, SWEEP/ARM/TIER, ...")],
    html: Html = None,
    json: JsonFlag = False,
) -> None:
    """Show one run in full, or several side by side."""
    from models.store.details import memories
    from models.store.results import read
    from models.store.sweeps import runs_named
    from orchestrator.diagnosis.records import for_report
    from orchestrator.reports.html.pages import report_page, save
    from orchestrator.reports.report import as_json, print_run, print_sweep, sweep_as_json

    with snapshot() as db:
        results = [read(db, run) for run in runs_named(db, name)]
        if html:
            save(report_page(name, results, partial(memories, db), for_report(db, results)), html)
    if json:
        emit(as_json(results[0]) if len(results) == 1 else sweep_as_json(results))
    elif len(results) == 1:
        print_run(out, results[0])
    else:
        print_sweep(out, results)
    if html:
        say(f"Wrote {html}.")
