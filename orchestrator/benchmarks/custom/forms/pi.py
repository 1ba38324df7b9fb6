"""The transcripts of pi, OpenClaw and Droid: a line that starts the session, and then entries."""

from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import message, values
from orchestrator.benchmarks.custom.forms.form import ABANDONED, NOT_MESSAGES, Form, Reading, sessions
from orchestrator.benchmarks.custom.log_files import LogFile, Record


def _is_header(line: Any) -> bool:
    return values.first(line, "type") in ("session", "session_start") and "id" in line


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        for lines in sessions(file, _is_header):
            where, header, *_ = lines[0]
            key = values.name(header["id"]) if _is_header(header) else None
            started = values.moment(where, values.first(header, "timestamp"))
            yield Chat(file.path, where, key, list(_said(lines, reading)), started, reading.groups(header))


def _said(lines: Sequence[Record], reading: Reading) -> Iterator[Said]:
    """Entries that name their parents are a tree, and the last entry ends the branch in use."""
    parents = {
        str(values.first(line, "id")): values.name(line["parentId"])
        for line in values.objects([each.value for each in lines])
        if "parentId" in line
    }
    in_use = set(values.branch(parents, next(reversed(parents), None)))
    # With a link that leads nowhere, the branch would be cut short.
    known = {*parents, None, values.name(values.first(lines[0].value, "id"))}
    is_tree = any(parents.values()) and known.issuperset(parents.values())
    for where, line, *_ in lines:
        id = str(values.first(line, "id"))
        if values.first(line, "type") != "message" or not message.is_message(line):
            reading.left_out[NOT_MESSAGES] += 1
        elif is_tree and id in parents and id not in in_use:
            reading.left_out[ABANDONED] += 1
        else:
            yield from message.read(where, line, reading, notes_keys=False)


FORM = Form("pi, OpenClaw or Droid transcripts", _is_header, _read, is_transcript=True, has_forks=True)
