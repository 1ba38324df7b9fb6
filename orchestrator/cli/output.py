"""Results go to standard output; progress and messages go to standard error."""

import json
from typing import Annotated

import typer
from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
EXIT_STATUS = {"done": 0, "failed": 1, "cancelled": 1, "paused": 3}


def emit(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say(message: str) -> None:
    """Unwrapped, so that a command in it can be copied."""
    err.print(message, soft_wrap=True)
