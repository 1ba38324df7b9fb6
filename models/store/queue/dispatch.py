"""Which ready shards get a message now.

A queue is sent only as many as its live workers have free slots. So Redis holds no backlog: no stage
can fill the threads of another, and each free slot goes to the sweep that has the fewest.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from models.db.tables import conversations, outputs, runs, shards, sweeps, workers
from models.store.queue import locks
from models.store.queue import shards as transitions
from models.store.rows import among

# `local` is for any stage whose model is local, and `tasks` for any that runs a task's code.
QUEUES = ("ingest", "answer", "judge", "local", "tasks")
_LOST_AFTER = timedelta(seconds=4)
_IS_ACTIVE = "state IN ('ready', 'running')"  # As the index has it.
_IS_UNSENT = "state = 'ready' AND sent_to IS NULL AND coalesce(not_before, now()) <= now()"
# These two step through the index, so their time does not grow with the number of ready shards.
_PENDING = text(f"""
    WITH RECURSIVE active AS (
        (SELECT queue, sweep_id FROM shards WHERE {_IS_ACTIVE} ORDER BY queue, sweep_id LIMIT 1)
        UNION ALL
        SELECT following.* FROM active, LATERAL (
            SELECT queue, sweep_id FROM shards
            WHERE {_IS_ACTIVE} AND (queue, sweep_id) > (active.queue, active.sweep_id)
            ORDER BY queue, sweep_id LIMIT 1
        ) AS following
    )
    SELECT queue, sweep_id, shared FROM active JOIN sweeps ON sweeps.id = sweep_id, LATERAL (
        SELECT FROM shards WHERE (queue, sweep_id) = (active.queue, active.sweep_id) AND {_IS_UNSENT}
        ORDER BY id LIMIT 1
    ) AS unsent
    WHERE paused IS NULL
""")
_FIRST_UNSENT = text(f"""
    SELECT id, sweep_id, row_number() OVER (PARTITION BY sweep_id ORDER BY id) AS turn
    FROM unnest(CAST(:sweep_ids AS bigint[])) AS wanted(sweep_id), LATERAL (
        SELECT id FROM shards WHERE (queue, sweep_id) = (:queue, wanted.sweep_id) AND {_IS_UNSENT}
        ORDER BY id LIMIT :count
    ) AS unsent
""")


@dataclass(frozen=True, slots=True)
class Pool:
    """The workers on one queue. Those that `run` starts also serve submitted sweeps, but run none's code."""

    queue: str
    sweep_id: int | None = None

    @property
    def address(self) -> str:
        return self.queue if self.sweep_id is None else f"{self.queue}.{self.sweep_id}"


@dataclass(frozen=True, slots=True)
class ShardMessage:
    shard_id: int
    address: str
    stage: str
    title: str


def title(run: str, conversation: str, stage: str) -> str:
    return f"{run} · conversation {conversation} · {stage}"


def announce(db: Connection, name: str, pools: Sequence[Pool], slots: int, duration: timedelta) -> None:
    alive = func.now() + duration
    rows = [
        {"name": name, "queue": pool.queue, "sweep_id": pool.sweep_id, "slots": slots, "alive_until": alive}
        for pool in pools
    ]
    new = insert(workers).values(rows)
    db.execute(new.on_conflict_do_update(workers.primary_key, set_={"alive_until": alive}))


def retire(db: Connection, name: str) -> None:
    db.execute(delete(workers).where((workers.c.name == name) | (workers.c.alive_until < func.now())))


def capacity(db: Connection) -> dict[Pool, int]:
    live = select(workers.c.queue, workers.c.sweep_id, func.sum(workers.c.slots))
    live = live.where(workers.c.alive_until > func.now()).group_by(workers.c.queue, workers.c.sweep_id)
    return {Pool(queue, sweep_id): slots for queue, sweep_id, slots in db.execute(live)}


def mark_sent(db: Connection) -> list[ShardMessage]:
    """Marks shards as sent. The caller publishes them after the commit."""
    locks.take_turn(db, "dispatch")
    if not (pending := _pending(db)):
        return []
    issued = []
    for pool, slots in capacity(db).items():
        if (sweep_ids := _served(pool, pending)) and (ids := _next(db, pool, sweep_ids, slots)):
            sent = update(shards).where(among(shards.c.id, ids))
            db.execute(sent.values(sent_to=pool.address, sent_at=func.now()))
            issued += _describe(db, ids, pool)
    return issued


def overdue(db: Connection) -> set[str]:
    """The addresses with a message that should have been taken by now."""
    return set(db.scalars(select(shards.c.sent_to).where(_overdue()).distinct()))


def mark_unsent(db: Connection, empty: Collection[str]) -> None:
    """Lets overdue shards be sent again, where their queue is empty or has lost its workers."""
    locks.take_turn(db, "dispatch")
    served = [pool.address for pool in capacity(db)]
    lost = shards.c.sent_to.in_(empty) | shards.c.sent_to.not_in(served)
    ids = select(shards.c.id).where(_overdue(), lost).with_for_update(skip_locked=True, key_share=True)
    db.execute(update(shards).where(shards.c.id.in_(ids)).values(sent_to=None, sent_at=None))


def surplus(db: Connection, pool: Pool) -> tuple[int, int] | None:
    """A sweep that holds slots of a full pool which another sweep is owed, and how many."""
    shares = _slots_taken(db, pool)
    if not shares or sum(shares.values()) < capacity(db).get(pool, 0):
        return None
    largest = max(shares, key=lambda sweep_id: shares[sweep_id])
    unsent = _first_unsent(db, pool, _served(pool, _pending(db)), shares[largest])
    wanted = Counter(row.sweep_id for row in unsent)
    owed = [min(count, (shares[largest] - shares.get(id, 0)) // 2) for id, count in wanted.items()]
    return (largest, max(owed)) if any(owed) else None


def _overdue() -> ColumnElement[bool]:
    is_sent = (shards.c.state == "ready") & shards.c.sent_to.is_not(None)
    return is_sent & (shards.c.sent_at < func.now() - _LOST_AFTER)


def _pending(db: Connection) -> list[Row[Any]]:
    """Each queue and sweep with a shard to send, less the sweeps that a command is changing."""
    rows = db.execute(_PENDING).all()
    free = locks.available(db, among(sweeps.c.id, {row.sweep_id for row in rows})) if rows else []
    return [row for row in rows if row.sweep_id in free]


def _served(pool: Pool, pending: Sequence[Row[Any]]) -> list[int]:
    return [
        row.sweep_id
        for row in pending
        if row.queue == pool.queue
        and (pool.sweep_id in (None, row.sweep_id) or (row.shared and row.queue != "tasks"))
    ]


def _first_unsent(db: Connection, pool: Pool, sweep_ids: list[int], count: int) -> Sequence[Row[Any]]:
    return db.execute(_FIRST_UNSENT, {"queue": pool.queue, "sweep_ids": sweep_ids, "count": count}).all()


def _slots_taken(db: Connection, pool: Pool) -> dict[int, int]:
    taken = select(shards.c.sweep_id, func.count()).where(transitions.ACTIVE).filter_by(sent_to=pool.address)
    return {sweep_id: count for sweep_id, count in db.execute(taken.group_by(shards.c.sweep_id))}


def _next(db: Connection, pool: Pool, sweep_ids: list[int], slots: int) -> list[int]:
    shares = _slots_taken(db, pool)
    if (free := slots - sum(shares.values())) <= 0:
        return []
    rows = _first_unsent(db, pool, sweep_ids, free)
    fairest_first = sorted(rows, key=lambda row: (row.turn + shares.get(row.sweep_id, 0), row.id))
    return [row.id for row in fairest_first[:free]]


def _describe(db: Connection, ids: Sequence[int], pool: Pool) -> list[ShardMessage]:
    name = func.concat_ws("/", sweeps.c.name, runs.c.arm, runs.c.tier, runs.c.repeat)
    # Scalar subqueries are lookups by key, where a join might scan the whole sweep.
    run = select(name).join_from(runs, sweeps).where(runs.c.id == shards.c.run_id)
    key = select(conversations.c.key).join_from(outputs, conversations).where(outputs.c.id == shards.c.id)
    rows = db.execute(
        select(shards.c.id, run.scalar_subquery(), key.scalar_subquery(), shards.c.stage)
        .where(among(shards.c.id, ids))
        .order_by(shards.c.total.desc(), shards.c.id)  # Of those sent together, the longest starts first.
    )
    return [ShardMessage(id, pool.address, names[-1], title(*names)) for id, *names in rows]
