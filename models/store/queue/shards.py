"""Every transition of a shard.

    waiting ─▶ ready ⇄ running ─▶ done | failed        any unfinished state ─▶ cancelled
    failed | cancelled ─▶ waiting (rerun)

Times are the database's. A sweep's shards end in turns, so that two that finish at once cannot each miss
the other. `locks` says how commands and workers keep out of each other's way.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Interval, case, delete, exists, func, select, text, update

from models.db.columns import escape
from models.db.tables import answers, extractions, parts, scopes, shards, sweeps, task_attempts, verdicts
from models.store.queue import locks, readiness
from models.store.rows import among, prefer_indexes, values_of

ACTIVE = shards.c.state.in_(("ready", "running"))
MAX_CRASHES = 5
_LONGEST_POSTPONEMENT = timedelta(seconds=30)
_RUNNING = text(
    "SELECT id, token FROM shards WHERE id = ANY(:ids) AND state = 'running' ORDER BY id FOR SHARE"
)
# The fence as a subquery, for a write that is one statement. It gives a row if the lease is held.
FENCE = "SELECT FROM shards WHERE (id, token, state) = (:shard_id, :token, 'running') FOR SHARE"
_NOT_WAITING: dict[str, Any] = {"waiting_for": None, "waiting_since": None}
_UNOWNED = _NOT_WAITING | dict.fromkeys(("worker", "lease_until", "sent_to", "sent_at"))
_UNOWNED |= {"writing": False, "cancelling": False}
_EXPIRED = (shards.c.state == "running") & (shards.c.lease_until < func.now())
_RELEASED = case((shards.c.cancelling, "cancelled"), else_="ready")
_RENEW = text("""
    WITH mine AS (
        SELECT beat.*, beat.done > shards.done AS progressed
        FROM json_to_recordset(CAST(:beats AS json)) AS beat(
            id bigint, token int, done int, writing bool, waiting_for text, waited float, retried_for text
        )
        JOIN shards USING (id, token)
        WHERE state = 'running' ORDER BY id FOR NO KEY UPDATE OF shards
    )
    UPDATE shards SET
        lease_until = clock_timestamp() + :duration,
        crashes = CASE WHEN progressed THEN 0 ELSE crashes END,
        stalled_since = CASE WHEN NOT progressed THEN stalled_since END,
        cause = coalesce(retried_for, CASE WHEN NOT progressed THEN cause END),
        done = greatest(shards.done, mine.done),
        writing = mine.writing,
        waiting_for = mine.waiting_for,
        waiting_since = CASE WHEN mine.waiting_for IS NOT NULL THEN coalesce(
            CASE WHEN NOT progressed THEN waiting_since END, now() - make_interval(secs => waited)
        ) END
    FROM mine, sweeps WHERE shards.id = mine.id AND sweeps.id = shards.sweep_id
    RETURNING shards.id, shards.token, cancelling OR sweeps.paused IS NOT NULL AS must_stop
""")


@dataclass(frozen=True, slots=True)
class Lease:
    shard_id: int
    token: int


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """What a worker reports of a running shard."""

    done: int
    writing: bool = False
    waiting_for: str | None = None
    waited: float = 0  # Seconds since its last progress.
    retried_for: str | None = None  # The error, if it waits because of one.


class LeaseLost(Exception):
    """The shard has another owner now, or none."""


def try_turn(db: Connection, sweep_id: int) -> bool:
    """Takes the turn to end a sweep's shards. False, with no wait, if a command is changing the sweep."""
    if not locks.available(db, sweeps.c.id == sweep_id):
        return False
    locks.take_turn(db, "end shards", sweep_id)
    return True


def claim(db: Connection, shard_id: int, worker: str, duration: timedelta) -> Lease | None:
    """Takes a ready shard. A second delivery of its message gets None, as does one that meets a command."""
    is_open = select(locks.try_sweep()).where(sweeps.c.id == shards.c.sweep_id, sweeps.c.paused.is_(None))
    token = db.scalar(
        update(shards)
        .where(shards.c.id == shard_id, shards.c.state == "ready", due(), is_open.scalar_subquery())
        .values(state="running", token=shards.c.token + 1, worker=worker, lease_until=func.now() + duration)
        .values(fingerprint=None, **_NOT_WAITING)
        .returning(shards.c.token)
    )
    return None if token is None else Lease(shard_id, token)


def due() -> ColumnElement[bool]:
    return func.coalesce(shards.c.not_before, func.now()) <= func.now()


def held(db: Connection, leases: Collection[Lease]) -> set[Lease]:
    """The fence: which leases are held. None of those can be taken away until this transaction ends."""
    rows = db.execute(_RUNNING, {"ids": [lease.shard_id for lease in leases]})
    return {Lease(*row) for row in rows}.intersection(leases)


def renew(db: Connection, beats: Mapping[Lease, Heartbeat], duration: timedelta) -> dict[Lease, bool]:
    """Extends leases and records progress. Returns those still held, with whether the shard must stop."""
    rows = [values_of(beat, id=lease.shard_id, token=lease.token) for lease, beat in beats.items()]
    for row in rows:
        row |= {name: row[name] and escape(row[name]) for name in ("waiting_for", "retried_for")}
    held = db.execute(_RENEW, {"beats": json.dumps(rows), "duration": duration})
    return {Lease(row.id, row.token): row.must_stop for row in held}


def finish(db: Connection, lease: Lease, cause: str | None = None) -> None:
    """Ends a shard, as failed if there is a cause, and readies those that waited for it.

    The caller keeps commands out, by `try_turn` or by a claim in this transaction.
    """
    ending = {"state": "failed"} if cause else {"state": "done", "done": shards.c.total}
    ended = update(shards).where(_owned(lease)).values(**_UNOWNED, **ending, cause=cause)
    if sweep_id := db.scalar(ended.returning(shards.c.sweep_id)):
        locks.take_turn(db, "end shards", sweep_id)
        readiness.after(db, sweep_id, [lease.shard_id])


def hand_back(db: Connection, lease: Lease) -> None:
    db.execute(update(shards).where(_owned(lease)).values(**_UNOWNED, state=_RELEASED))


def postpone(db: Connection, lease: Lease, cause: str) -> str | None:
    """Postpones a shard during an outage. After `outage_minutes` it fails, and the cause is returned."""
    stalled = func.age(func.now(), func.coalesce(shards.c.stalled_since, func.now()), type_=Interval)
    found = db.execute(
        select(stalled, sweeps.c.outage_minutes).join_from(shards, sweeps).where(_owned(lease))
    )
    for lasted, minutes in found.all():
        if lasted >= timedelta(minutes=minutes):
            cause = f"{cause} (still so after {minutes:g} minutes)"
            finish(db, lease, cause)
            return cause
        wait = min(_LONGEST_POSTPONEMENT, timedelta(seconds=1) + lasted / 2)
        waiting = {"not_before": func.now() + wait, "stalled_since": func.now() - lasted, "cause": cause}
        db.execute(update(shards).where(_owned(lease)).values(**_UNOWNED, **waiting, state=_RELEASED))
    return None


def reap(db: Connection) -> None:
    """Frees the shards whose lease ran out. One that keeps killing its worker fails."""
    for sweep_id in sorted(db.scalars(select(shards.c.sweep_id).where(_EXPIRED).distinct())):
        if try_turn(db, sweep_id):
            _reap(db, sweep_id)


def _reap(db: Connection, sweep_id: int) -> None:
    expired = select(shards.c.id).where(shards.c.sweep_id == sweep_id, _EXPIRED)
    last_crash = shards.c.crashes + 1 >= MAX_CRASHES
    freed = db.scalars(
        update(shards)
        .where(shards.c.id.in_(expired.with_for_update(skip_locked=True, key_share=True)))
        .values(
            **_UNOWNED,
            crashes=shards.c.crashes + 1,
            state=case((last_crash, "failed"), else_=_RELEASED),
            cause=case((last_crash, f"its worker died {MAX_CRASHES} times with no progress in between")),
        )
        .returning(shards.c.id)
    ).all()
    if freed:
        readiness.after(db, sweep_id, freed)


def cancel(db: Connection, sweep_id: int) -> int:
    """A shard with a live worker keeps its lease until its calls in flight are stored."""
    _change(db, sweep_id)
    unfinished = (shards.c.sweep_id == sweep_id) & shards.c.state.in_(("waiting", "ready", "running"))
    # In the order in which the fence locks them, so that the two cannot deadlock.
    locked = select(shards.c.id).where(unfinished).order_by(shards.c.id).with_for_update(key_share=True)
    count = len(db.scalars(locked).all())
    ended = unfinished & ~func.coalesce(shards.c.lease_until > func.now(), False)
    db.execute(update(shards).where(ended).values(**_UNOWNED, state="cancelled", cause=None))
    db.execute(update(shards).where(unfinished).values(cancelling=True))
    return count


def rerun(db: Connection, sweep_id: int, ids: Sequence[int]) -> None:
    """Reopens shards and those after them. Only records of failure are dropped; every result stays."""
    _change(db, sweep_id)
    prefer_indexes(db)
    # One that is still storing its calls in flight is only spared its cancellation.
    running = update(shards).where(among(shards.c.id, ids), shards.c.state == "running")
    ids = list(set(ids).difference(db.scalars(running.values(cancelling=False).returning(shards.c.id))))
    after = among(shards.c.id, readiness.dependants(db, ids)) & (shards.c.state != "cancelled")
    # An ingest whose scope was given up is done again for the answers that need it.
    ingests = db.scalars(select(parts.c.ingest_id).where(among(parts.c.answer_id, ids))).all()
    lost = among(shards.c.id, ingests) & (shards.c.state == "done") & ~_in_use(shards.c.id)
    reopened = {*ids, *db.scalars(select(shards.c.id).where(after | lost))}
    db.execute(
        update(shards)
        .where(among(shards.c.id, reopened))
        .values(**_UNOWNED, state="waiting", round=shards.c.round + 1, crashes=0, done=0)
        .values(cause=None, not_before=None, stalled_since=None)
    )
    for table in (answers, verdicts):
        db.execute(delete(table).where(among(table.c.output_id, reopened), table.c.error.is_not(None)))
    db.execute(delete(task_attempts).where(among(task_attempts.c.output_id, reopened)).filter_by(number=0))
    # A fallback stays while a scope in use depends on it.
    fallbacks = among(extractions.c.output_id, reopened) & extractions.c.facts.is_(None)
    db.execute(delete(extractions).where(fallbacks, ~_in_use(extractions.c.output_id)))
    readiness.start(db, sweep_id)


def close_cleanups(db: Connection) -> None:
    """Ends the failed clean-ups whose scopes have been emptied since."""
    left = exists().where(
        parts.c.cleanup_id == shards.c.id, scopes.c.output_id == parts.c.ingest_id, ~scopes.c.cleaned
    )
    failed = (shards.c.stage == "cleanup") & (shards.c.state == "failed")
    free = locks.available(db, sweeps.c.id.in_(select(shards.c.sweep_id).where(failed)))
    emptied = update(shards).where(among(shards.c.sweep_id, free), failed, ~left)
    db.execute(emptied.values(state="done", done=shards.c.total, cause=None))


def _change(db: Connection, sweep_id: int) -> None:
    """For a command that is about to change shards, of which some may be running."""
    if name := db.scalar(select(sweeps.c.name).where(sweeps.c.id == sweep_id)):
        locks.change_sweep(db, name)
        locks.limit_idling(db, sweep_id)


def _in_use(output_id: ColumnElement[int]) -> ColumnElement[bool]:
    return exists().where(scopes.c.output_id == output_id, scopes.c.state != "abandoned")


def _owned(lease: Lease) -> ColumnElement[bool]:
    return (shards.c.id == lease.shard_id) & (shards.c.token == lease.token) & (shards.c.state == "running")
