"""Turns at a metered server.

A call that reaches the meter does not say which arm caused it. So only one stage of one run uses the
server at a time, with any number of its shards. A turn is spoiled if the meter refused a call during it,
or was away: the server may have gone on without its model, and so what it did cannot be trusted.
"""

import random
from collections.abc import Collection
from datetime import timedelta
from typing import Literal

from sqlalchemy import ColumnElement, Connection, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert

from models.db.tables import meters, scopes, shards, turns
from models.store.queue import locks
from models.store.queue.shards import Lease
from models.store.rows import among

Obstacle = Literal["no meter", "taken", "busy"]
_LATE = timedelta(seconds=1)
_SILENCE = timedelta(seconds=5)  # With no heartbeat for this long, the meter counts as gone.
_HELD = turns.c.open & (shards.c.token == turns.c.token) & (shards.c.lease_until > func.now())
_IS_UP = meters.c.seen_at > func.now() - _SILENCE


def beat(db: Connection, ports: Collection[int], called: Collection[int], closing: bool) -> None:
    """`called` are the ports that have had a call since the last beat."""
    rows = [
        {"port": port, "seen_at": func.now(), "closing": closing}
        | {"called_at": func.now() if port in called else None}
        for port in sorted(ports)
    ]
    new = insert(meters).values(rows)
    called_at = func.coalesce(new.excluded.called_at, meters.c.called_at)
    changed = {"seen_at": func.now(), "closing": closing, "called_at": called_at}
    db.execute(new.on_conflict_do_update(meters.primary_key, set_=changed))


def is_served(db: Connection, port: int) -> bool:
    """Whether a meter is up on this port, even one that is about to stop."""
    return bool(db.scalar(select(exists().where(meters.c.port == port, _IS_UP))))


def retire(db: Connection, ports: Collection[int]) -> None:
    db.execute(meters.delete().where(among(meters.c.port, ports)))


def are_held(db: Connection, ports: Collection[int]) -> bool:
    return bool(_holders(db, among(turns.c.port, ports)))


def spoil(db: Connection, port: int) -> None:
    locks.take_turn(db, "meter", port)
    db.execute(update(turns).where(turns.c.port == port, turns.c.open).values(spoiled=True))


def take(db: Connection, lease: Lease, port: int, idle: timedelta) -> Obstacle | None:
    """Also gives up the scope that the shard was filling in a spoiled turn."""
    locks.take_turn(db, "meter", port)
    is_busy = db.scalar(select(_is_busy(idle)).where(meters.c.port == port, _IS_UP, ~meters.c.closing))
    if is_busy is None:
        return "no meter"
    stage = select(shards.c.run_id, shards.c.stage)
    mine = db.execute(stage.where(shards.c.id == lease.shard_id)).one()
    if holders := _holders(db, turns.c.port == port):
        if {tuple(mine)} != set(holders.values()):
            return "taken"
    elif is_busy:  # The server may still be at work for a worker that has died.
        latest = stage.join(turns).where(turns.c.port == port).order_by(turns.c.taken_at.desc())
        if db.execute(latest.limit(1)).first() not in (None, mine):
            return "busy"
    if _is_spoiled(db, lease):
        filling = update(scopes).where(scopes.c.output_id == lease.shard_id, scopes.c.state == "open")
        db.execute(filling.values(state="abandoned"))
    turn = {"token": lease.token, "port": port, "taken_at": func.now(), "open": True, "spoiled": False}
    new = insert(turns).values(shard_id=lease.shard_id, **turn)
    db.execute(new.on_conflict_do_update(turns.primary_key, set_=turn))
    return None


def leave(db: Connection, lease: Lease, port: int, idle: timedelta) -> Obstacle | Literal["spoiled"] | None:
    """For a shard whose last request ended `idle` ago. The last to leave must wait for an idle server."""
    locks.take_turn(db, "meter", port)
    if not (is_spoiled := _is_spoiled(db, lease)):
        is_late = meters.c.seen_at < func.now() - _LATE  # It may have died before the shard's last request.
        meter = db.execute(select(is_late, _is_busy(idle)).where(meters.c.port == port, _IS_UP)).first()
        if meter is None:
            return "no meter"
        if meter[0] or (meter[1] and list(_holders(db, turns.c.port == port)) == [lease.shard_id]):
            return "busy"
    own = update(turns).where(turns.c.shard_id == lease.shard_id, turns.c.token == lease.token)
    db.execute(own.values(open=False))
    return "spoiled" if is_spoiled else None


def latest(db: Connection, port: int) -> int | None:
    """The id of a shard that has its turn, or else of the one that had the last."""
    if holders := _holders(db, turns.c.port == port):
        return random.choice(list(holders))  # So that each conversation gets about its share.
    query = select(turns.c.shard_id).where(turns.c.port == port).order_by(turns.c.taken_at.desc())
    id: int | None = db.scalar(query.limit(1))
    return id


def _is_busy(idle: timedelta) -> ColumnElement[bool]:
    return func.coalesce(meters.c.called_at > meters.c.seen_at - idle, False)


def _holders(db: Connection, which: ColumnElement[bool]) -> dict[int, tuple[int, str]]:
    query = select(shards.c.id, shards.c.run_id, shards.c.stage).join(turns).where(which, _HELD)
    return {id: (run_id, stage) for id, run_id, stage in db.execute(query)}


def _is_spoiled(db: Connection, lease: Lease) -> bool:
    return bool(db.scalar(select(turns.c.spoiled).where(turns.c.shard_id == lease.shard_id)))
