"""A user's own conversations, with questions beside them or in a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from models.benchmark import Conversation, Message, Question
from models.errors import BadInput
from models.sweep_file import BenchmarkSection, Columns
from orchestrator.benchmarks.custom import chats, schema
from orchestrator.benchmarks.custom import records as custom_records
from orchestrator.benchmarks.custom.index import ChatIndex
from orchestrator.benchmarks.custom.records import Records, identifier, matching
from orchestrator.benchmarks.custom.summary import Summary
from orchestrator.benchmarks.notices import warn_of_unread
from orchestrator.benchmarks.selection import choose_conversations
from orchestrator.files import cells, rows
from orchestrator.files.reader import read_rows
from orchestrator.files.rows import Row
from orchestrator.files.text import warn
from orchestrator.rendering.text import listed

TIER = "all"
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
    """The chats at a path, one at a time. Any step may raise BadInput."""
    index, records = ChatIndex(path), Records()
    warn_of_omissions(path, index.summary)
    for key in index.entries:
        chat = index.chat(key)
        messages, row = chats.messages(chat), chat.row
        questions = custom_records.questions(records.question_rows(row), messages, key)
        yield Log(
            Conversation(TIER, key, messages, questions),
            cells.truth(row, "success"),
            cells.number(row, "latency", set()),
            cells.number(row, "cost", set()),
            cells.number(row, "tokens", set()),
            (identifier(row, "slice") or "").casefold() or None,
        )
    warn_of_unread(path, records.unread)


def histories(section: BenchmarkSection) -> Iterator[Conversation]:
    """The conversations as a sweep with this section sees them, one at a time and without questions."""
    path = _required(section.path)
    index = ChatIndex(path, section.questions, section.columns, section.group_by)
    warn_of_omissions(path, index.summary)
    for key in choose_conversations(section.conversations, list(index.conversations), TIER):
        yield Conversation(TIER, key, index.messages(key), ())


def warn_of_omissions(path: Path, summary: Summary) -> None:
    if summary.left_out:
        warn(f"{path}: {summary.found} {summary.omissions}")


class Custom:
    def __init__(
        self,
        path: Path | None,
        sheet: Path | None,
        tier: str,
        columns: Columns | None = None,
        group_by: str | None = None,
    ) -> None:
        self._path, self._tier = _required(path), tier
        written = _sheet(sheet) if sheet and sheet.exists() else None
        self._index = index = ChatIndex(self._path, sheet, columns, group_by)
        self.conversations, self.summary = list(index.conversations), index.summary
        if sheet and written is None:
            raise self._without_questions(f"benchmark.questions: {sheet} does not exist yet.")
        self._sheet = None if written is None else _by_conversation(written, index, self._path)
        own = {
            key
            for key, members in index.conversations.items()
            if any(index.entries[chat].has_questions for chat in members)
        }
        if self._sheet is not None and own:
            warn(f"{path}: its own questions are not asked, since benchmark.questions names {sheet}.")
        asked, total = len(own if self._sheet is None else self._sheet), len(self.conversations)
        if not asked:
            raise self._without_questions(
                f"{path}: no conversation has questions. Add them, or name a sheet in benchmark.questions."
            )
        if asked < total:
            warn(f"{path}: {total - asked} of {total} conversations have no question, and do not run.")

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        records = Records()
        owners: dict[str, str] = {}
        for key in keys:
            yield self._conversation(key, records, owners)
        warn_of_unread(self._path, records.unread)

    def _conversation(self, key: str, records: Records, owners: dict[str, str]) -> Conversation:
        messages = self._index.messages(key)
        questions: list[Question] = []
        for owner, cited, asked in self._asked(key, messages, records):
            for question, written in zip(custom_records.questions(asked, cited, owner), asked, strict=True):
                if question.key in owners:  # Comparisons pair questions by their ids alone.
                    raise written.refuse(
                        f"conversation {owners[question.key]!r} has a question {question.key!r} too. "
                        "Give each question its own id, or leave the ids out."
                    )
                owners[question.key] = owner
                questions.append(question)
        return Conversation(self._tier, key, messages, tuple(questions))

    def _asked(
        self, key: str, messages: Sequence[Message], records: Records
    ) -> Iterator[tuple[str, Sequence[Message], Sequence[Row]]]:
        """The conversation's questions, then each of its chats', with the messages that they can cite."""
        index, sheet = self._index, None if self._sheet is None else self._sheet.get(key, {})
        if sheet and key in sheet:
            yield key, messages, sheet[key]
        first = 0
        for name in index.conversations[key]:
            entry = index.entries[name]
            if entry.has_questions if sheet is None else name in sheet and name != key:
                chat = index.chat(name)
                cited = [replace(each, position=first + each.position) for each in chats.messages(chat)]
                yield name, cited, sheet[name] if sheet else records.question_rows(chat.row)
            first += entry.messages

    def _without_questions(self, cause: str) -> BadInput:
        found = f"{self._path}: {self.summary.found} {self.summary.omissions}".strip()
        return BadInput(f"{cause}\n{found}\n`memsweep questions SWEEP_FILE` has a model write the questions.")


def _required(path: Path | None) -> Path:
    if path is None:
        raise BadInput("benchmark.path is missing. Set it to your conversations: a file, a zip or a folder.")
    return path


def _sheet(path: Path) -> list[Row]:
    records = Records()
    table = [records.validated(row, schema.Question) for row in read_rows(path, _HEADER)]
    if not table:
        raise BadInput(f"{path}: there are no questions in it. Write a row for each.")
    warn_of_unread(path, records.unread)
    return table


def _by_conversation(table: Sequence[Row], index: ChatIndex, path: Path) -> dict[str, dict[str, list[Row]]]:
    """By conversation, then by what the rows name: the conversation, or a chat that was joined into it."""
    homes = {chat: key for key, members in index.conversations.items() for chat in members}
    homes |= {key: key for key in index.conversations}
    grouped: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in table:
        if (name := identifier(row, "conversation")) is None:
            raise row.refuse("conversation is empty. Write the conversation's id on every row.")
        key = name if name in homes else matching(name, homes)
        if key is None:
            known = listed(list(index.conversations))
            raise row.refuse(f"{path.name} has no conversation {name!r}. Its ids are {known}.")
        grouped[homes[key]][key].append(row)
    return dict(grouped)
