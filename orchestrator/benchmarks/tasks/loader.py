"""A folder of groups. Each has a history, and a folder for each task, with Harbor's file names."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from models.benchmark import Conversation, Message, Question
from models.errors import BadInput, cause_of, place_of
from models.tasks import MOST_BYTES, MOST_FILES, Files, Task
from orchestrator.benchmarks.custom.loader import logs
from orchestrator.files import text
from orchestrator.rendering.text import listed
from worker.tasks import inside

TIER = "all"
_HISTORY, _INSTRUCTION = "history.jsonl", "instruction.md"
_MOST_TEXT = 1_000_000


class _Table(BaseModel):
    """Harbor's task.toml has many more keys, which are for its containers."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True)
    category: str | None = None
    timeout_sec: PositiveFloat | None = None


class _Settings(_Table):
    metadata: _Table = _Table()
    verifier: _Table = _Table()
    agent: _Table = _Table()


class Tasks:
    def __init__(self, path: Path | None) -> None:
        if path is None or not path.is_dir():
            raise BadInput(
                "benchmark.path must be the folder of your tasks. `memsweep init --preset tasks` writes one."
            )
        if (path / _HISTORY).exists() or (path / _INSTRUCTION).exists():
            raise BadInput(
                f"{path} is one group or one task. Set benchmark.path to the folder that holds the groups."
            )
        self._path, self.conversations = path, [each.name for each in _folders(path)]
        if not self.conversations:
            raise BadInput(f"{path} has no folder in it. Give it one for each group of tasks.")

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        for group in (self._path / key for key in keys):
            if (group / _INSTRUCTION).exists():
                raise BadInput(f"{group} is a task. Put it in a group's folder, beside a {_HISTORY}.")
            if not (folders := _folders(group)):
                raise BadInput(f"{group} has no task. Give it a folder for each.")
            try:
                questions = tuple(map(_question, folders))
            except OSError as error:
                raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None
            if built := [q.key for q in questions if q.task and "Dockerfile" in q.task.environment]:
                text.warn(
                    f"No Dockerfile is built. Only requirements.txt is installed for {listed(built, 3)}."
                )
            yield Conversation(TIER, group.name, _history(group / _HISTORY), questions)


def _folders(parent: Path) -> list[Path]:
    return sorted(
        each for each in parent.iterdir() if each.is_dir() and not each.name.startswith((".", "__"))
    )


def _history(path: Path) -> tuple[Message, ...]:
    """Its conversations become the sessions of one, in the order of time if all are dated."""
    chats = [each.conversation.messages for each in logs(path)]
    if all(chat and chat[0].time for chat in chats):
        chats.sort(key=lambda chat: chat[0].time or datetime.min)
    joined: list[Message] = []
    for chat in chats:
        first, session = len(joined), joined[-1].session + 1 if joined else 0
        joined += [
            replace(each, position=first + each.position, session=session + each.session) for each in chat
        ]
    return tuple(joined)


def _question(folder: Path) -> Question:
    if not (instruction := _text(folder / _INSTRUCTION).strip()):
        raise BadInput(f"{folder / _INSTRUCTION} is empty. Write the task in it.")
    environment, tests, solution = (_files(folder / name) for name in ("environment", "tests", "solution"))
    for script, files in (("tests/test.sh", tests), ("solution/solve.sh", solution)):
        if Path(script).name not in files and (files or script.startswith("tests")):
            raise BadInput(f"{folder / script} is missing.")
    settings = _settings(folder / "task.toml")
    limits = (each.timeout_sec or settings.timeout_sec for each in (settings.verifier, settings.agent))
    task = Task(
        environment, _for_bash(tests, folder / "tests"), _for_bash(solution, folder / "solution"), *limits
    )
    category = (settings.metadata.category or settings.category or "task").casefold()
    return Question(
        f"{folder.parent.name}/{folder.name}",
        instruction,
        category,
        ("The test passes",),
        labels={"solution": "yes" if solution else "no"},
        task=task,
    )


def _files(folder: Path) -> Files:
    if (found := inside.read(folder, MOST_BYTES, MOST_FILES) if folder.exists() else {}) is None:
        raise BadInput(
            f"{folder} holds more than {MOST_BYTES // 10**6} MB or {MOST_FILES:,} files. Make it smaller."
        )
    return found


def _for_bash(files: Files, folder: Path) -> Files:
    """With a link to a shared script, or with Windows line ends, a test would fail whatever the agent did."""
    ready = dict(files)
    for path, (kind, _) in files.items():
        if kind == "link" and not (folder / path).resolve().is_relative_to(folder.resolve()):
            ready[path] = (
                "executable",
                text.read_bytes(folder / path, MOST_BYTES).decode(errors="surrogateescape"),
            )
        if path.endswith(".sh"):
            ready[path] = ready[path][0], ready[path][1].removeprefix("\ufeff").replace("\r\n", "\n")
    return ready


def _settings(path: Path) -> _Settings:
    try:
        document = _lowered(tomllib.loads(_text(path))) if path.exists() else {}
        settings = _Settings.model_validate(document)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise BadInput(f"{path}: {place_of(error)}: {cause_of(error)}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    for table in (document, document.get("verifier", {}), document.get("agent", {})):
        if misspelt := [key for key in table if key.startswith("time") and key != "timeout_sec"]:
            raise BadInput(f"{path}: unknown key {misspelt[0]}. The time limit is [verifier] timeout_sec.")
    return settings


def _lowered(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key.lower().replace("-", "_"): _lowered(each) if isinstance(each, dict) else each
        for key, each in table.items()
    }


def _text(path: Path) -> str:
    return text.decode(path, text.read_bytes(path, _MOST_TEXT)).replace("\r\n", "\n").replace("\r", "\n")
