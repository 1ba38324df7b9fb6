"""What a user asks of `run`, `submit` or `plan`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from models.sweep_file import SweepFile
from orchestrator.planning import sweep_reader


@dataclass(frozen=True, slots=True)
class Request:
    path: Path
    overrides: Sequence[str] = ()
    retrieval_only: bool = False
    revise: bool = False
    note: str | None = None

    @classmethod
    def of(cls, source: dict[str, Any]) -> "Request":
        """The request that resumes a stored sweep."""
        return cls(Path(source["path"]), source["overrides"], source.get("retrieval_only", False))

    def as_source(self) -> dict[str, Any]:
        source = {"path": str(self.path.absolute()), "overrides": sweep_reader.anchored(self.overrides)}
        return {**source, "retrieval_only": self.retrieval_only}

    def read(self) -> SweepFile:
        return sweep_reader.read(self.path, self.overrides)

    def command(self) -> str:
        return shlex.join(["memsweep", *self.words()])

    def words(self) -> list[str]:
        here = Path.cwd()
        path = self.path.relative_to(here) if self.path.is_relative_to(here) else self.path
        words = ["run", str(path), *(word for each in self.overrides for word in ("--set", each))]
        flags = {"--retrieval-only": self.retrieval_only, "--revise": self.revise}
        return [
            *words,
            *(flag for flag, is_set in flags.items() if is_set),
            *(["--note", self.note] if self.note else ()),
        ]
