"""Claude's export."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import ABANDONED, EMPTY, Form, Reading
from orchestrator.benchmarks.custom.forms.message import role_of
from orchestrator.benchmarks.custom.log_files import LogFile
from orchestrator.files import validation


class _File(BaseModel):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(BaseModel):
    uuid: str | None = None
    parent_message_uuid: str | None = None
    sender: Annotated[str, validation.NOT_BLANK]
    created_at: Any = None
    text: str | None = None
    content: Any = None
    attachments: list[_File] | None = None
    files: list[_File | str] | None = None


class _Chat(BaseModel):
    created_at: Any = None
    current_leaf_message_uuid: str | None = None
    chat_messages: list[_Message | None] | None


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for where, value, *_ in file.records():
            key = values.name(values.first(value, "uuid", "id"))
            place = f"{where}, conversation {key!r}" if key else where
            with validation.reading(place):
                chat = validation.validated(_Chat, value)
            said = [each for one in _on_screen(place, chat, reading) for each in _said(place, one, reading)]
            yield Chat(
                file.path, where, key, said, values.moment(place, chat.created_at), reading.groups(value)
            )


def _on_screen(where: str, chat: _Chat, reading: Reading) -> list[_Message]:
    """Where messages name their parents, an edit or a retry has made a tree."""
    messages = list(filter(None, chat.chat_messages or ()))
    reading.left_out[EMPTY] += len(chat.chat_messages or ()) - len(messages)
    by_id = {each.uuid: each for each in messages if each.uuid}
    parents = {id: each.parent_message_uuid for id, each in by_id.items()}
    if len(by_id) < len(messages) or not by_id.keys() & set(parents.values()):
        return messages
    if (leaf := chat.current_leaf_message_uuid) not in by_id:
        inner = set(parents.values())
        leaves = [id for id in reversed(by_id) if id not in inner]
        leaf = max(
            leaves, key=lambda id: values.moment(where, by_id[id].created_at) or datetime.min, default=None
        )
    shown = values.branch(parents, leaf)
    reading.left_out[ABANDONED] += len(messages) - len(shown)
    return [by_id[id] for id in shown]


def _said(where: str, message: _Message, reading: Reading) -> list[Said]:
    content = list(parts.pieces(where, message.content, reading))
    # Beside blocks, `text` is a copy of them that includes the thinking.
    kinds = {str(block.get("type")) for block in values.objects(message.content)}
    if "thinking" not in kinds and not any(each.is_text for each in content):
        content += parts.pieces(where, message.text, reading)
    read = set()
    named = (_File(file_name=each) if isinstance(each, str) else each for each in message.files or ())
    for file in (*(message.attachments or ()), *named):
        if file.extracted_content:
            content.append(
                parts.Piece(f"[file: {file.file_name or 'pasted text'}]\n{file.extracted_content}")
            )
            read.add(file.file_name)
        elif file.file_name not in read:
            content.append(parts.attached(file.file_name, reading))
    reading.left_out[EMPTY] += not content and "thinking" not in kinds
    role = role_of(message.sender)
    return parts.said(role, content, time=values.moment(where, message.created_at), id=message.uuid)


FORM = Form("a Claude export", lambda record: "chat_messages" in record, _read, is_streamed=True)
