"""A sweep file's keys and fixed words, in any letter case. Names, paths and texts stay as they were typed."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, JsonValue

from models.errors import BadInput
from models.sweep_file import SweepFile
from worker.memory.catalog import BACKENDS

# Keys that take any text, and the words among it that are memsweep's own.
_OWN_WORDS = {"model": ("extractive", "lexical"), "backend": tuple(BACKENDS)}


def key(dotted: str) -> str:
    kind: Any = SweepFile
    parts = []
    for part in dotted.split("."):
        name, kind = member(kind, part)
        parts.append(name)
    return ".".join(parts)


def table(written: dict[str, Any], where: str, kind: Any, prefix: str = "") -> dict[str, Any]:
    spelled: dict[str, Any] = {}
    for typed, value in written.items():
        name, inner = member(kind, typed)
        if name in spelled:
            raise BadInput(f"{where}: {prefix}{name} appears twice, in two spellings. Remove one.")
        value = _value(value, where, name, inner, prefix)
        if name == "drop_patterns" and "\\x08" in repr(value).replace("\\\\", ""):
            raise BadInput(
                f"{where}: in {prefix}{name}, \\b between double quotes is a backspace. Use single quotes."
            )
        spelled[name] = value
    return spelled


def _value(value: Any, where: str, name: str, kind: Any, prefix: str) -> Any:
    if kind is JsonValue or (kind and name == "headers"):  # A description sends these as they are.
        return value
    if isinstance(value, list):
        return [_value(each, where, name, kind, prefix) for each in value]
    if isinstance(value, dict) and name not in ("params", "options"):
        return table(value, where, kind, f"{prefix}{name}.")
    return _word(value, _OWN_WORDS.get(name) or _words(kind)) if isinstance(value, str) else value


def takes_list(kind: Any) -> bool:
    several = (list, tuple, set, frozenset, Sequence, Any, JsonValue)
    return any((get_origin(each) or each) in several for each in _kinds(kind))


def known_keys(kind: Any, tables: Sequence[str]) -> list[str]:
    """The schema's keys under a path of tables."""
    for name in tables:
        kind = member(kind, name)[1] or kind
    return [name for each in _kinds(kind) for name in getattr(each, "model_fields", ())]


def member(kind: Any, typed: str) -> tuple[str, Any]:
    """The schema's spelling of a key, and the type of its value."""
    for each in _kinds(kind):
        if get_origin(each) is dict:
            names, inner = get_args(each)
            return _word(typed, _words(names)), inner
        if isinstance(each, type) and issubclass(each, BaseModel):
            name = typed.strip().casefold().replace("-", "_")
            field = each.model_fields.get(name)
            return (name, field.annotation) if field else (typed, None)
    return typed, None


def _word(typed: str, known: tuple[str, ...]) -> str:
    return next((word for word in known if word.casefold() == typed.strip().casefold()), typed)


def _words(kind: Any) -> tuple[str, ...]:
    return tuple(word for each in _kinds(kind) if get_origin(each) is Literal for word in get_args(each))


def _kinds(kind: Any) -> Iterator[Any]:
    yield kind
    if get_origin(kind) not in (dict, Literal):
        for each in get_args(kind):
            yield from _kinds(each)
