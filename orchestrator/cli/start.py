"""The commands for a first look."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from models.errors import BadInput
from orchestrator.cli.output import say
from orchestrator.cli.run import run

_PRESETS = files("orchestrator") / "presets"


def demo() -> None:
    """Run a small shipped benchmark through the whole stack. It needs no key."""
    run(Path(str(_PRESETS / "demo.toml")))
    say(
        "\nThat was the real stack on a small, model-written sample. To run BEAM with real models:\n"
        "  memsweep init\n"
        "  export OPENAI_API_KEY=...\n"
        "  memsweep plan sweep.toml    # calls, cost and time, before anything is spent\n"
        "  memsweep run sweep.toml"
    )


def init(file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("sweep.toml")) -> None:
    """Write a sweep file to start from."""
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write((_PRESETS / "starter.toml").read_text(encoding="utf-8"))
    except OSError as error:
        raise BadInput(f"Cannot write {file}: {error.strerror}. Name another file.") from None
    say(f"Wrote {file}. Edit it, see its cost with `memsweep plan {file}`, then `memsweep run {file}`.")
