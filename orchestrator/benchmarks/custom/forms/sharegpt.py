"""ShareGPT, and the other forms in which a record has its messages under a key other than `messages`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from models.errors import BadInput
from orchestrator.benchmarks.custom import schema
from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.benchmarks.custom.forms import message, parts, values
from orchestrator.benchmarks.custom.forms.form import Form, Reading
from orchestrator.benchmarks.custom.log_files import LogFile, Record
from orchestrator.files.rows import Row

_IDS = ("id", "conversation_id", "chat_id", "thread_id", "session_id")
_BEFORE = ("system", "system_instruction", "instructions")
_AFTER = ("chosen", "output")  # The reply of a preference pair, or of a response.


def _is_mine(keys: Sequence[str], record: dict[str, Any]) -> bool:
    return any(any(map(message.is_message, _list(record, key)[:3])) for key in keys)


def _read(keys: Sequence[str], files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for record in file.records():
            yield _chat(keys, file, record, reading)


def _chat(keys: Sequence[str], file: LogFile, record: Record, reading: Reading) -> Chat:
    where, value = record.where, record.value
    if not isinstance(value, dict) or not values.keys(value) & set(map(values.plain, keys)):
        raise BadInput(
            f"{where}: it has no {keys[0]}, as the file's first records do. Keep one form in a file."
        )
    key = next((each for each in keys if _list(value, each)), keys[0])
    records, system = _list(value, key), values.first(value, *_BEFORE)
    if not records and (prompt := values.first(value, key)):
        records = [{"role": "user", "content": prompt}]
    if reply := values.decoded(values.first(value, *_AFTER)):
        replies = reply if isinstance(reply, list) else [reply]
        records += [
            one if message.is_message(one) else {"role": "assistant", "content": one} for one in replies
        ]
    said = parts.said("system", parts.pieces(where, values.first(system, "parts") or system, reading))
    said += message.read_all(where, records, reading)
    used = {*map(values.plain, (key, *_IDS, *_BEFORE, *_AFTER))}
    rest = {name: each for name, each in value.items() if values.plain(name) not in used}
    row = reading.row(where, rest | {"messages": [None]}, schema.Conversation)
    return Chat(
        file.path,
        where,
        values.name(values.first(value, *_IDS)),
        said,
        None if any(each.time for each in said) else reading.start_of(where, value),
        message.groups(record, records, reading),
        Row(where, row.cells),
    )


def _list(record: dict[str, Any], key: str) -> list[object]:
    found = values.decoded(values.first(record, key))
    return list(found) if isinstance(found, list) else []


def _form(name: str, *keys: str) -> Form:
    return Form(name, partial(_is_mine, keys), partial(_read, keys), is_streamed=True)


SHAREGPT = _form("ShareGPT", "conversations", "conversation", "items", "turns", "dialogue", "history", "chat")
GEMINI = _form("Gemini requests", "contents")
RESPONSES = _form("OpenAI Responses requests", "input")
