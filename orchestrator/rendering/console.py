"""Results go to standard output; progress and messages go to standard error."""

import json
import os
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from orchestrator.rendering.text import visible

SCREEN_WIDTH = 80


def has_width() -> bool:
    return sys.stdout.isatty() or "COLUMNS" in os.environ


# A file or a build's log has no width of its own, and the widest table folds at rich's 80.
_WIDTH = None if has_width() else 110
out = Console(markup=False, highlight=False, emoji=False, width=_WIDTH)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
_LOG_SECONDS = 15


def emit(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say(message: str) -> None:
    """Unwrapped, so that a command in it can be copied."""
    err.print(message, soft_wrap=True)


def warn(message: str) -> None:
    text = f"warning: {visible(message)}"
    wraps = err.is_terminal or "COLUMNS" in os.environ  # A log keeps one line per warning.
    err.print(wrapped(text, err.width) if wraps else text, style="yellow", soft_wrap=True)


@contextmanager
def counter(doing: str, done: int, total: int) -> Iterator[Callable[[], None]]:
    """Shows progress: a bar on a terminal, and a line now and then in a log. Call the result at each step."""
    from rich.progress import MofNCompleteColumn, Progress

    said_at = time.monotonic()

    def advance() -> None:
        nonlocal done, said_at
        bar.update(task, completed=(done := done + 1))
        if not err.is_terminal and time.monotonic() - said_at > _LOG_SECONDS:
            said_at = time.monotonic()
            say(f"{doing}: {done:,} of {total:,}")

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    if done < total and not err.is_terminal:
        say(f"{doing}: {done:,} of {total:,}")
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(doing, completed=done, total=total)
        yield advance


def wrapped(text: str, width: int) -> str:
    """Breaks no word, and no `command`, so that it can be copied. The text must hold no NUL."""
    joined = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
    lines = (
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        for line in joined.split("\n")
    )
    return "\n".join(lines).replace("\0", " ")
