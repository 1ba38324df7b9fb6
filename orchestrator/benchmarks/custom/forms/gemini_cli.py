"""Gemini CLI's saved sessions, in which a tool's result is inside its call."""

from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import (
    ABANDONED,
    NOT_MESSAGES,
    SUB_AGENTS,
    THINKING,
    Form,
    Reading,
    sessions,
)
from orchestrator.benchmarks.custom.log_files import LogFile, Record

_ROLES = {"user": "user", "gemini": "assistant"}


def _is_header(record: object) -> bool:
    if not isinstance(record, dict) or not {"sessionId", "projectHash"} <= set(record):
        return False
    return not any("role" in each for each in values.objects(record.get("messages")))


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for lines in sessions(file, _is_header):
            where, header, *_ = lines[0]
            entries = _replayed(lines, reading)
            if values.first(header, "kind") == "subagent":
                reading.left_out[SUB_AGENTS] += len(entries)
                continue
            said = [each for place, entry in entries for each in _said(place, entry, reading)]
            key = values.name(values.first(header, "sessionId"))
            yield Chat(file.path, where, key, said, groups=reading.groups(header))


def _replayed(lines: Sequence[Record], reading: Reading) -> list[tuple[str, dict[str, Any]]]:
    """A session is one object, or a header and then changes. An entry that comes again replaces itself."""
    entries: dict[str, tuple[str, dict[str, Any]]] = {}
    for where, line, *_ in lines:
        whole = values.objects(values.first(line, "messages", "$set.messages"))
        for entry in whole or values.objects([line] if values.first(line, "type") else []):
            entries[values.name(entry.get("id")) or f"{where} {len(entries)}"] = where, entry
        rewound = values.name(values.first(line, "$rewindTo"))
        while rewound in entries:
            entries.popitem()
            reading.left_out[ABANDONED] += 1
        reading.left_out["later edits to messages"] += values.first(line, "$patch") is not None
    return list(entries.values())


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


FORM = Form("Gemini CLI transcripts", _is_header, _read, is_transcript=True)
