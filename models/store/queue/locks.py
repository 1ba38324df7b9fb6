"""The advisory locks. Each lasts until its transaction ends, so a connection pooler may stand in between.

A command that changes a sweep holds that sweep's lock, for as long as it takes. A worker serves many sweeps,
so it never waits for that lock: it shares the lock if it can, and otherwise leaves the sweep for later.
Workers wait only for each other, in short turns.
"""

from typing import Literal

from sqlalchemy import ColumnElement, Connection, exists, func, select, text

from models.db.tables import shards, sweep_name, sweeps
from models.revisions import sweep_of

_LONGEST_IDLE = "5s"  # Well within a lease.


def change_sweep(db: Connection, name: str) -> None:
    """For a command. The lock goes by name, since the sweep may not exist yet. It covers all revisions."""
    db.execute(select(func.pg_advisory_xact_lock(_key("sweep", sweep_of(name)))))


def keep_sweep(db: Connection, name: str) -> None:
    """For a command that builds on a sweep. No command can change or delete it, and its workers go on."""
    db.execute(select(func.pg_advisory_xact_lock_shared(_key("sweep", sweep_of(name)))))


def try_sweep() -> ColumnElement[bool]:
    """As a column of a query on `sweeps`: false if a command is changing the sweep, or else it is kept."""
    return func.pg_try_advisory_xact_lock_shared(_key("sweep", sweep_name))


def available(db: Connection, which: ColumnElement[bool]) -> list[int]:
    """The ids of those sweeps that no command is changing, in order. Each is now kept."""
    return sorted(id for id, is_kept in db.execute(select(sweeps.c.id, try_sweep()).where(which)) if is_kept)


def take_turn(
    db: Connection, purpose: Literal["dispatch", "end shards", "start judging", "meter"], id: int = 0
) -> None:
    db.execute(select(func.pg_advisory_xact_lock(_key(purpose, str(id)))))


def limit_idling(db: Connection, sweep_id: int) -> None:
    """For a command's last steps, which lock the sweep's own row or those of its running shards.

    Workers write to those rows in transactions that serve other sweeps too. So if the sweep is at work, and
    the command is suspended from here on, the server rolls the command back.
    """
    at_work = (shards.c.state == "running") | (
        (shards.c.state == "ready") & shards.c.waiting_for.is_not(None)
    )
    if db.scalar(select(exists().where(shards.c.sweep_id == sweep_id, at_work))):
        db.execute(text(f"SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_IDLE}'"))


def _key(kind: str, name: str | ColumnElement[str]) -> ColumnElement[int]:
    return func.hashtextextended(f"memsweep {kind} " + name, 0)
