"""The commands that take runs out of the database and bring them in."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.features.options import JsonFlag
from orchestrator.files.writing import write_file
from orchestrator.rendering.console import emit, out, say, warn
from orchestrator.rendering.text import counted, visible
from orchestrator.result_files import catalog


def export(
    run: Annotated[str, typer.Argument(help="A run, or a whole sweep for a table of all its runs.")],
    format: Annotated[str, typer.Option("--format", help=f"One of {catalog.EXPORT_HELP}.")] = "jsonl",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file, not to standard output.")
    ] = None,
    measurements: Annotated[
        bool, typer.Option("--measurements", help="Add latency, tokens and cost, which vary between runs.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Write results as a table with a line per question, or a whole run for another database."""
    from orchestrator.features.transfer.run import export as export_run

    format = format.lower()
    chosen = catalog.export_format(format)
    if json and format != "jsonl":
        raise BadInput(f"--json means --format jsonl, so it cannot go with --format {format}. Leave one out.")
    if measurements and chosen.answers_only:
        raise BadInput(f"--format {format} holds answers alone. Leave --measurements out.")
    if output is None and not chosen.is_text:
        raise BadInput(f"--format {format} is not text. Name a file with --output.")
    exported = export_run(run, chosen, measurements)
    if exported.left_out:
        warn(f"left out {counted(exported.left_out, 'question')} with no answer.")
    if output is None:
        sys.stdout.buffer.write(exported.content)
        sys.stdout.buffer.flush()
    else:
        write_file(output, exported.content)
        say(visible(f"Wrote {counted(exported.questions, 'question')} to {output}."))


def import_(
    file: Annotated[Path, typer.Argument(help=f"Give {catalog.IMPORT_HELP}.")],
    name: Annotated[
        str | None, typer.Option(help="The sweep to hold it. By default a bundle's own, or the file's name.")
    ] = None,
    benchmark: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Match the questions to those of {' or '.join(catalog.MATCHED)}. Most files say which.",
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A copy of that benchmark, in place of a download.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Bring in results that were made elsewhere, to report, compare or rescore them."""
    from orchestrator.features.transfer import run

    imported = run.import_(file, name, benchmark, data)
    for warning in imported.warnings:
        warn(f"{warning}.")
    if json:
        runs = [{"run": each, **asdict(summary)} for each, summary in imported.runs.items()]
        emit(asdict(imported) | {"runs": runs})
        return
    for each, summary in imported.runs.items():
        unscored = summary.planned - summary.scored
        rest = f", {unscored:,} unscored" if unscored else ""
        line = f"Imported {each}: {summary.passed:,} passed of {summary.scored:,} scored{rest}."
        out.print(visible(line), soft_wrap=True)
    if found := imported.matches:
        out.print(
            f"Matched {found.matched:,} of {counted(found.questions, 'question')} to {found.benchmark}."
        )
    if imported.to_score:
        out.print(f"To score the {counted(imported.to_score, 'answer')} with no verdict:")
        out.print(visible(f"  memsweep judge rescore {imported.sweep} --model MODEL"), soft_wrap=True)
