"""ChatGPT's export. A chat is a tree, of which the user last saw the branch that ends at `current_node`."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import ABANDONED, EMPTY, THINKING, Form, Reading
from orchestrator.benchmarks.custom.forms.message import role_of
from orchestrator.benchmarks.custom.log_files import LogFile
from orchestrator.files import validation

_LEFT_OUT = {
    "thoughts": THINKING,
    "reasoning_recap": THINKING,
    "user_editable_context": "copies of the custom instructions",
    "model_editable_context": "copies of ChatGPT's own memories",
}
_CITATION = re.compile("\ue200(file)?cite\ue202[^\ue200\ue201]*\ue201|[\ue203\ue204]")  # Never shown as text.
_ENTITY = re.compile(
    '\ue200entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201'
)  # A linked name.


class _Author(BaseModel):
    role: Annotated[str, validation.NOT_BLANK]


class _Message(BaseModel):
    author: _Author
    create_time: Any = None
    content: dict[str, Any] | None = None
    recipient: str | None = None
    metadata: dict[str, Any] | None = None


class _Node(BaseModel):
    parent: str | None = None
    message: _Message | None = None


class _Chat(BaseModel):
    create_time: Any = None
    current_node: str | None = None
    mapping: dict[str, _Node] | None


def _is_mine(record: dict[str, Any]) -> bool:
    nodes = [*record["mapping"].values()] if isinstance(record.get("mapping"), dict) else None
    return nodes is not None and (
        "current_node" in record or any("message" in n for n in values.objects(nodes))
    )


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for where, value, *_ in file.records():
            key = values.name(values.first(value, "conversation_id", "id"))
            place = f"{where}, conversation {key!r}" if key else where
            with validation.reading(place):
                chat = validation.validated(_Chat, value)
            said = list(_on_screen(place, chat.mapping or {}, chat.current_node, reading))
            yield Chat(
                file.path, where, key, said, values.moment(place, chat.create_time), reading.groups(value)
            )


def _on_screen(where: str, nodes: dict[str, _Node], leaf: str | None, reading: Reading) -> Iterator[Said]:
    parents = {id: node.parent for id, node in nodes.items()}
    messages = {id: node.message for id, node in nodes.items() if node.message}
    if leaf not in nodes:
        inner = set(parents.values())
        times = {id: values.moment(where, each.create_time) for id, each in messages.items()}
        leaves = [id for id in reversed(nodes) if id not in inner]
        leaf = max(leaves, key=lambda id: times.get(id) or datetime.min, default=None)
    is_tree = any(parents.values())  # A tool that rewrote the export may have dropped the links.
    shown = [id for id in (values.branch(parents, leaf) if is_tree else nodes) if id in messages]
    reading.left_out[ABANDONED] += len(messages) - len(shown)
    for id in shown:
        each = messages[id]
        content = _content(where, each, reading)
        yield from parts.said(
            role_of(each.author.role), content, time=values.moment(where, each.create_time), id=id
        )


def _content(where: str, message: _Message, reading: Reading) -> list[parts.Piece]:
    content, metadata = message.content or {}, message.metadata or {}
    kind = str(content.get("content_type"))
    if kind in _LEFT_OUT or metadata.get("is_visually_hidden_from_conversation"):
        reading.left_out[_LEFT_OUT.get(kind, "hidden messages")] += 1
        return []
    body = values.first(content, "parts", "text", "result", "content", "summary")
    found = [each._replace(text=_as_shown(each.text)) for each in parts.pieces(where, body, reading)]
    if found and message.author.role == "assistant" and message.recipient not in (None, "all"):
        return [parts.call({"name": message.recipient, "arguments": "\n".join(each.text for each in found)})]
    for file in values.objects(metadata.get("attachments")):
        if "width" not in file and "image/" not in str(file.get("mime_type")):  # An image is among the parts.
            found.append(parts.attached(values.name(file.get("name")), reading))
    if not found:
        is_known = not content or bool({"parts", "text", "result"} & set(content))
        reading.left_out[EMPTY if is_known else f"messages of type {kind[:60]}"] += 1
    return found


def _as_shown(text: str) -> str:
    return _ENTITY.sub(r"\1", _CITATION.sub("", text))


FORM = Form("a ChatGPT export", _is_mine, _read, is_streamed=True, has_forks=True)
