"""A user's own conversations, with questions beside them or in a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from models.benchmark import Conversation, Message
from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks.custom import records as custom_records
from orchestrator.benchmarks.custom import schema
from orchestrator.benchmarks.custom.records import Records, identifier, matching
from orchestrator.benchmarks.notices import warn_of_unread
from orchestrator.benchmarks.selection import choose_conversations
from orchestrator.files import cells, json_records, rows
from orchestrator.files.reader import read_rows, records_at
from orchestrator.files.rows import Row
from orchestrator.files.text import warn
from orchestrator.rendering.text import listed

TIER = "all"
_USUAL_ROLES = {"user", "assistant", "system", "developer", "tool", "function"}
_HEADER = rows.Header(
    (("conversation", "conversation_id"), ("question",)),
    "found no header with the columns conversation and question. Add them, and answer or rubric.",
)


@dataclass(frozen=True, slots=True)
class Log:
    conversation: Conversation  # It may have no questions.
    success: bool | None
    latency: float | None  # Seconds.
    cost: float | None  # Dollars.
    tokens: float | None
    slice: str | None  # The kind of task.


def logs(path: Path) -> Iterator[Log]:
    """A file's conversations, one at a time. Any step may raise BadInput."""
    records = Records()
    for key, row in _conversations(path, records):
        yield Log(
            _conversation(key, records.messages(row), records.question_rows(row), TIER),
            cells.truth(row, "success"),
            cells.number(row, "latency", set()),
            cells.number(row, "cost", set()),
            cells.number(row, "tokens", set()),
            (identifier(row, "slice") or "").casefold() or None,
        )
    _warn(path, records)


def histories(section: BenchmarkSection) -> Iterator[Conversation]:
    """The conversations as a sweep with this section sees them, one at a time and without questions."""
    if section.path is None:
        raise BadInput("benchmark.path is missing. Set it to your conversations, as JSON Lines or JSON.")
    records = Records()
    keys = [key for key, _ in _conversations(section.path, Records())]
    chosen = set(choose_conversations(section.conversations, keys, TIER))
    for key, row in _conversations(section.path, records):
        if key in chosen:
            yield Conversation(TIER, key, records.messages(row), ())
    _warn(section.path, records)


class Custom:
    def __init__(self, path: Path | None, sheet: Path | None, tier: str) -> None:
        if path is None:
            raise BadInput("benchmark.path is missing. Set it to your conversations, as JSON Lines or JSON.")
        self._path, self._tier = path, tier
        written = None if sheet is None else _sheet(sheet)
        own = {key: bool(row.cells["questions"]) for key, row in _conversations(path, Records())}
        self.conversations = list(own)
        self._sheet = None if written is None else _by_conversation(written, self.conversations, path)
        if self._sheet is not None and any(own.values()):
            warn(f"{path}: its own questions are not asked, since benchmark.questions names {sheet}.")
        unasked = [key for key in own if not (own[key] if self._sheet is None else key in self._sheet)]
        if len(unasked) == len(own):
            raise BadInput(
                f"{path}: no conversation has questions. Add them, or name a sheet in benchmark.questions."
            )
        if unasked:
            warn(f"{path}: {len(unasked)} of {len(own)} conversations have no question, and do not run.")

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        records, places = Records(), {key: place for place, key in enumerate(self.conversations)}
        found = records_at(
            self._path, partial(_conversations, records=records), [places[key] for key in keys]
        )
        owners: dict[str, str] = {}
        for key, (found_key, row) in zip(keys, found, strict=True):
            if found_key != key:
                raise BadInput(f"{self._path} changed while it was being read. Try again.")
            asked = records.question_rows(row) if self._sheet is None else self._sheet.get(key, [])
            conversation = _conversation(key, records.messages(row), asked, self._tier)
            for question, written in zip(conversation.questions, asked, strict=True):
                # Comparisons pair questions by their ids alone.
                if (owner := owners.setdefault(question.key, key)) != key:
                    raise written.refuse(
                        f"conversation {owner!r} has a question {question.key!r} too. "
                        "Give each question its own id, or leave the ids out."
                    )
            yield conversation
        _warn(self._path, records)


def _conversation(key: str, messages: tuple[Message, ...], asked: Sequence[Row], tier: str) -> Conversation:
    return Conversation(tier, key, messages, custom_records.questions(asked, messages, key))


def _conversations(path: Path, records: Records) -> Iterator[tuple[str, Row]]:
    seen: dict[str, int] = {}
    # A decimal stays the text that it was: the answer 1.10 is not 1.1.
    for line, record in json_records.stream(path, object_pairs_hook=rows.without_repeats, parse_float=str):
        where = f"{path}, line {line}"
        row = records.row(where, record, schema.Conversation)
        key = identifier(row, "id") or str(len(seen) + 1)
        if key in seen:
            raise row.refuse(f"the id {key!r} is already on line {seen[key]}. Join or rename the two.")
        seen[key] = line
        yield key, Row(f"{where}, conversation {key!r}", row.cells)
    if not seen:
        raise BadInput(f"{path}: there are no conversations in it.")


def _sheet(path: Path) -> list[Row]:
    records = Records()
    table = [records.validated(row, schema.Question) for row in read_rows(path, _HEADER)]
    if not table:
        raise BadInput(f"{path}: there are no questions in it. Write a row for each.")
    _warn(path, records)
    return table


def _by_conversation(table: Sequence[Row], keys: Sequence[str], path: Path) -> dict[str, list[Row]]:
    grouped, known = defaultdict(list), set(keys)
    for row in table:
        if (name := identifier(row, "conversation")) is None:
            raise row.refuse("conversation is empty. Write the conversation's id on every row.")
        key = name if name in known else matching(name, keys)
        if key is None:
            raise row.refuse(f"{path.name} has no conversation {name!r}. Its ids are {listed(keys)}.")
        grouped[key].append(row)
    return dict(grouped)


def _warn(path: Path, records: Records) -> None:
    warn_of_unread(path, records.unread)
    if roles := [repr(role[:60]) for role in sorted(records.roles - _USUAL_ROLES)]:
        warn(f"{path}: these roles are kept as they are, and do not count as user: {listed(roles, 20)}.")
