"""Filling a request's slots. A value is only ever data: it cannot add a key, a path segment or a header."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from urllib.parse import quote

from pydantic import JsonValue

from worker.faults import Failure

Slots = Mapping[str, JsonValue]
_SLOT = re.compile(r"\{([\w.-]+)\}")
_PRINTABLE = "".join(map(chr, range(32, 127)))


def names_in(template: object) -> set[str]:
    if isinstance(template, dict):
        return names_in(list(template.values()))
    if isinstance(template, list):
        return {name for each in template for name in names_in(each)}
    return set(_SLOT.findall(template)) if isinstance(template, str) else set()


def of_time(time: datetime | None) -> Slots:
    if time is None:
        return dict.fromkeys(("time", "time_s", "time_ms"))
    utc = time.replace(tzinfo=UTC)
    return {"time": utc.isoformat(), "time_s": int(utc.timestamp()), "time_ms": int(utc.timestamp() * 1000)}


def in_body(template: JsonValue, slots: Slots) -> JsonValue:
    """A text that is one slot takes the value's type. A key is left out if its slot has no value."""
    if isinstance(template, dict):
        filled = {key: in_body(value, slots) for key, value in template.items()}
        return {key: value for key, value in filled.items() if value is not None}
    if isinstance(template, list):
        return [in_body(each, slots) for each in template]
    if not isinstance(template, str):
        return template
    whole = _SLOT.fullmatch(template)
    return slots.get(whole[1]) if whole else _in_text(template, slots, str)


def in_params(templates: Slots, slots: Slots) -> dict[str, str]:
    filled = {name: in_body(template, slots) for name, template in templates.items()}
    return {name: _as_text(value) for name, value in filled.items() if value is not None}


def in_headers(templates: Mapping[str, str], slots: Slots) -> dict[str, str]:
    def escape(text: str) -> str:
        return quote(text, safe=_PRINTABLE, errors="replace")

    return {name: text for name, each in templates.items() if (text := _in_text(each, slots, escape))}


def in_path(template: str, slots: Slots) -> str:
    for name in names_in(template):
        # An empty segment, or one of dots, would name the collection above it.
        if slots.get(name) is None or not _as_text(slots[name]).strip("."):
            raise Failure(f"{{{name}}} has no value that can stand in the path {template}")
    return _in_text(template, slots, lambda text: quote(text, safe="", errors="replace")) or ""


def _in_text(template: str, slots: Slots, escape: Callable[[str], str]) -> str | None:
    if any(slots.get(name) is None for name in names_in(template)):
        return None
    return _SLOT.sub(lambda slot: escape(_as_text(slots[slot[1]])), template)


def _as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value)
