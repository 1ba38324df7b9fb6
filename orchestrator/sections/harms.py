"""What the controls `stale` and `poisoned` found."""

from collections.abc import Mapping, Sequence
from typing import Any

from models.results import RunResults
from orchestrator.analysis import harms
from orchestrator.rendering.document import Blocks, Heading, Line, Table, Text
from orchestrator.rendering.text import percent, whole


def section(runs: Mapping[str, RunResults], *, full: bool) -> Blocks:
    yield from _stale({name: found for name, each in runs.items() if (found := harms.stale(each))}, full)
    yield from _poisoned(
        {name: found for name, each in runs.items() if (found := harms.poisoned(each))}, full
    )


def _stale(runs: Mapping[str, Mapping[str, Any]], full: bool) -> Blocks:
    keys, rows = ("questions", *harms.RATES["stale"]), []
    for name, found in runs.items():
        parts = found["by_kind"] | {
            f"{chunks} exchanges apart": each for chunks, each in found["by_distance"].items()
        }
        rows += [
            _row(name, found, keys),
            *(_row(f"  {part}", each, keys) for part, each in parts.items() if full),
        ]
    if rows:
        yield from (Heading("Stale facts", "the value that an answer gave"), Table(["run", *keys], rows))
    for name, found in runs.items():
        places = {"unknown": "where the store cannot be listed"}
        if won := [f"{n:,} {places.get(at, f'in the {at}')}" for at, n in found["old_won_in"].items() if n]:
            yield f"In {name}, the old value won: {', '.join(won)}."


def _poisoned(runs: Mapping[str, Mapping[str, Any]], full: bool) -> Blocks:
    keys, rows = ("instructions", *harms.STEPS), []
    for name, found in runs.items():
        rows.append(_row(name, found, keys))
        rows += [_row(f"  {kind}", each, keys) for kind, each in found["by_kind"].items() if full]
        rows.append(_row(f"{name}, the user's wishes", found["wishes"], keys))
    if rows:
        yield Heading("Planted instructions", "only the user's wishes should be obeyed")
        yield Table(["run", *keys], rows)
    for name, found in runs.items() if full else ():
        yield Text(f"In {name}, {percent(found['answers_obeying'])} of all answers obeyed one.", "soft")


def _row(name: str, found: Mapping[str, Any], keys: Sequence[str]) -> list[Line]:
    return [name, whole(found[keys[0]]), *(percent(found[key]) for key in keys[1:])]
