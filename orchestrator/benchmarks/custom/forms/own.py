"""memsweep's own form, which is also that of OpenAI's and Anthropic's requests: {"messages": [...]}."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from models.errors import BadInput
from orchestrator.benchmarks.custom import schema
from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import message, values
from orchestrator.benchmarks.custom.forms.form import Form, Reading
from orchestrator.benchmarks.custom.log_files import LogFile, Record
from orchestrator.benchmarks.custom.records import identifier
from orchestrator.files.rows import Row


def _is_mine(record: dict[str, Any]) -> bool:
    return "messages" in values.keys(record) and isinstance(
        values.decoded(values.first(record, "messages") or []), list | dict
    )


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for number, record in enumerate(file.records(), 1):
            yield _chat(file, record, number, reading)


def _chat(file: LogFile, record: Record, number: int, reading: Reading) -> Chat:
    row = reading.row(record.where, record.value, schema.Conversation)
    key, records = identifier(row, "id"), row.cells["messages"]
    where = f"{record.where}, conversation {key or str(number)!r}"
    is_exact = not records or any(map(message.has_own_keys, records)) or not message.is_message(records[0])
    groups = message.groups(record, records, reading)
    rest = Row(where, {**row.cells, "messages": None})
    chat = Chat(file.path, record.where, key, (), groups=groups, row=rest, is_exact=is_exact)
    try:
        if not records:
            raise BadInput(f'{where}: it has no messages. Write {{"id": ..., "messages": [...]}}.')
        said = (
            list(_exactly(where, records, reading)) if is_exact else message.read_all(where, records, reading)
        )
        if (reading.group_by or not is_exact) and not any(each.time for each in said):
            chat = replace(chat, started=reading.start_of(where, record.value))
    except BadInput as refusal:
        return replace(chat, refusal=str(refusal))
    return replace(chat, said=said)


def _exactly(where: str, records: Sequence[object], reading: Reading) -> Iterator[Said]:
    for number, record in enumerate(records, 1):
        is_other = not message.has_own_keys(record) and message.is_message(record)
        yield from (message.read if is_other else message.read_exactly)(
            f"{where}, message {number}", record, reading
        )


FORM = Form("conversations with messages", _is_mine, _read, is_streamed=True)
