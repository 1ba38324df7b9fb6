"""A sweep's progress, its failures and its calls in flight."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, exists, func, select
from sqlalchemy.dialects.postgresql import array

from models.db import tables
from models.db.tables import attempts, conversations, outputs, parts, runs, shards
from models.settings import UNITS
from models.store.queue import dispatch, sweeps, waits
from models.store.queue.shards import ACTIVE

STATES = ("waiting", "ready", "running", "done", "failed", "cancelled")


@dataclass(frozen=True, slots=True)
class Progress:
    shards: Counter[str]
    done: int  # Chunks, questions or rubric items.
    total: int


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """Shards that failed, or are postponed, for one cause."""

    stage: str
    cause: str
    failed: bool
    shards: int


@dataclass(frozen=True, slots=True)
class InFlight:
    shards: int
    calls: int
    reserved_usd: float
    writes: int


@dataclass(frozen=True, slots=True)
class Status:
    sweep: sweeps.Sweep
    stages: dict[str, Progress]
    failure_groups: tuple[FailureGroup, ...]
    unserved: tuple[str, ...]  # Queues with ready shards and no worker.
    has_local: bool
    waiting: tuple[waits.Wait, ...] = ()
    live_shards: int = 0  # Running ones whose lease has not run out.

    @property
    def shards(self) -> dict[str, int]:
        return {state: sum(stage.shards[state] for stage in self.stages.values()) for state in STATES}

    @property
    def state(self) -> str:
        counts = self.shards
        if counts["ready"] or counts["running"]:
            return "running" if self.sweep.paused is None else "paused"
        if counts["cancelled"]:
            return "cancelled"
        return "failed" if counts["failed"] or counts["waiting"] else "done"


def of(db: Connection, sweep: sweeps.Sweep) -> Status:
    by = (shards.c.stage, shards.c.queue, shards.c.state, shards.c.cause)
    sums = (
        func.count().label("n"),
        func.sum(shards.c.done).label("done"),
        func.sum(shards.c.total).label("total"),
        func.count().filter(shards.c.lease_until > func.now()).label("live"),
    )
    rows = db.execute(select(*by, *sums).where(shards.c.sweep_id == sweep.id).group_by(*by)).all()
    stages: dict[str, Progress] = {}
    for stage in UNITS:
        if mine := [row for row in rows if row.stage == stage]:
            counts = sum((Counter({row.state: row.n}) for row in mine), Counter[str]())
            stages[stage] = Progress(counts, sum(row.done for row in mine), sum(row.total for row in mine))
    causes: Counter[tuple[str, str, bool]] = Counter()
    for row in rows:
        if row.cause and row.state not in ("done", "cancelled"):
            causes[row.stage, row.cause, row.state == "failed"] += row.n
    served = {
        pool.queue for pool in dispatch.capacity(db) if sweep.shared or pool.sweep_id in (None, sweep.id)
    }
    unserved = {row.queue for row in rows if row.state in ("ready", "running")} - served
    failure_groups = tuple(FailureGroup(*cause, count) for cause, count in causes.most_common())
    has_local, waiting = any(row.queue in ("local", "tasks") for row in rows), waits.of(db, sweep, unserved)
    live = sum(row.live for row in rows)
    return Status(sweep, stages, failure_groups, tuple(sorted(unserved)), has_local, waiting, live)


def held(db: Connection) -> set[tuple[int, str]]:
    """Each shard whose lease has not run out, with its worker."""
    live = (shards.c.state == "running") & (shards.c.lease_until > func.now())
    return {(id, worker) for id, worker in db.execute(select(shards.c.id, shards.c.worker).where(live))}


def is_active(db: Connection, sweep_id: int) -> bool:
    return bool(db.scalar(select(exists().where(shards.c.sweep_id == sweep_id, ACTIVE))))


def stopping(sweep_id: int) -> ColumnElement[bool]:
    """For `in_flight`: the shards of a sweep that is paused or being cancelled."""
    paused = exists().where(tables.sweeps.c.id == sweep_id, tables.sweeps.c.paused.is_not(None))
    return (shards.c.sweep_id == sweep_id) & (shards.c.cancelling | paused)


def on_own_workers(sweep_id: int) -> ColumnElement[bool]:
    """The shards, of any sweep, on the workers that this sweep's `run` started."""
    return shards.c.sent_to.in_([dispatch.Pool(queue, sweep_id).address for queue in dispatch.QUEUES])


def on_leaving_workers() -> ColumnElement[bool]:
    return ~exists().where(tables.workers.c.name == shards.c.worker)


def in_flight(db: Connection, which: ColumnElement[bool]) -> InFlight:
    live = which & (shards.c.state == "running") & (shards.c.lease_until > func.now())
    running, writes = db.execute(
        select(func.count(), func.count().filter(shards.c.writing)).where(live)
    ).one()
    unanswered = select(func.count(), func.coalesce(func.sum(attempts.c.reserved_usd), 0)).where(
        live,
        attempts.c.shard_id == shards.c.id,
        attempts.c.token == shards.c.token,
        attempts.c.outcome.is_(None),
    )
    calls, reserved_usd = db.execute(unanswered).one()
    return InFlight(running, calls, reserved_usd, writes)


def shard_ids(
    db: Connection,
    sweep_id: int,
    states: Sequence[str],
    stage: str | None = None,
    arm: str | None = None,
    conversation: str | None = None,
) -> list[int]:
    state = case((shards.c.cancelling, "cancelled"), else_=shards.c.state)
    query = select(shards.c.id).where(shards.c.sweep_id == sweep_id, state.in_(states))
    if stage:
        query = query.where(shards.c.stage == stage)
    if arm:
        used = select(func.unnest(array([parts.c[f"{kind}_id"] for kind in UNITS]))).join(runs)
        query = query.where(shards.c.id.in_(used.where(runs.c.sweep_id == sweep_id, runs.c.arm == arm)))
    if conversation:
        query = query.join_from(shards, outputs).join_from(outputs, conversations)
        query = query.where(conversations.c.key == conversation)
    return list(db.scalars(query))
