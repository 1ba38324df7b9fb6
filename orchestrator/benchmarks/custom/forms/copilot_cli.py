"""Copilot CLI's events.jsonl: an event per line, with its details under `data`."""

from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import (
    NOT_MESSAGES,
    SUB_AGENTS,
    THINKING,
    Form,
    Reading,
    sessions,
)
from orchestrator.benchmarks.custom.log_files import LogFile

_ROLES = {"user.message": "user", "assistant.message": "assistant", "tool.execution_complete": "tool"}


def _is_header(line: object) -> bool:
    return values.first(line, "type") == "session.start" and bool(values.first(line, "data.sessionId"))


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for lines in sessions(file, _is_header):
            header = values.first(lines[0].value, "data")
            events = [(line.where, line.value) for line in lines]
            if not any(values.first(event, "type") == "user.message" for _, event in events):
                events = [(where, _from_hook(event)) for where, event in events]
            said = [each for where, event in events for each in _said(where, event, reading)]
            key = values.name(values.first(header, "sessionId"))
            yield Chat(file.path, lines[0].where, key, said, groups=reading.groups(header))


def _from_hook(event: Any) -> Any:
    """Some sessions have the user's words only as the input of a hook."""
    if values.first(event, "data.hookType") != "userPromptSubmitted" or event.get("type") != "hook.start":
        return event
    return event | {"type": "user.message", "data": {"content": values.first(event, "data.input.prompt")}}


def _said(where: str, line: Any, reading: Reading) -> list[Said]:
    role, data = _ROLES.get(str(values.first(line, "type"))), values.first(line, "data")
    if role is None or values.first(data, "parentToolCallId"):
        reading.left_out[SUB_AGENTS if role else NOT_MESSAGES] += 1
        return []
    reading.left_out[THINKING] += bool(values.first(data, "reasoningText"))
    content = [
        *parts.pieces(where, values.first(data, "content"), reading),
        *map(parts.call, values.objects(values.first(data, "toolRequests"))),
        *parts.result(where, values.first(data, "result.content", "error.message"), reading),
    ]
    time = values.moment(where, line.get("timestamp"))
    return parts.said(role, content, time=time, id=values.name(line.get("id")))


FORM = Form("Copilot CLI transcripts", _is_header, _read, is_transcript=True)
