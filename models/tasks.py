"""A task that is judged by running its tests, and an agent's attempts at it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

MOST_BYTES = 20_000_000  # Of a task's files, and of what one attempt changes.
MOST_FILES = 5000
REQUIREMENTS = "requirements.txt"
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
    """The last line that names an error, or else the last line."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    named = [
        line for line in lines if re.search(r"(Error|Exception|ERROR)\b|not found|No module named", line)
    ]
    return (named or lines or [""])[-1][:200]
