"""Having a model write questions, checking them, and saving those that pass."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from models.errors import BadInput
from models.results import Run
from models.settings import MODEL_FREE, Model, RunSettings
from models.store.content import conversations, labels
from models.store.queue import ledger, sweeps
from models.sweep_file import RoleSection, SweepFile
from orchestrator.benchmarks.custom import loader
from orchestrator.features.questions import checks, drafts, excerpts, table
from orchestrator.features.questions.drafts import Draft
from orchestrator.features.questions.excerpts import Excerpt
from orchestrator.files.writing import write_file
from orchestrator.infrastructure import connections
from orchestrator.operations import labelling
from orchestrator.operations.status import EXIT_STATUS
from orchestrator.operations.waiting import queue_and_wait
from orchestrator.planning import freeze, roles
from orchestrator.rendering.console import say
from orchestrator.rendering.text import counted

_PAUSED = EXIT_STATUS["paused"]


@dataclass(frozen=True, slots=True)
class Questions:
    model: str
    drafts: Sequence[Draft]
    path: Path | None  # None if no table was written.
    sweeps: tuple[str, str]  # The one that wrote the drafts, and the one that checked them.
    cost_usd: float | None
    exit_status: int

    @property
    def is_paused(self) -> bool:
        return self.exit_status == _PAUSED


def write(
    file: SweepFile, path: Path, count: int, model: str | None, workers: int | None, *, keys_on_workers: bool
) -> Questions:
    if file.benchmark.name.strip().casefold() != "custom":
        raise BadInput(
            f'{file.benchmark.name} has its own questions. For your logs, set benchmark.name = "custom".'
        )
    writer, arms = _writer(file, model), checks.arms(file)
    if not keys_on_workers:
        freeze.require_keys(arms)
    if workers != 0:
        freeze.fetch_local([arms["search"].judge.judge])
    names = writing, checking = f"{file.name}-drafts", f"{file.name}-checks"
    _require_replaceable(path, writing)
    chosen = _choose(file, count)
    items = {id: [excerpt.item() for excerpt in each] for id, (_, each) in chosen.items()}
    say(f"{writer.name} is to write {counted(sum(map(len, items.values())), 'question')}.")

    def queue(db: Connection) -> list[Run]:
        task = labelling.Task("writer", writer, excerpts.PROMPT, items)
        budget = _budget_left(db, file, checking)
        run = labelling.queue(db, writing, task, shared=workers == 0, budget_usd=budget)
        sweeps.resume(db, sweeps.named(db, writing).id, outage_minutes=file.outage_minutes)
        return [run]

    (run,), code = queue_and_wait(queue, writer, workers, keys_on_workers=keys_on_workers)
    with connections.snapshot() as db:
        replies = labels.of_run(db, run.id)
    author = Path(writer.name).name  # Without a local file's folder.
    written = {id: list(drafts.of_conversation(*each, replies[id], author)) for id, each in chosen.items()}
    found = [draft for each in written.values() for draft in each]
    if code != _PAUSED and any(draft.is_kept for draft in found):
        found, code = _check(file, names, arms, written, workers, keys_on_workers)
    kept = [draft for draft in found if draft.is_kept]
    is_saved = bool(kept) and code != _PAUSED
    if is_saved:
        _save(path, kept, writing)
    if code != _PAUSED:
        code = int(not kept or any(draft.error for draft in found))
    return Questions(author, found, path if is_saved else None, names, _cost(names), code)


def _writer(file: SweepFile, name: str | None) -> Model:
    section = roles.overlay(file.answerer, RoleSection(model=name)) if name else file.answerer
    if section.model == MODEL_FREE["answerer"]:
        raise BadInput(
            f"Writing questions needs a language model, and {section.model} is not one. "
            "Name one under [answerer], or with --model MODEL."
        )
    return roles.chat_model("answerer", section, {})


def _choose(file: SweepFile, count: int) -> dict[int, tuple[str, list[Excerpt]]]:
    """By the id of each stored conversation, its key and its excerpts. One conversation is held at a time."""
    sizes = [len(excerpts.statements(each.messages)) for each in loader.histories(file.benchmark)]
    total = sum(sizes)
    turns = excerpts.places(total, count)
    if not turns:
        raise BadInput(f"{file.benchmark.path}: no message says anything to ask about.")
    chosen, start = {}, 0
    for conversation, size in zip(loader.histories(file.benchmark), sizes, strict=True):
        if own := {place: turns[start + place] for place in range(size) if start + place in turns}:
            with connections.database().begin() as db:
                id, _ = conversations.store(db, conversation)
            chosen[id] = conversation.key, list(excerpts.choose(conversation.messages, own, total))
        start += size
    return chosen


def _check(
    file: SweepFile,
    names: tuple[str, str],
    arms: Mapping[str, RunSettings],
    written: Mapping[int, Sequence[Draft]],
    workers: int | None,
    keys_on_workers: bool,
) -> tuple[list[Draft], int]:
    (writing, checking), found = names, [draft for each in written.values() for draft in each]
    say(f"Checking {counted(sum(draft.is_kept for draft in found), 'question')}.")

    def queue(db: Connection) -> list[Run]:
        limits = {"budget_usd": _budget_left(db, file, writing), "outage_minutes": file.outage_minutes}
        return checks.queue(db, checking, arms, written, shared=workers == 0, **limits)

    answerer = arms["search"].answer.answerer
    runs, code = queue_and_wait(queue, answerer, workers, keys_on_workers=keys_on_workers)
    with connections.snapshot() as db:
        return checks.applied(db, runs, found), code


def _budget_left(db: Connection, file: SweepFile, other: str) -> float | None:
    """The two sweeps share the file's budget."""
    if file.budget_usd is None:
        return None
    return max(0, file.budget_usd - (sweep.charged_usd if (sweep := sweeps.find(db, other)) else 0))


def _cost(names: Sequence[str]) -> float | None:
    with connections.snapshot() as db:
        found = filter(None, (sweeps.find(db, name) for name in names))
        spent = [ledger.spending(db, sweep.id) for sweep in found]
    return None if any(each.unknown_cost for each in spent) else sum(each.cost_usd for each in spent)


def _save(path: Path, kept: Sequence[Draft], sweep: str) -> None:
    _require_replaceable(path, sweep)  # Again, since the work may have taken hours.
    write_file(path, data := table.to_csv(kept))
    with connections.database().begin() as db:
        sweeps.resume(db, sweeps.named(db, sweep).id, note=_note(data))


def _require_replaceable(path: Path, sweep: str) -> None:
    """Only the table that this command last wrote is replaced, and only if nobody has edited it."""
    if path.suffix.lower() != ".csv" or path.is_dir() or not path.parent.is_dir():
        raise BadInput(f"Cannot write {path}. With -o, name a .csv file in a folder that exists.")
    with connections.snapshot() as db:
        found = sweeps.find(db, sweep)
    if path.exists() and not (found and found.note == _note(path.read_bytes())):
        raise BadInput(
            f"{path} exists, and may hold your own questions or edits. Move it, or name another file with -o."
        )


def _note(data: bytes) -> str:
    return f"wrote the table {hashlib.sha256(data).hexdigest()[:12]}"
