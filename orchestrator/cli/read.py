"""The commands that read results."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.cli.output import JsonFlag, emit, err, out
from orchestrator.stack import snapshot


def report(
    name: Annotated[str, typer.Argument(help="A sweep, or some of it: SWEEP/ARM, SWEEP/ARM/TIER, ...")],
    json: JsonFlag = False,
) -> None:
    """Show one run in full, or several side by side."""
    from models.store.results import read
    from models.store.sweeps import runs_named
    from orchestrator.reports.report import as_json, print_run, print_sweep

    with snapshot() as db:
        results = [read(db, run) for run in runs_named(db, name)]
    if json:
        emit(as_json(results[0]) if len(results) == 1 else {"runs": [as_json(each) for each in results]})
    elif len(results) == 1:
        print_run(out, results[0])
    else:
        print_sweep(out, results)


def export(
    run: Annotated[str, typer.Argument(help="SWEEP/ARM/TIER/REPEAT, or as much of it as names one run.")],
    format: Annotated[str, typer.Option("--format", help="jsonl or csv.")] = "jsonl",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file, not to standard output.")
    ] = None,
    measurements: Annotated[
        bool, typer.Option("--measurements", help="Add latency, tokens and cost, which vary between runs.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Write a run's results, a line a question."""
    from models.store.results import read
    from models.store.sweeps import run_named
    from orchestrator.reports.export import writer_for
    from orchestrator.reports.text import counted, literal

    write = writer_for(format)
    if json and format.lower() != "jsonl":
        raise BadInput(f"--json means --format jsonl, so it cannot go with --format {format}. Leave one out.")
    with snapshot() as db:
        results = read(db, run_named(db, run))
    content = write(results, measurements)
    if output is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    try:
        output.write_bytes(content)
    except OSError as error:
        raise BadInput(f"Cannot write {output}: {error.strerror}. Give --output another path.") from None
    err.print(literal(f"Wrote {counted(len(results.outcomes), 'question')} to {output}."), soft_wrap=True)
