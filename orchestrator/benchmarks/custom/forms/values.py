"""Values in records whose shape varies: keys in any spelling, JSON inside strings, ids and times."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from orchestrator.benchmarks.custom.records import identifier
from orchestrator.files import cells, dates, text
from orchestrator.files.rows import Row


@lru_cache(maxsize=4096)
def plain(key: str) -> str:
    """The same for userId, user_id, user.id and "User ID"."""
    return re.sub(r"[\s._-]", "", key.casefold())


def keys(record: Mapping[str, Any]) -> set[str]:
    return set(map(plain, record))


class Keyed(dict[str, Any]):
    """A record that `first` can search many times at little cost."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        super().__init__(record)
        self.filled = _filled(record)


def _filled(record: Mapping[str, Any]) -> dict[str, Any]:
    """A data frame writes NaN for a gap, and NaN does not equal itself."""
    return {
        plain(key): each for key, each in record.items() if each == each and each not in (None, "", [], {})
    }


def first(record: object, *names: str) -> Any:
    """The first of these keys that holds something. A dot in a name may also go into an object."""
    if not isinstance(record, dict):
        return None
    spelled = record.filled if isinstance(record, Keyed) else _filled(record)
    for key in names:
        value = spelled.get(plain(key))
        if value is None and "." in key:
            outer, inner = key.split(".", 1)
            value = first(decoded(spelled.get(plain(outer))), inner)
        if value is not None:
            return value
    return None


def objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def decoded(value: object) -> Any:
    """What a string holds as JSON, however many times it was encoded. Any other value stays as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            inner = json.loads(value, parse_float=str)
        except (ValueError, RecursionError):
            break
        if text.is_too_deep(inner):
            break
        value = inner
    return value


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def name(value: object) -> str | None:
    """An id, if the value can be one."""
    if value is None or isinstance(value, dict | list):
        return None
    row = Row("", {"id": value})
    return identifier(row, "id") if cells.stated(row, "id") else None


def moment(where: str, value: object) -> datetime | None:
    if value in (None, 0, "0", "0.0"):  # Programs write 0 for a time that they lack.
        return None
    return dates.moment(Row(where, {"time": str(value)}), "time")


def branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
    """The nodes of a tree from its root to `leaf`."""
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
