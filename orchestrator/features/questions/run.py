"""Having a model write questions, checking them, and saving those that pass."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from models.benchmark import Conversation
from models.errors import BadInput
from models.settings import MODEL_FREE, Model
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
from orchestrator.sections.caveats import model_free

_PAUSED = EXIT_STATUS["paused"]


@dataclass(frozen=True, slots=True)
class Questions:
    model: str
    drafts: Sequence[Draft]
    path: Path
    sweeps: tuple[str, str]  # The one that wrote the drafts, and the one that checked them.
    cost_usd: float | None  # Of all that the two have ever run.
    paused: str | None  # Why the work is unfinished.
    model_free: Sequence[str]  # The answerer and the judge of the checks, if they use no model.

    @property
    def kept(self) -> list[Draft]:
        return [draft for draft in self.drafts if draft.is_kept]

    @property
    def has_table(self) -> bool:
        return bool(self.kept) and not self.paused

    @property
    def exit_status(self) -> int:
        return _PAUSED if self.paused else int(not self.kept or any(each.error for each in self.drafts))


def write(
    file: SweepFile, path: Path, count: int, model: str | None, workers: int | None, *, keys_on_workers: bool
) -> Questions:
    if file.benchmark.name.strip().casefold() != "custom":
        raise BadInput(
            f'{file.benchmark.name} has its own questions. For your logs, set benchmark.name = "custom".'
        )
    writer, arms = _writer(file, model), checks.arms(file)
    roles_of_checks = arms["search"]
    if not keys_on_workers:
        freeze.require_keys(arms)
    if workers != 0:
        freeze.fetch_local([roles_of_checks.judge.judge])
    writing, checking = f"{file.name}-drafts", f"{file.name}-checks"
    _require_replaceable(path, writing)
    with connections.snapshot() as db:
        checks.require_own(db, checking)
    chosen = _choose(file, count)
    task = labelling.Task(
        "writer", writer, excerpts.PROMPT, {id: [e.item() for e in each] for id, (_, each) in chosen.items()}
    )
    wait = partial(queue_and_wait, workers=workers, keys_on_workers=keys_on_workers, advise=False)

    def limits(db: Connection, other: str) -> dict[str, Any]:
        budget = _budget_left(db, file, other)
        return {"budget_usd": budget, "outage_minutes": file.outage_minutes, "shared": workers == 0}

    (run,), code = wait(lambda db: [labelling.queue(db, writing, task, **limits(db, checking))], writer)
    with connections.snapshot() as db:
        replies = labels.of_run(db, run.id)
    author = Path(writer.name).name  # Without a local file's folder.
    written = {id: list(drafts.of_conversation(*each, replies[id], author)) for id, each in chosen.items()}
    found = [draft for each in written.values() for draft in each]
    if code != _PAUSED and (to_check := sum(draft.is_kept for draft in found)):
        say(f"Checking {counted(to_check, 'question')}.")
        (run, *others), code = wait(
            lambda db: checks.queue(db, checking, arms, written, **limits(db, writing)),
            roles_of_checks.answer.answerer,
        )
        with connections.snapshot() as db:
            found = checks.applied(db, [run, *others], found)
    paused = _why_paused(run.sweep, file) if code == _PAUSED else None
    names, free = (writing, checking), list(model_free(roles_of_checks).values())
    questions = Questions(author, found, path, names, _cost(names), paused, free)
    if questions.has_table:
        _save(path, questions.kept, writing)
    return questions


def _writer(file: SweepFile, name: str | None) -> Model:
    section = roles.overlay(file.answerer, RoleSection(model=name)) if name else file.answerer
    if section.model == MODEL_FREE["answerer"]:
        raise BadInput(
            f"Writing questions needs a language model, and {section.model} is not one. "
            "Name one under [answerer], or with --model MODEL."
        )
    writer = roles.chat_model("answerer", section, {})
    if name and file.budget_usd is not None and writer.price is None:
        raise BadInput(
            f"budget_usd cannot be held: {name} has no known price. In place of --model, "
            "name that model and its price under [answerer]. Or leave budget_usd out."
        )
    return writer


def _choose(file: SweepFile, count: int) -> dict[int, tuple[str, list[Excerpt]]]:
    """By the id of each stored conversation, its key and its excerpts. One conversation is held at a time."""

    def histories() -> Iterator[Conversation]:
        for each in loader.histories(file.benchmark):
            yield replace(each, messages=excerpts.as_seen(each.messages, file.filters))

    sizes = [len(excerpts.statements(each.messages)) for each in histories()]
    if not (total := sum(sizes)):
        raise BadInput(
            f"{file.benchmark.path}: there is no message to ask about, or [filters] drops them all."
        )
    turns, chosen, start = excerpts.places(total, count), {}, 0
    for conversation, size in zip(histories(), sizes, strict=True):
        if own := {place: turns[start + place] for place in range(size) if start + place in turns}:
            with connections.database().begin() as db:
                id, _ = conversations.store(db, conversation)
            chosen[id] = conversation.key, list(excerpts.choose(conversation.messages, own, total))
        start += size
    say(f"Writing {counted(len(turns), 'question')} about {counted(total, 'message')}.")
    return chosen


def _why_paused(name: str, file: SweepFile) -> str:
    """A sweep knows only its own part of the budget."""
    with connections.snapshot() as db:
        cause = sweeps.named(db, name).paused or f"{name} is still running"
    if cause.startswith("the budget"):
        return f"the budget of ${file.budget_usd:g} cannot cover another call; raise budget_usd"
    return cause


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
        sweeps.set_note(db, sweeps.named(db, sweep).id, _note(data))


def _require_replaceable(path: Path, sweep: str) -> None:
    """Only the table that this command last wrote is replaced, and only if nobody has edited it."""
    if path.suffix.lower() != ".csv" or path.is_dir() or not path.resolve().parent.is_dir():
        raise BadInput(f"Cannot write {path}. With -o, name a .csv file in a folder that exists.")
    with connections.snapshot() as db:
        found = sweeps.find(db, sweep)
    if path.exists() and not (found and found.note == _note(path.read_bytes())):
        raise BadInput(
            f"{path} exists, and may hold your own questions or edits. Move it, or name another file with -o."
        )


def _note(data: bytes) -> str:
    return f"wrote the table {hashlib.sha256(data).hexdigest()[:12]}"
