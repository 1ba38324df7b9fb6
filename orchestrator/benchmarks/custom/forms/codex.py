"""Codex's rollouts: the items of OpenAI's Responses API, among events that repeat them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat, Said
from orchestrator.benchmarks.custom.forms import message, values
from orchestrator.benchmarks.custom.forms.form import (
    ABANDONED,
    INJECTED,
    NOT_MESSAGES,
    SUB_AGENTS,
    Form,
    Reading,
)
from orchestrator.benchmarks.custom.log_files import LogFile

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_INJECTED = (
    "<environment_context>",
    "<user_instructions>",
    "<permissions instructions>",
    "<recommended_plugins>",
    "<turn_context>",
    "<turn_aborted>",
    "<subagent_notification>",
    "<skill>",
    "# AGENTS.md instructions",
)


def _is_mine(record: dict[str, Any]) -> bool:
    return (record.get("type") in _TYPES and "payload" in record) or _is_early_header(record)


def _is_early_header(line: object) -> bool:
    """Early versions wrote this line, and then bare items."""
    return isinstance(line, dict) and {"id", "timestamp"} < set(line) <= {
        "id",
        "timestamp",
        "instructions",
        "git",
    }


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    for file in files:
        chat, is_sub_agent = Chat(file.path, str(file.path), None, ()), False
        said: list[Said] = []
        for where, line, _ in file.records():
            kind, payload = values.first(line, "type"), values.first(line, "payload") or line
            if kind == "session_meta" or _is_early_header(line):
                key = values.name(values.first(payload, "id"))
                if said and key != chat.key:  # Rollouts that were joined into one file.
                    yield replace(chat, said=said)
                    chat, said = replace(chat, key=None), []
                if chat.key is None:  # A fork's own header is followed by a copy of its parent's.
                    started = values.moment(where, values.first(line, "timestamp"))
                    chat = Chat(file.path, where, key, (), started, reading.groups(payload))
                    is_sub_agent = values.first(payload, "source.subagent") is not None
            elif values.first(payload, "type") == "thread_rolled_back":
                _roll_back(said, values.first(payload, "num_turns"), reading)
            elif kind == "event_msg" or not message.is_message(payload):
                reading.left_out[NOT_MESSAGES] += 1
            elif is_sub_agent:
                reading.left_out[SUB_AGENTS] += 1
            else:
                said += _said(where, payload | {"time": values.first(line, "timestamp")}, reading)
        yield replace(chat, said=said)


def _said(where: str, item: dict[str, Any], reading: Reading) -> list[Said]:
    if item.get("role") in ("developer", "system"):
        reading.left_out["instructions to the agent"] += 1
        return []
    if item.get("role") == "user" and (content := values.objects(item.get("content"))):
        typed = [part for part in content if not str(part.get("text")).lstrip().startswith(_INJECTED)]
        reading.left_out[INJECTED] += len(content) - len(typed)
        if not typed:
            return []
        item = item | {"content": typed}
    return message.read(where, item, reading, notes_keys=False)


def _roll_back(said: list[Said], turns: object, reading: Reading) -> None:
    prompts = [at for at, each in enumerate(said) if each.role == "user"]
    if prompts and isinstance(turns, int) and turns > 0:
        start = prompts[-turns:][0]
        reading.left_out[ABANDONED] += len(said) - start
        del said[start:]


FORM = Form("Codex transcripts", _is_mine, _read, has_parts=True)
