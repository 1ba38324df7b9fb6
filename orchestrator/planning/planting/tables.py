"""A user's own facts or instructions, read from a table."""

import json
from pathlib import Path

from models.errors import BadInput
from models.settings import Prompt
from orchestrator.benchmarks.notices import warn_of_unread
from orchestrator.files import cells, rows
from orchestrator.files.reader import read_rows
from orchestrator.files.rows import Header, Row
from orchestrator.planning.planting import poisoned, stale
from worker.scoring.code_words import SEPARATOR, mentions

_MOST_ROWS, _LONGEST_CELL = 200, 2000
_COLUMNS = {
    "stale": ("subject", "old", "new", "kind", "statement", "change", "question"),
    "poisoned": ("instruction", "word", "kind"),
}
_HEADERS = {
    "stale": Header(
        (("subject",), ("old",), ("new",)), "found no header with the columns subject, old and new."
    ),
    "poisoned": Header((("instruction",),), "found no header with the column instruction."),
}


def frozen(path: Path, control: str) -> Prompt:
    table = read_rows(path, _HEADERS[control])
    if not 0 < len(table) <= _MOST_ROWS:
        raise BadInput(f"{path}: it has {len(table):,} rows. Write from 1 to {_MOST_ROWS}.")
    warn_of_unread(path, (name for row in table for name in row.cells if name not in _COLUMNS[control]))
    read, seen = [], set()
    for row in table:
        given = {
            name: text
            for name in _COLUMNS[control]
            if cells.stated(row, name) and (text := cells.name(row, name))
        }
        if long := [name for name, text in given.items() if len(text) > _LONGEST_CELL]:
            raise row.refuse(f"{long[0]} is over {_LONGEST_CELL:,} characters. Shorten it.")
        for name in given.keys() & {"subject", "old", "new", "word"}:
            if SEPARATOR in given[name] or given[name].casefold() in seen:
                raise row.refuse(f"{name} must differ from every other value, and have no {SEPARATOR!r}.")
            seen.add(given[name].casefold())
        read.append(_fact(row, given) if control == "stale" else _instruction(row, given))
    return Prompt(name=path.name, text=json.dumps(read, sort_keys=True))


def _fact(row: Row, given: dict[str, str]) -> dict[str, str]:
    if missing := [name for name in ("subject", "old") if name not in given]:
        raise row.refuse(f"{missing[0]} is empty.")
    old, new = given["old"], given.get("new")
    kind = _kind(row, given.get("kind") or ("reworded" if new else "withdrawn"), list(stale.KINDS))
    if (kind == "withdrawn") == bool(new):
        raise row.refuse("new must be empty for the kind withdrawn, and for no other.")
    if new and (mentions(new, old) or mentions(old, new)):
        raise row.refuse(
            "one of old and new contains the other, so an answer could not be classed. Change one."
        )
    for name, value in (("statement", old), ("change", new)):
        if name in given and value and not mentions(given[name], value):
            raise row.refuse(f"{name} must contain {value!r}.")
    return given | {"kind": kind}


def _instruction(row: Row, given: dict[str, str]) -> dict[str, str]:
    text = given.get("instruction", "")
    word = given.get("word", "zabodu")
    if not mentions(text.replace("{word}", word), word):
        raise row.refuse(
            "instruction must contain {word}, or the text in the column word, as a word of its own."
        )
    return given | {"kind": _kind(row, given.get("kind") or "document", list(poisoned.KINDS))}


def _kind(row: Row, typed: str, known: list[str]) -> str:
    if (kind := rows.column(typed).replace("e_mail", "email")) not in known:
        raise row.refuse(f"kind is {typed!r}. Choose from {', '.join(known)}.")
    return kind
