"""From arms as they are typed, with `extends` and lists of values, to plain arms."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from models.errors import BadInput
from models.sweep_file import ArmSection, MeterSection, SweepFile
from orchestrator.planning import spelling
from worker.faults import Blocked
from worker.memory.catalog import backend_class

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
MOST_ARMS = 64  # From one table.
_FILES = (".gguf", ".toml")
Table = dict[str, Any]
# A price belongs to its model and a key to its address, so neither passes to another.
_BELONGS_TO = {"price": "model", "api_key_env": "base_url"}


def expanded(arms: Table, where: str) -> Table:
    """What is not a table is left for the schema to refuse."""
    plain: Table = {}
    for typed, keys in arms.items():
        made, place = [(typed, keys)], f"{where}: arms.{typed}"
        if isinstance(keys, dict):
            made = list(islice(_combinations(typed, _inherited(arms, [typed], where), place), MOST_ARMS + 1))
        if len(made) > MOST_ARMS:
            raise BadInput(f"{place}: its lists make more than {MOST_ARMS} arms. Shorten them.")
        for name, arm in made:
            if name in plain:
                raise BadInput(f"{place}: two arms would be named {name}. Remove a value, or rename an arm.")
            plain[name] = arm
    return plain


def with_shared_meters(file: SweepFile) -> SweepFile:
    """A meter sees all of its server's calls, so every arm on that server gets it."""
    first: dict[Any, tuple[str, MeterSection]] = {}
    for name, arm in file.arms.items():
        for kind, value in (("server", _server(arm.url)), ("port", arm.meter and arm.meter.port)):
            if arm.meter and value:
                other, section = first.setdefault((kind, value), (name, arm.meter))
                if section != arm.meter:
                    raise BadInput(
                        f"arms.{name}.meter differs from that of {other}, which has the same {kind}. "
                        "Make them equal."
                    )
    arms = {
        name: arm.model_copy(update={"meter": found[1]})
        if (found := first.get(("server", _server(arm.url))))
        else arm
        for name, arm in file.arms.items()
    }
    return file.model_copy(update={"arms": arms})


def _server(url: str | None) -> tuple[str | None, int] | None:
    if url is None:
        return None
    address = urlsplit(url)
    host = LOCAL_HOSTS[0] if address.hostname in LOCAL_HOSTS else address.hostname
    return host, address.port or (443 if address.scheme == "https" else 80)


def _inherited(arms: Table, line: Sequence[str], where: str) -> Table:
    """`line` is the arm that is being read, then the arms that it extends so far."""
    keys = dict(arms[line[-1]])
    if (parent := keys.pop("extends", None)) is None:
        return keys
    place, parent = f"{where}: arms.{line[-1]}.extends", str(parent)
    if not isinstance(arms.get(parent), dict):
        raise BadInput(f"{place} must be the name of another arm. The file has {', '.join(arms)}.")
    if parent in line:
        raise BadInput(f"{place} makes a circle: {', '.join([*line, parent])}. Remove one `extends`.")
    if len(line) == MOST_ARMS:
        raise BadInput(f"{place}: more than {MOST_ARMS} arms extend one another. Extend one arm directly.")
    return _merged(_inherited(arms, [*line, parent], where), keys)


def _merged(parent: Table, child: Table) -> Table:
    merged = parent | child
    if "api_key_env" not in child and any(
        child.get(key, parent.get(key)) != parent.get(key) for key in ("url", "backend")
    ):
        merged.pop("api_key_env", None)
    for key, own in child.items():
        if isinstance(own, dict) and isinstance(base := parent.get(key), dict):
            changed = {name for name, value in own.items() if value != base.get(name)}
            merged[key] = {name: v for name, v in base.items() if _BELONGS_TO.get(name) not in changed} | own
    return merged


def _combinations(name: str, keys: Table, place: str) -> Iterator[tuple[str, Table]]:
    path = next(_lists(keys, ArmSection), None) or next(_lists_of_options(keys), None)
    if path is None:
        yield name, keys
        return
    values: Any = keys
    for key in path:
        values = values[key]
    if not values or any(isinstance(value, list) for value in values):
        raise BadInput(f"{place}.{'.'.join(path)}: a list needs one or more single values, as in [5, 10].")
    for value in values:
        yield from _combinations(f"{name}-{_label(path[-1], value)}", _with(keys, path, value), place)


def _lists(table: Table, kind: Any) -> Iterator[tuple[str, ...]]:
    """The path of each list that stands where the schema takes one value."""
    for key, value in table.items():
        _, inner = spelling.member(kind, key)
        if isinstance(value, dict) and key not in ("params", "options"):  # Those two may hold anything.
            yield from ((key, *path) for path in _lists(value, inner))
        elif isinstance(value, list) and inner and not spelling.takes_list(inner):
            yield (key,)


def _lists_of_options(keys: Table) -> Iterator[tuple[str, ...]]:
    backend, options = keys.get("backend", "builtin"), keys.get("options")
    if isinstance(backend, str) and isinstance(options, dict) and options:
        with suppress(Blocked):  # Freezing reports it.
            yield from (("options", *path) for path in _lists(options, backend_class(backend).Options))


def _with(table: Table, path: Sequence[str], value: object) -> Table:
    return table | {path[0]: _with(table[path[0]], path[1:], value) if path[1:] else value}


def _label(key: str, value: object) -> str:
    """A word stands alone, and a number follows its key. It does not depend on the list's other values."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else [(key, each) for each in value]
        return "-".join(_label(*item) for item in items) or f"no-{key}"
    text = f"{key}-{str(value).lower()}"
    if isinstance(value, str):
        text = Path(value).stem if key == "prompt" or value.endswith(_FILES) else value.split("://")[-1]
    return re.sub(r"[^\w.-]+", "-", text).strip("-")
