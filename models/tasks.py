"""A task that is judged by running its tests, and an agent's attempts at it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

MOST_BYTES = 20_000_000  # Of a task's files, and of what one attempt changes.
MOST_FILES = 5000
REQUIREMENTS = "requirements.txt"
_ERRORS = (
    re.compile(
        r"\b\w{0,60}(?:Error|Exception)\b(?::.*|$)|[^\s:]{1,200}: (?:command )?not found|No module named.*",
        re.MULTILINE,
    ),
    re.compile(r"^ERROR\b.*", re.MULTILINE),
    re.compile(r"\S.*"),
)
# The content is UTF-8 with `surrogateescape`, so that any bytes fit. A link's is its target.
File = tuple[Literal["file", "executable", "link", "folder"], str]
Files = Mapping[str, File]  # By relative path.
Changes = Mapping[str, File | None]  # None is a deletion.


@dataclass(frozen=True, slots=True)
class Task:
    environment: Files
    tests: Files
    solution: Files
    test_seconds: float | None = None  # None is the sweep's limit.
    agent_seconds: float | None = None


def applied(files: Files, changes: Changes) -> Files:
    return {path: file for path, file in {**files, **changes}.items() if file}


def last_error(log: str) -> str:
    """The last error that it names, without its file and line. Or else its last line."""
    for pattern in _ERRORS:
        if found := pattern.findall(log):
            return str(found[-1]).strip()[:200]
    return ""


def note(text: str) -> str:
    """A line that memsweep adds to what an agent or a test printed."""
    return f"[memsweep: {text}]"


def notes_in(log: str) -> list[str]:
    return re.findall(r"^\[memsweep: (.*)\]$", log, re.MULTILINE)


def is_of_tools(path: str) -> bool:
    """Such a file is kept, but is not shown as a part of the project."""
    return not {".git", "node_modules", ".venv"}.isdisjoint(path.split("/"))
