"""Codex's rollouts: the items of OpenAI's Responses API, among events that repeat them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import starmap, takewhile
from operator import eq
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import message, values
from orchestrator.benchmarks.custom.forms.form import (
    ABANDONED,
    ALL,
    COPIED,
    INJECTED,
    NOT_MESSAGES,
    SUB_AGENTS,
    Form,
    Reading,
)
from orchestrator.benchmarks.custom.log_files import LogFile

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|</?image\b[^>]*>\s*$|<(\w+[_ ](context|instructions|notification|warning)"
    r"|app-context|collaboration_mode|current_time_reminder|external_\w+|hook_prompt|model_switch|skill"
    r"|recommended_plugins|turn_aborted|user_action|user_shell_command)[> ])"
)
_AFTER_IDE_CONTEXT = "## My request for Codex:"
_HEADER_KEYS = {"id", "timestamp", "instructions", "git"}


def _is_mine(record: dict[str, Any]) -> bool:
    return (record.get("type") in _TYPES and "payload" in record) or _is_early_header(record)


def _is_early_header(line: object) -> bool:
    """Early versions wrote this line, and then bare items."""
    return isinstance(line, dict) and {"id", "timestamp"} < set(line) <= _HEADER_KEYS


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    """A fork's copies have new times and no ids, so they are known by their words. Names sort by time."""
    earlier: dict[tuple[str | None, frozenset[str]], list[int]] = {}
    for file in files:
        for chat, parent in _sessions(file, reading):
            words = [hash((each.role, each.content)) for each in chat.said]
            is_joined = parent and (chat.groups or reading.group_by == ALL)
            pairs = zip(words, earlier.get((parent, chat.groups), ()) if is_joined else (), strict=False)
            copied = sum(takewhile(bool, starmap(eq, pairs)))
            earlier[chat.key, chat.groups] = words
            reading.left_out[COPIED] += copied
            yield replace(chat, said=chat.said[copied:])


def _sessions(file: LogFile, reading: Reading) -> Iterator[tuple[Chat, str | None]]:
    """Each with the id of the session that it was forked from."""
    chat, parent, is_sub_agent = Chat(file.path, str(file.path), None, ()), None, False
    said: list[Said] = []
    for where, line, *_ in file.records():
        kind, payload = values.first(line, "type"), values.first(line, "payload") or line
        if kind == "session_meta" or _is_early_header(line):
            key = values.name(values.first(payload, "id"))
            if said and key != chat.key:  # Rollouts that were joined into one file.
                yield replace(chat, said=said), parent
                chat, said = replace(chat, key=None), []
            if chat.key is None:
                started = values.moment(where, values.first(line, "timestamp"))
                chat = Chat(file.path, where, key, (), started, reading.groups(payload))
                parent = values.name(values.first(payload, "forked_from_id"))
                is_sub_agent = values.first(payload, "source.subagent") is not None
            elif key != chat.key:  # A fork's own header is followed by a copy of its parent's.
                parent = parent or key
        elif values.first(payload, "type") == "thread_rolled_back":
            _roll_back(said, values.first(payload, "num_turns"), reading)
        elif kind == "event_msg" or not message.is_message(payload):
            reading.left_out[NOT_MESSAGES] += 1
        elif is_sub_agent:
            reading.left_out[SUB_AGENTS] += 1
        else:
            said += _said(where, payload | {"time": values.first(line, "timestamp")}, reading)
    yield replace(chat, said=said), parent


def _said(where: str, item: dict[str, Any], reading: Reading) -> list[Said]:
    if item.get("role") in ("developer", "system"):
        reading.left_out["instructions to the agent"] += 1
        return []
    if item.get("role") == "user" and (content := values.objects(item.get("content"))):
        typed = [part for part in content if not _INJECTED.match(str(part.get("text")))]
        reading.left_out[INJECTED] += len(content) - len(typed)
        if not typed:
            return []
        item = item | {"content": [_request(part, reading) for part in typed]}
    return message.read(where, item, reading, notes_keys=False)


def _request(part: dict[str, Any], reading: Reading) -> dict[str, Any]:
    """In an editor, Codex puts the open files and the selection before what the user typed."""
    _, marker, request = str(part.get("text")).partition(_AFTER_IDE_CONTEXT)
    reading.left_out[INJECTED] += bool(marker)
    return part | {"text": request.strip()} if marker else part


def _roll_back(said: list[Said], turns: object, reading: Reading) -> None:
    prompts = [at for at, each in enumerate(said) if each.role == "user"]
    if prompts and isinstance(turns, int) and turns > 0:
        start = prompts[-turns:][0]
        reading.left_out[ABANDONED] += len(said) - start
        del said[start:]


FORM = Form("Codex transcripts", _is_mine, _read, is_transcript=True)
