"""One message, in memsweep's own keys or in any of the usual others."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from models.errors import BadInput
from orchestrator.benchmarks.custom import schema
from orchestrator.benchmarks.custom.chats import Said
from orchestrator.benchmarks.custom.forms import parts, values
from orchestrator.benchmarks.custom.forms.form import ALL, EMPTY, TIME_KEYS, Reading
from orchestrator.benchmarks.custom.log_files import Record
from orchestrator.benchmarks.custom.records import identifier
from orchestrator.files import cells, dates, rows

ROLE_KEYS = ("role", "from", "sender", "speaker", "author", "interlocutor", "sender_type", "author_role")
CONTENT_KEYS = ("content", "text", "parts", "message", "body", "utterance", "utterance_text", "value")
_OTHER_KEYS = ("id", "message_id", "session", "session_id", "tool_calls", "function_call", "name", "type")
_READ = {*map(values.plain, (*ROLE_KEYS, *CONTENT_KEYS, *TIME_KEYS, *_OTHER_KEYS)), "toolcallid", "callid"}
_SYNONYMS = {
    "user": ("human",),
    "assistant": ("gpt", "ai", "model", "bot", "chatgpt", "gemini", "bard", "bing", "functioncall"),
    "tool": ("observation", "toolresult", "functionresponse"),
    "system": (),
    "developer": (),
    "function": (),
}
ROLES = {word: role for role, words in _SYNONYMS.items() for word in (role, *words)}
_TOOLS = ("tool", "function")


def role_of(who: str) -> str:
    written = unicodedata.normalize("NFKC", who).strip().casefold()
    return ROLES.get(values.plain(written), written)


def is_message(record: object) -> bool:
    if not isinstance(record, dict):
        return False
    record = unwrapped(record)
    says = values.keys(record) & {*map(values.plain, CONTENT_KEYS), "toolcalls", "functioncall"}
    return bool(_who(record) and says) or parts.is_tool_item(record.get("type"))


def other_keys(keys: Iterable[str], *known: str) -> list[str]:
    """Those that are not read from a message."""
    read = _READ.union(map(values.plain, known)) if known else _READ
    return [key for key in keys if values.plain(key) not in read]


def has_own_keys(record: object) -> bool:
    keys = set(map(rows.column, record)) if isinstance(record, dict) else set()
    return "role" in keys and bool(keys & {"content", "text", "tool_calls", "function_call"})


def read_exactly(where: str, record: object, reading: Reading) -> list[Said]:
    """In memsweep's own form, where the role stays as it is written, and an empty message counts."""
    row = reading.row(where, record, schema.Message)
    if (role := cells.name(row, "role")) is None:
        raise row.refuse('it has no role. Write "role": "user", or another.')
    if not has_own_keys(record):
        raise row.refuse('it has no content. Write "content": "..." in it.')
    role = unicodedata.normalize("NFKC", role).casefold()
    if not isinstance(row.cells["name"], str | None):
        reading.unread["name"] = None
    content = list(parts.pieces(where, row.cells["content"], reading, exact=True))
    calls = row.cells["tool_calls"] or filter(None, [row.cells["function_call"]])
    content += [parts.call(each, exact=True) for each in calls]
    return parts.said(
        role,
        content or [parts.Piece("")],
        _speaker(role, row.cells["name"]),
        time=dates.moment(row, "time"),
        id=identifier(row, "id"),
        session=identifier(row, "session") if cells.stated(row, "session") else None,
    )


def read(where: str, written: object, reading: Reading, *, notes_keys: bool = True) -> list[Said]:
    if not isinstance(written, dict):
        raise BadInput(f"{where}: expected a message, with keys such as role and content.")
    record, before = values.Keyed(unwrapped(written)), reading.left_out.total()
    who, name = _who(record), values.first(record, "name", "speaker", "sender", "author", "from")
    if who is None and parts.is_tool_item(record.get("type")):
        role, name, content = "assistant", None, list(parts.pieces(where, record, reading))
    elif who is None:
        raise BadInput(f"{where}: it has no role. Say who spoke, such as user or assistant.")
    else:
        role = role_of(who)
        content = _content(where, record, who, reading)
        if notes_keys:
            unread = (key for key in other_keys(record) if record[key] not in (None, "", [], {}))
            reading.unread.update(dict.fromkeys([*unread, *_other_texts(record)]))
    if not content and reading.left_out.total() == before:
        reading.left_out[EMPTY] += 1
    return parts.said(
        role,
        content,
        None if values.name(name) == who else _speaker(role, name),
        time=values.moment(where, values.first(record, *TIME_KEYS)),
        id=values.name(values.first(record, "id", "message_id")),
        session=values.name(values.first(record, "session", "session_id")),
    )


def read_all(where: str, records: Iterable[object], reading: Reading) -> list[Said]:
    numbered = enumerate(records, 1)
    return [each for number, one in numbered for each in read(f"{where}, message {number}", one, reading)]


def groups(chat: Record, messages: object, reading: Reading) -> frozenset[str]:
    """The chat's values for `group_by`, or else its messages', or else those of the object around it."""
    if reading.group_by in (None, ALL):
        return frozenset()
    spoken = (each for each in values.objects(messages) if is_person(role_of(_who(each) or "user")))
    return reading.groups(chat.value) or reading.groups(*spoken) or reading.groups(chat.outer)


def is_person(role: str) -> bool:
    """The others may have a bot's id where a user has their own."""
    return role == "user" or role not in _SYNONYMS


def _other_texts(record: dict[str, Any]) -> list[str]:
    """Where several keys could be the content, those that differ from the one that is read."""
    body = values.first(record, *CONTENT_KEYS)
    return [
        key for key in CONTENT_KEYS if isinstance(text := values.first(record, key), str) and text != body
    ]


def _content(where: str, record: dict[str, Any], who: str, reading: Reading) -> list[parts.Piece]:
    body = values.first(record, *CONTENT_KEYS, "refusal")
    if values.plain(who) == "functioncall":
        return [parts.call(body or record)]
    has_parts = any("type" in each or "parts" in record for each in values.objects(body))
    if ROLES.get(values.plain(who)) in _TOOLS and not has_parts:
        return list(parts.result(where, body, reading))
    names = ("tool_calls", "additional_kwargs.tool_calls", "function_call", "additional_kwargs.function_call")
    calls = values.decoded(values.first(record, *names)) or []
    content = list(parts.pieces(where, values.first(body, "parts") or body, reading))
    # LangChain gives Anthropic's calls twice: in the content, and in a list of their own.
    called = map(parts.call, calls if isinstance(calls, list) else [calls])
    return content + [each for each in called if each not in content]


def _who(record: dict[str, Any]) -> str | None:
    """A known role under any key comes before a name."""
    found = [values.name(values.first(record, key)) for key in (*ROLE_KEYS, "author.role", "content.role")]
    kind = None if parts.is_tool_item(record.get("type")) else values.name(values.first(record, "type"))
    known = (each for each in (*found, kind) if each and values.plain(each) in ROLES)
    return found[0] or next(known, None) or next(filter(None, found), None)


def _speaker(role: str, name: object) -> str | None:
    """A tool's name is in its call already."""
    speaker = values.name(name) if isinstance(name, str) and role not in _TOOLS else None
    return speaker if speaker and speaker.casefold() != role else None


def unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """LangChain and several agents keep the message one level down."""
    if (
        isinstance(inner := record.get("kwargs"), dict)
        and isinstance(path := record.get("id"), list)
        and path
    ):
        return inner | {"role": str(path[-1]).removesuffix("Chunk").removesuffix("Message")}
    for key in ("message", "data"):
        if isinstance(inner := record.get(key), dict) and {"content", "parts", "role"} & set(inner):
            outer = {name: value for name, value in record.items() if name != key}
            return outer | {name: value for name, value in inner.items() if value is not None}
    return record
