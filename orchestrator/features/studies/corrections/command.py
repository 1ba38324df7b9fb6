"""The `study corrections` command."""

from pathlib import Path
from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.features import options
from orchestrator.rendering import terminal


def corrections(
    logs: Annotated[Path, typer.Argument(help="Set A: a file, zip or folder of chat logs.")],
    other_logs: Annotated[Path | None, typer.Argument(help="Set B, to compare with A.")] = None,
    model: options.Model = None,
    file: options.JudgeFile = None,
    overrides: options.Overrides = None,
    labels: Annotated[
        Path | None, typer.Option(help="Your own labels: a table of conversation, message and label.")
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="Do not pair conversations that share an id.")
    ] = False,
    budget: options.Budget = None,
    name: Annotated[str | None, typer.Option(help="The sweep that keeps the labels.")] = None,
    show: Annotated[int, typer.Option(min=0, help="Examples to print from each set.")] = 3,
    workers: options.Workers = None,
    keys_on_workers: options.KeysOnWorkers = False,
    json: options.JsonFlag = False,
) -> None:
    """Count the turns in which users correct the assistant. The same command resumes."""
    from orchestrator.features.studies.corrections import run, view
    from orchestrator.operations import lookup

    if independent and not other_logs:
        raise BadInput("--independent compares two sets of logs. Name a second one.")
    judge = lookup.judge(model, file, overrides)
    if judge is None:
        raise BadInput("Name the model that labels the turns: with --model MODEL, or --with SWEEP_FILE.")
    paths = [logs, other_logs] if other_logs else [logs]
    found = run.study(paths, labels, judge.judge, name, independent, workers, keys_on_workers, budget)
    terminal.output(view.as_json(found) if json else view.document(found, show))
    raise typer.Exit(found.exit_status)
