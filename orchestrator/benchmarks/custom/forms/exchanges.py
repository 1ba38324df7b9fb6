"""The messages in the input and the output of a traced step, whichever library recorded them."""

import sys
from typing import Any

from orchestrator.benchmarks.custom.chats import Said
from orchestrator.benchmarks.custom.forms import message, parts, values
from orchestrator.benchmarks.custom.forms.form import TIME_KEYS, Reading

# Where libraries put the messages, or the one text, in order of preference.
_KEYS = {
    "user": (
        *("messages", "contents", "new_message", "input", "prompt", "query", "question", "message"),
        *("user_input", "user_message", "text", "content", "kwargs", "args"),
    ),
    "assistant": (
        *("messages", "choices", "candidates", "output", "message", "content", "answer", "response"),
        *("result", "completion", "reply", "text", "kwargs"),
    ),
    "system": ("content", "text"),
}


def read(where: str, value: object, role: str) -> list[Said]:
    """`role` is that of a bare text: user for an input, assistant for an output, or system."""
    # Every call repeats the history, so its counts would be many times too high, and its texts are shared.
    uncounted = Reading()
    records = _records(value, role)
    found = (each for one in records for each in message.read(where, one, uncounted, notes_keys=False))
    return [Said(each.role, sys.intern(each.content), each.has_text) for each in found]


def tool_result(where: str, output: object) -> list[Said]:
    content = values.first(values.decoded(output), "content", "kwargs.content") or values.decoded(output)
    return parts.said("tool", parts.result(where, content, Reading()))


def _records(written: object, role: str) -> list[dict[str, Any]]:
    value = values.decoded(written)
    if isinstance(value, dict) and message.is_message(value):
        return [] if _is_definition(value) else [_with_known_role(value)]
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in message.ROLES:
            return [{"role": value[0], "content": value[1]}]
        if any(map(_is_part, value)) and not any(map(message.is_message, value)):
            return [{"role": role, "content": value}]
        return [record for each in value for record in _records(each, role)]
    if isinstance(value, dict):
        if values.first(value, "tool_calls") or values.first(value, "parts"):
            return [_with_known_role(value | {"role": role})]
        if values.first(value, "tool_call_id") and values.first(value, "tool_name"):
            return [{"role": role, "tool_calls": [value]}]
        for key in _KEYS[role]:
            inner = values.first(value, key)
            if key == "args" and not (isinstance(inner, list) and len(inner) == 1):
                continue  # Which of a function's arguments the user wrote is unknown.
            if records := _records(
                inner[:1] if key in ("choices", "candidates") and isinstance(inner, list) else inner, role
            ):
                return records
        # A model's output in a shape of the application's own is still what the model said.
        return [{"role": role, "content": values.as_text(value)}] if value and role == "assistant" else []
    return [] if value in (None, "", "null") else [{"role": role, "content": value}]


def _is_part(value: object) -> bool:
    kind = values.first(value, "type")
    return kind in ("text", "tool_use", "thinking", "image", "image_url")


def _is_definition(record: dict[str, Any]) -> bool:
    """Langfuse's LangChain handler lists the tools on offer as if they were messages."""
    return values.first(record, "content.function.parameters") is not None


def _with_known_role(written: dict[str, Any]) -> dict[str, Any]:
    """Less its time, which is the step's, and an agent's name, which only some copies of a message have."""
    record = message.unwrapped(written)
    written_role = str(record.get("role") or record.get("type"))
    role = message.ROLES.get(values.plain(written_role))
    names = () if role == "user" or parts.is_tool_item(record.get("type")) else ("name", "author")
    ignored = set(map(values.plain, (*names, *TIME_KEYS)))
    kept = {key: value for key, value in record.items() if values.plain(key) not in ignored}
    if role is None and record.get("role"):  # LangChain for JavaScript gives a tool's name as its role.
        return kept | {"role": "tool"}
    return kept if message.is_message(kept) else kept | {"role": "assistant"}
