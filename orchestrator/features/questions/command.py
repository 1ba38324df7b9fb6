"""The `questions` command."""

from pathlib import Path
from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.features import options
from orchestrator.rendering import terminal


def questions(
    file: Annotated[Path, typer.Argument(help="A sweep file that names your logs, an answerer and a judge.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The table to write. Default: benchmark.questions, or questions.csv."
        ),
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, max=10_000, help="Questions to write. The checks drop some of them.")
    ] = 150,
    model: Annotated[
        str | None,
        typer.Option(help="The model that writes, at the answerer's address. Default: the answerer."),
    ] = None,
    overrides: options.Overrides = None,
    workers: options.Workers = None,
    keys_on_workers: options.KeysOnWorkers = False,
    json: options.JsonFlag = False,
) -> None:
    """Have a model write questions about your own logs, and check them. The same command resumes."""
    from orchestrator.features.questions import run, view
    from orchestrator.planning.request import Request

    if file.suffix.lower() != ".toml":
        raise BadInput(
            f"{file} is not a sweep file. Write one with `memsweep init --preset own-logs`, "
            "set its benchmark.path to your logs, and name that file here."
        )
    settings = overrides or []
    sweep = Request(file, settings).read()
    named, here = sweep.benchmark.questions, Path.cwd()
    path = output or named or Path("questions.csv")
    path = path.relative_to(here) if path.is_relative_to(here) else path
    found = run.write(sweep, path, count, model, workers, keys_on_workers=keys_on_workers)
    if named is None or named.resolve() != path.resolve():
        settings.append(f"benchmark.questions={path}")
    terminal.output(view.as_json(found) if json else view.document(found, Request(file, settings)))
    raise typer.Exit(found.exit_status)
