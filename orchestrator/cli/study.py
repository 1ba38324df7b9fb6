"""The `study` commands."""

import typer

from orchestrator.cli import corrections, fidelity, register, sample

app = typer.Typer(no_args_is_help=True)
for command in (
    register.register,
    register.read,
    fidelity.fidelity,
    sample.sample,
    sample.agree,
    corrections.corrections,
):
    app.command()(command)


@app.callback()
def study() -> None:
    """Show that an experiment is valid, and measure what its score does not show."""
