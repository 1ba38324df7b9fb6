"""Claude Code's transcripts: a line for each message, among lines of its own bookkeeping."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import (
    ABANDONED,
    EMPTY,
    INJECTED,
    NOT_MESSAGES,
    SUB_AGENTS,
    Form,
    Reading,
)
from orchestrator.benchmarks.custom.forms.message import role_of
from orchestrator.benchmarks.custom.log_files import LogFile

_INJECTED = re.compile(
    r"\s*(<(system-reminder|local-command-\w+|task-notification|ide_\w+)>.*?</\2>"
    r"|\[Request interrupted.*?\])\s*",
    re.DOTALL,
)
_COMMAND = re.compile(r"<command-(name|args)>(.*?)</command-\1>", re.DOTALL)


class _Line(NamedTuple):
    where: str
    parent: str | None
    groups: frozenset[str]
    said: list[Said]


def _is_mine(record: dict[str, Any]) -> bool:
    is_message = record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)
    return is_message or "leafUuid" in record or {"parentUuid", "sessionId", "type"} <= set(record)


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        seen: set[str] = set()
        sessions: dict[str | None, list[_Line]] = {}
        key = None
        for where, line, *_ in file.records():
            id = values.name(values.first(line, "uuid"))
            if id in seen:
                reading.left_out["lines that repeat an earlier one"] += 1
            elif said := _said(where, line, id, reading):
                key = values.name(line.get("sessionId")) or key
                parent = values.name(line.get("parentUuid"))
                sessions.setdefault(key, []).append(_Line(where, parent, reading.groups(line), said))
            seen.update(filter(None, [id]))
        for key, lines in sessions.items():
            yield Chat(file.path, lines[0].where, key, _after_rewinds(lines, reading), groups=lines[0].groups)


def _after_rewinds(lines: Sequence[_Line], reading: Reading) -> list[Said]:
    """A second prompt with the same parent takes the place of the first, and of all that followed it."""
    kept: list[Said] = []
    prompts: dict[str, int] = {}
    for _, parent, _, said in lines:
        if said[0].role == "user" and parent:
            if (start := prompts.get(parent)) is not None:
                reading.left_out[ABANDONED] += len(kept) - start
                del kept[start:]
                prompts = {other: at for other, at in prompts.items() if at < start}
            prompts[parent] = len(kept)
        kept += said
    return kept


def _said(where: str, line: Any, id: str | None, reading: Reading) -> list[Said]:
    role, content = (
        role_of(str(values.first(line, "message.role", "type"))),
        values.first(line, "message.content", "message.parts"),  # Qwen Code has parts.
    )
    details = line
    if values.first(line, "attachment.type") == "queued_command":  # Typed while the agent was at work.
        details = values.first(line, "attachment")
        role, content = "user", values.first(details, "prompt")
    if role not in ("user", "assistant"):
        reason = NOT_MESSAGES
    elif line.get("isSidechain"):
        reason = SUB_AGENTS
    elif line.get("isCompactSummary"):
        reason = "summaries of earlier messages"
    elif line.get("isApiErrorMessage"):
        reason = "error notices"
    elif _is_injected(details):
        reason = INJECTED
    elif content is None:
        reason = EMPTY
    else:
        found = parts.pieces(where, content, reading)
        typed = (_typed(each, reading) if role == "user" and not each.is_result else each for each in found)
        kept = [each for each in typed if each.text]
        return parts.said(role, kept, time=values.moment(where, line.get("timestamp")), id=id)
    reading.left_out[reason] += 1
    return []


def _is_injected(line: object) -> bool:
    is_notice = values.first(line, "subtype") == "notification"
    return (
        is_notice or values.first(line, "isMeta") or values.first(line, "origin.kind") not in (None, "human")
    )


def _typed(piece: parts.Piece, reading: Reading) -> parts.Piece:
    """What the user typed, less what Claude Code put around it."""
    text = piece.text
    while injected := _INJECTED.match(text):
        reading.left_out[INJECTED] += 1
        text = text[injected.end() :]
    while text.rstrip().endswith("</system-reminder>") and "<system-reminder>" in text:
        reading.left_out[INJECTED] += 1
        text = text.rpartition("<system-reminder>")[0].rstrip()
    if text.lstrip().startswith("<command-"):
        text = " ".join(words for _, words in _COMMAND.findall(text)).strip() or text
    return piece._replace(text=text, is_result=text.startswith(("<bash-stdout>", "<bash-stderr>")))


FORM = Form("Claude Code transcripts", _is_mine, _read, is_transcript=True, has_forks=True)
