"""The commands for a first look."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.run import run
from orchestrator.features.options import JsonFlag, Overrides
from orchestrator.operations import presets
from orchestrator.rendering import terminal
from orchestrator.rendering.console import emit, say, warn

_PRESET_HELP = "\n\n".join(["The kind of sweep to write. One of:", *map(presets.describe, presets.TEXTS)])
Preset = StrEnum("Preset", {name: name for name in presets.TEXTS})  # type: ignore[misc]


def demo() -> None:
    """Run a small sample sweep from start to finish. It needs no API key."""
    run(presets.FOLDER / "demo.toml", workers=1)
    say("\nThat sweep used a small, model-written sample.\nTo run a full benchmark with real models:")
    say("  memsweep init\n  export OPENAI_API_KEY=...")
    _say_next_steps(Path("sweep.toml"), "memsweep run sweep.toml")
    say("To browse these results, question by question:\n  memsweep view")


def init(
    file: Annotated[Path, typer.Argument(help="The file to write. It must not exist.")] = Path("sweep.toml"),
    preset: Annotated[Preset, typer.Option(metavar="NAME", help=_PRESET_HELP)] = Preset["starter"],
) -> None:
    """Write a sweep file to edit. It names the benchmark, the models and the memory setups to test."""
    run_command = presets.write(preset, file)
    say(f"Wrote {file}. Edit it, then:")
    _say_next_steps(file, run_command, has_questions=preset != "own-logs")


def doctor(
    file: Annotated[
        Path | None, typer.Argument(help="A sweep file. Each of its models and backends gets one cheap call.")
    ] = None,
    overrides: Overrides = None,
    json: JsonFlag = False,
) -> None:
    """Check Postgres, Redis and the workers, and a sweep file's models and backends."""
    from orchestrator.operations.doctor import check_all, document

    checks, warnings, code = check_all(file, overrides or ())
    if json:
        emit({"ok": code == 0, "checks": [asdict(check) for check in checks], "warnings": warnings})
    else:
        terminal.write(document(checks))
    for warning in warnings:
        warn(warning)
    raise typer.Exit(code)


def _say_next_steps(file: Path, run_command: str, *, has_questions: bool = True) -> None:
    say(f"  memsweep doctor {file}  # checks each model, and learns its rate limits")
    if not has_questions:
        say(f"  memsweep questions {file}  # has a model write questions about your logs")
    say(f"  memsweep plan {file}    # estimates calls, cost and time; spends nothing")
    say(f"  {run_command}")
