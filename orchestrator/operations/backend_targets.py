"""The distinct backends of a sweep file, and what a command has left in each."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from models.errors import BadInput
from models.settings import BackendSettings
from orchestrator.planning import freeze, sweep_reader
from orchestrator.rendering.text import counted
from worker.memory.backend import Traits
from worker.memory.catalog import backend_class
from worker.memory.removal import undeletable


@dataclass(slots=True)
class Target:
    settings: BackendSettings
    arms: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    left: dict[str, str] = field(default_factory=dict)  # Scopes that could not be emptied, with the cause.

    @property
    def title(self) -> str:
        where = f" at {self.settings.url}" if self.settings.url else ""
        return f"{self.settings.name}{where} ({', '.join(self.arms)})"

    @property
    def traits(self) -> Traits:
        return backend_class(self.settings.name).traits_for(self.settings)

    def closing_lines(self) -> list[str]:
        kept = undeletable(self.settings)
        if self.left:
            outcome = f"{counted(len(self.left), 'scope')} could not be emptied."
        else:
            outcome = "Every scope was emptied." if kept else "Nothing was left behind."
        return [*sorted(self.notes), outcome, *([kept] if kept else [])]

    def as_json(self, ok: bool) -> dict[str, Any]:
        return {
            "backend": self.settings.name,
            "url": self.settings.url,
            "arms": self.arms,
            "ok": ok,
            "notes": sorted(self.notes),
            "left": self.left,
            "undeletable": undeletable(self.settings),
        }


def targets(path: Path, overrides: Sequence[str], only: str | None) -> list[Target]:
    file = sweep_reader.read(path, overrides)
    if only is not None and only not in file.arms:
        raise BadInput(f"--arm: the file has no arm {only!r}. It has {', '.join(file.arms)}.")
    found: dict[str, Target] = {}
    for name, arm in file.arms.items():
        if only not in (None, name):
            continue
        if arm.api_key_env and not os.environ.get(arm.api_key_env, "").strip():
            raise BadInput(f"{arm.api_key_env} is not set, and the backend of {name} needs it. Export it.")
        settings = freeze.backend(name, arm)
        target = found.setdefault(settings.model_dump_json(exclude={"access", "version"}), Target(settings))
        target.arms.append(name)
        if arm.backend == "builtin" and arm.search != "bm25":
            target.notes.add(f'The arm {name} asks for search = "{arm.search}", but only BM25 was tried.')
    return list(found.values())
