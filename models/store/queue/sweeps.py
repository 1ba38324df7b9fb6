"""Sweeps and their runs: finding them by name, pausing and resuming."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select, update
from sqlalchemy.dialects.postgresql import insert

from models.db.tables import runs, sweep_name, sweeps
from models.errors import BadInput
from models.results import Run
from models.revisions import MARK, number_of, numbered, sweep_of
from models.settings import RunSettings
from models.store.queue import locks
from models.store.rows import among


@dataclass(frozen=True, slots=True)
class Sweep:
    id: int
    name: str
    source: dict[str, Any] | None
    shared: bool
    paused: str | None
    budget_usd: float | None
    charged_usd: float
    outage_minutes: float
    progressed_at: datetime
    succeeded_at: datetime
    created_at: datetime
    note: str | None
    now: datetime  # The database's time when the sweep was read.


_SELECT: Select[*tuple[Any, ...]] = select(*sweeps.c[Sweep.__slots__[:-1]], func.now())
# Starting a sweep again also starts its limit on waiting again.
_RESUMED: dict[str, Any] = {"paused": None} | dict.fromkeys(
    ("progressed_at", "succeeded_at"), func.clock_timestamp()
)


def every(db: Connection) -> list[Sweep]:
    return [Sweep(*row) for row in db.execute(_SELECT.order_by(sweeps.c.id))]


def touched_since(db: Connection, time: datetime) -> list[Sweep]:
    """Those that were submitted or resumed, or in which something succeeded."""
    return [Sweep(*row) for row in db.execute(_SELECT.where(sweeps.c.succeeded_at > time))]


def existing(db: Connection, ids: Collection[int]) -> set[int]:
    return set(db.scalars(select(sweeps.c.id).where(among(sweeps.c.id, ids))))


def revisions(db: Connection, name: str) -> list[Sweep]:
    """All those of the named sweep, oldest first."""
    return [
        Sweep(*row) for row in db.execute(_SELECT.where(sweep_name == sweep_of(name)).order_by(sweeps.c.id))
    ]


def find(db: Connection, name: str) -> Sweep | None:
    """A name with no revision means the latest."""
    found = [each for each in revisions(db, name) if MARK not in name or numbered(each.name) == name]
    return found[-1] if found else None


def named(db: Connection, name: str) -> Sweep:
    if sweep := find(db, name):
        return sweep
    if others := revisions(db, name):
        raise BadInput(f"There is no revision {name!r}. The latest is {numbered(others[-1].name)}.")
    nearest = difflib.get_close_matches(name, {sweep_of(sweep.name) for sweep in every(db)}, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else "`memsweep history` lists those there are."
    raise BadInput(f"There is no sweep named {name!r}. {hint}")


def previous(db: Connection, sweep: Sweep) -> Sweep | None:
    return next((each for each in reversed(revisions(db, sweep.name)) if each.id < sweep.id), None)


def find_or_add(db: Connection, name: str) -> Sweep:
    """Locks no row of a sweep that exists."""
    stored = found.name if (found := find(db, name)) else name
    db.execute(insert(sweeps).values(name=stored).on_conflict_do_nothing())
    return named(db, name)


def add_revision(db: Connection, latest: Sweep) -> Sweep:
    return find_or_add(db, numbered(latest.name, number_of(latest.name) + 1))


def number_first_revision(db: Connection, name: str) -> None:
    """Once there is a second. Workers write to the first one's row, so a command does this last."""
    if first := next((each for each in revisions(db, name) if MARK not in each.name), None):
        locks.limit_idling(db, first.id)
        db.execute(update(sweeps).where(sweeps.c.id == first.id).values(name=numbered(first.name)))


def save(db: Connection, name: str, **values: Any) -> Sweep:
    """`resume` for a sweep file. It takes the stored name."""
    locks.limit_idling(db, named(db, name).id)
    changed = _RESUMED | values
    # An upsert uses up an id. Ids are in output keys, which `tests/release` pins for a new database.
    db.execute(insert(sweeps).values(name=name).on_conflict_do_update(index_elements=["name"], set_=changed))
    return named(db, name)


def pause(db: Connection, sweep_id: int, reason: str) -> None:
    """The first reason is kept. Workers let calls in flight finish, then hand the shards back."""
    db.execute(update(sweeps).where(sweeps.c.id == sweep_id, sweeps.c.paused.is_(None)).values(paused=reason))


def set_note(db: Connection, sweep_id: int, note: str) -> None:
    db.execute(update(sweeps).where(sweeps.c.id == sweep_id).values(note=note))


def why_paused(db: Connection, sweep_id: int) -> str | None:
    reason: str | None = db.scalar(select(sweeps.c.paused).where(sweeps.c.id == sweep_id))
    return reason


def resume(db: Connection, sweep_id: int, **values: Any) -> None:
    """Also sets these columns. Every paid call writes to the sweep's row, so a command does this last."""
    locks.limit_idling(db, sweep_id)
    db.execute(update(sweeps).where(sweeps.c.id == sweep_id).values(_RESUMED | values))


def runs_where(db: Connection, condition: ColumnElement[bool]) -> list[Run]:
    """Oldest first."""
    rows = db.execute(select(runs, sweeps.c.name).join(sweeps).where(condition).order_by(runs.c.id))
    return [Run(r.id, r.name, r.arm, r.tier, r.repeat, RunSettings.model_validate(r.settings)) for r in rows]


def runs_of(db: Connection, sweep: Sweep) -> list[Run]:
    return runs_where(db, runs.c.sweep_id == sweep.id)


def count_runs(db: Connection, sweep: Sweep) -> int:
    return db.scalar(select(func.count()).where(runs.c.sweep_id == sweep.id)) or 0


def runs_of_all(db: Connection, sweep_ids: Collection[int]) -> list[Run]:
    return runs_where(db, among(runs.c.sweep_id, sweep_ids))


def runs_named(db: Connection, name: str) -> list[Run]:
    """The runs that `sweep[/arm[/tier[/repeat]]]` covers: at least one."""
    sweep, *wanted = name.rstrip("/").split("/")
    known = runs_of(db, named(db, sweep))
    if any(run.kind == "labels" for run in known):
        raise BadInput(f"{sweep} holds a model's labels, not scores. The command that made it shows them.")
    paths = [(run, run.name.split("/")[1:][: len(wanted)]) for run in known]
    found = [run for run, path in paths if path == wanted]
    found = found or [run for run, path in paths if "/".join(path).lower() == "/".join(wanted).lower()]
    if not found:
        raise BadInput(f"There is no run named {name!r}. The sweep has {_list(known)}.")
    return found


def run_named(db: Connection, name: str) -> Run:
    found = runs_named(db, name)
    if len(found) > 1:
        raise BadInput(f"{name!r} names {len(found)} runs. Name one of {_list(found)}.")
    return found[0]


def _list(found: list[Run]) -> str:
    return ", ".join(run.name for run in found[:12]) + (", ..." if len(found) > 12 else "")
