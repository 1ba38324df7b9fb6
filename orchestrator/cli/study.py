"""The `study` commands."""

import typer

from orchestrator.cli import corrections

app = typer.Typer(no_args_is_help=True)
for command in (corrections.corrections,):
    app.command()(command)


@app.callback()
def study() -> None:
    """Measure what a benchmark's score does not show."""
