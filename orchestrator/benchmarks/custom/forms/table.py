"""One message per record: a table's rows, or a bare list of messages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, groupby, islice
from typing import Any

from models.errors import BadInput
from models.sweep_file import Columns
from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import message, values
from orchestrator.benchmarks.custom.forms.form import NOT_MESSAGES, SEVERAL_USERS, TIME_KEYS, Form, Reading
from orchestrator.benchmarks.custom.log_files import LogFile, Record
from orchestrator.files import rows
from orchestrator.rendering.text import listed

_CHATS = ("conversation", "conv", "chat", "thread", "dialogue", "dialog", "transcript", "ticket", "session")
_CONVERSATION_KEYS = (*(f"{each}_id" for each in _CHATS), "conversation", "chat", "thread", "session")
_NUMBER_KEYS = (
    "turn",
    "turn_id",
    "turn_index",
    "message_index",
    "utterance_id",
    "position",
    "seq",
    "sequence",
)
_STANDS_FOR = {"role": message.ROLE_KEYS, "content": message.CONTENT_KEYS, "time": TIME_KEYS}
_CLOCK = re.compile(r"\s*[0-9]{1,2}(:[0-9]{2,3}){1,2}([.,][0-9]+)?\s*([ap]m)?\s*", re.IGNORECASE)


@dataclass(slots=True)
class _Rows:
    where: str
    said: list[list[Said]] = field(default_factory=list)
    numbers: list[str | None] = field(default_factory=list)
    groups: set[str] = field(default_factory=set)
    users: set[str | None] = field(default_factory=set)


def header(columns: Columns | None) -> rows.Header:
    role, content = (columns.role, columns.content) if columns else (None, None)
    needs = ([role] if role else (*message.ROLE_KEYS, "type"), [content] if content else message.CONTENT_KEYS)
    spellings = (tuple({*map(rows.column, names), *map(values.plain, names)}) for names in needs)
    return rows.Header(tuple(spellings), "")


def is_mine(record: dict[str, Any], columns: Columns | None = None) -> bool:
    return message.is_message(_renamed(record, columns))


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        records = file.records()
        sample = list(islice(records, 1000))
        column = _conversation_column(file, [each.value for each in sample], reading)
        is_by_group = column == reading.group_by and column not in (None, *_CONVERSATION_KEYS)
        chats: dict[str | int, _Rows] = defaultdict(lambda: _Rows(""))
        for record in chain(sample, records):
            if isinstance(record.value, dict) and record.value.get("type") == "turn_ended":  # Cursor's.
                reading.left_out[NOT_MESSAGES] += 1
                continue
            key = values.name(values.first(record.value, column)) if column else record.list_number
            if key is None:
                raise BadInput(
                    f"{record.where}: {column} is empty. Write the conversation's id on every row."
                )
            _add(chats[key], record, column, reading)
        for key, found in chats.items():
            if is_by_group and found.said and not found.groups:
                raise BadInput(
                    f"{found.where}: no user's row has the {column} {key!r}, so this reply is in no chat. "
                    "Name the chat's column in benchmark.columns.conversation."
                )
            if len(found.users - {None}) > 1:
                reading.cautions[SEVERAL_USERS] += 1
            said = [each for row in _in_order(found, reading) for each in row]
            yield Chat(
                file.path, found.where, str(key) if column else None, said, groups=frozenset(found.groups)
            )


def _conversation_column(file: LogFile, sample: Sequence[object], reading: Reading) -> str | None:
    found = list(dict.fromkeys(key for each in values.objects(sample) for key in each))
    spelled = set(map(values.plain, found))
    for setting, name in reading.columns or ():
        if name and not spelled & {values.plain(name), values.plain(name.split(".")[0])}:
            raise BadInput(
                f"benchmark.columns.{setting}: {file.path} has no column {name!r} with values in it. "
                f"It has {listed(found, 20)}."
            )
    usual = (key for key in (*_CONVERSATION_KEYS, reading.group_by) if key and values.plain(key) in spelled)
    column = (reading.columns and reading.columns.conversation) or next(usual, None)
    ids = [id for each in sample if (id := values.name(values.first(each, "id")))]
    named = filter(None, dict(reading.columns or ()).values())
    if column is None and (message.other_keys(found, *named) or len(set(ids)) < len(ids)):
        reading.cautions[
            "No column names the conversation, so each file is read as one chat ({} in all). "
            "If a column does, name it in benchmark.columns.conversation."
        ] += 1
    return column


def _add(chat: _Rows, record: Record, column: str | None, reading: Reading) -> None:
    if not isinstance(record.value, dict):
        raise BadInput(f"{record.where}: expected a message, with keys such as role and content.")
    row = _renamed(record.value, reading.columns)
    dropped = [column or "", *_NUMBER_KEYS]
    date, time = values.first(row, "date"), values.first(row, *TIME_KEYS)
    if isinstance(time, str) and _CLOCK.fullmatch(time):
        row = _without(row, TIME_KEYS) | {"time": date and f"{date} {time}"}
        reading.left_out["times of day with no date"] += not date
    said = message.read(record.where, _without(row, dropped), reading)
    chat.where = chat.where or record.where
    if said:
        chat.said.append(said)
        chat.numbers.append(values.name(values.first(record.value, *_NUMBER_KEYS)))
        if message.is_person(said[0].role):
            chat.groups |= reading.groups(record.value) or reading.groups(record.outer)
            chat.users.add(values.name(values.first(record.value, "user_id")))


def _in_order(chat: _Rows, reading: Reading) -> list[list[Said]]:
    """A database may give rows in any order. Times come first, and a column of turns breaks their ties."""
    order = list(range(len(chat.said)))
    is_dated = all(row[0].time for row in chat.said)
    times: list[datetime] = []
    for row in chat.said:  # A row with no time stays after the row before it.
        times.append(row[0].time or (times[-1] if times else datetime.min))
    numbers = [int(each) for each in chat.numbers if each and re.fullmatch("[0-9]{1,18}", each)]
    newest_first = is_dated and times != sorted(times) and times == sorted(times, reverse=True)
    if newest_first and chat.said[0][0].role == "assistant":
        order.reverse()
    # A prompt and its reply may share a turn. A number that comes back later has started again.
    by_turn = len(numbers) == len(order) and len(set(numbers)) == len(list(groupby(numbers)))
    if by_turn:
        order.sort(key=numbers.__getitem__)
    if is_dated or not by_turn:
        order.sort(key=times.__getitem__)
    if order != sorted(order):
        reading.cautions["The rows of {} were not in order of time or turn, and were sorted."] += 1
    return [chat.said[index] for index in order]


def _renamed(record: dict[str, Any], columns: Columns | None) -> dict[str, Any]:
    """A named column takes the place of every usual one."""
    named = {key: name for key, name in columns or () if name and key in _STANDS_FOR}
    if not named:
        return record
    replaced = [*named.values(), *(usual for key in named for usual in _STANDS_FOR[key])]
    return _without(record, replaced) | {key: values.first(record, name) for key, name in named.items()}


def _without(record: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    spelled = set(map(values.plain, names))
    return {key: value for key, value in record.items() if values.plain(key) not in spelled}


def _read_lists(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for record in file.records():
            where, value, *_ = record
            if not isinstance(value, list):
                raise BadInput(f"{where}: expected a list of messages, as the file's first record is.")
            said = message.read_all(where, value, reading)
            yield Chat(file.path, where, None, said, groups=message.groups(record, value, reading))


FORM = Form("one message per row", is_mine, _read)
LISTS = Form("lists of messages", is_mine, _read_lists, is_streamed=True)
