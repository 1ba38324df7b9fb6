"""Gemini CLI's saved sessions, in which a tool's result is inside its call."""

from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import NOT_MESSAGES, THINKING, Form, Reading
from orchestrator.benchmarks.custom.log_files import LogFile

_ROLES = {"user": "user", "gemini": "assistant"}


def _is_mine(record: dict[str, Any]) -> bool:
    messages = values.objects(record.get("messages"))
    return {"projectHash", "messages"} <= set(record) and not any("role" in each for each in messages)


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for where, value, _ in file.records():
            entries = values.objects(values.first(value, "messages"))
            said = [each for entry in entries for each in _said(where, entry, reading)]
            key = values.name(values.first(value, "sessionId"))
            yield Chat(file.path, where, key, said, groups=reading.groups(value))


def _said(where: str, entry: dict[str, Any], reading: Reading) -> list[Said]:
    if (role := _ROLES.get(str(entry.get("type")))) is None:
        reading.left_out[NOT_MESSAGES] += 1
        return []
    reading.left_out[THINKING] += len(values.objects(entry.get("thoughts")))
    content = list(parts.pieces(where, entry.get("content"), reading))
    for call in values.objects(entry.get("toolCalls")):
        results = parts.pieces(where, call.get("result"), reading)
        content += [parts.call(call), *(each._replace(is_result=True) for each in results)]
    time = values.moment(where, entry.get("timestamp"))
    return parts.said(role, content, time=time, id=values.name(entry.get("id")))


FORM = Form("Gemini CLI transcripts", _is_mine, _read, is_streamed=True, has_parts=True)
