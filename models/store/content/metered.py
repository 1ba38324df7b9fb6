"""A backend's or an agent's own model calls: who pays for each, and what they came to."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from sqlalchemy import Connection, case, exists, func, select, text
from sqlalchemy.dialects.postgresql import insert

from models.db.tables import attempts, metered_calls, parts, replies, runs, shards, sweeps
from models.results import NOT_FORWARDED, Metered, Usage
from models.settings import Meter, RunSettings, Stage
from models.store.content import turns
from models.store.queue import ledger
from models.store.queue.ledger import Admission, Attempt, Ending
from models.store.queue.sweeps import find, runs_of
from models.store.rows import among, as_json, insert_new, usage_of, values_of

_COUNTS = Metered.__slots__[2:]
_UNFINISHED = shards.c.state.in_(("waiting", "ready", "running"))
_FINISH = text(f"""
    UPDATE metered_calls SET {", ".join(f"{name} = new.{name}" for name in _COUNTS)}
    FROM json_populate_recordset(NULL::metered_calls, CAST(:rows AS json)) AS new
    WHERE (metered_calls.output_id, metered_calls.id) = (new.output_id, new.id)
""")


@dataclass(frozen=True, slots=True)
class Payer:
    """The shard that a call is charged to."""

    sweep_id: int
    shard_id: int
    stage: Stage
    has_budget: bool
    owner: str  # Who calls.
    meter: Meter | None
    attempt: str = ""  # Names the attempt at a task, if the caller is an agent.


@dataclass(frozen=True, slots=True)
class Finished:
    ending: Ending
    failed: bool
    delayed: bool
    kept: tuple[str, str] | None = None  # The key and the text of an agent's reply.


@dataclass(frozen=True, slots=True)
class AgentCall:
    name: str
    outcome: str | None
    error: str | None
    usage: Usage


def of_shard(db: Connection, id: int | None, attempt: str = "") -> Payer | None:
    columns = (*shards.c["sweep_id", "id", "stage"], sweeps.c.budget_usd, runs.c.settings)
    query = select(*columns).select_from(shards.join(runs).join(sweeps, sweeps.c.id == shards.c.sweep_id))
    if (row := db.execute(query.where(shards.c.id == id)).first()) is None:
        return None
    settings = RunSettings.model_validate(row.settings)
    backend, agent = settings.ingest.backend, settings.answer.agent
    owner, meter = (
        ("the agent", agent.meter)
        if attempt and agent
        else (f"backend {backend.url or backend.name}", backend.meter)
    )
    return Payer(row.sweep_id, row.id, row.stage, row.budget_usd is not None, owner, meter, attempt)


def of_attempt(db: Connection, sweep_id: int, shard_id: int, attempt: str) -> list[AgentCall]:
    """In order, from every try at it."""
    query = select(attempts).filter_by(sweep_id=sweep_id, shard_id=shard_id, key=ledger.METERED)
    # CASE, since Postgres may fail to take apart what another call has sent.
    name = case((attempts.c.key == ledger.METERED, attempts.c.sent["attempt"].as_string()))
    rows = db.execute(
        query.where(name.startswith(f"{attempt}_", autoescape=True)).order_by(attempts.c.created_at)
    )
    return [AgentCall(row.sent["attempt"], row.outcome, row.error, usage_of(row)) for row in rows]


def kept_reply(db: Connection, sweep_id: int, key: str) -> str | None:
    found: str | None = db.scalar(select(replies.c.text).filter_by(sweep_id=sweep_id, key=key))
    return found


def at_port(db: Connection, port: int, sweep_name: str) -> Payer | None:
    """Between turns, the last shard pays, and before the first, the named sweep. A finished sweep never."""

    def is_at_work(sweep_id: int) -> bool:
        return bool(db.scalar(select(exists().where(shards.c.sweep_id == sweep_id, _UNFINISHED))))

    def has_port(meter: Meter | None) -> bool:
        return meter is not None and meter.port == port

    payer = of_shard(db, turns.latest(db, port))
    if payer and has_port(payer.meter) and is_at_work(payer.sweep_id):
        return payer
    if (sweep := find(db, sweep_name)) and is_at_work(sweep.id):
        ids = [run.id for run in runs_of(db, sweep) if has_port(run.settings.ingest.backend.meter)]
        return of_shard(db, db.scalar(select(func.min(parts.c.ingest_id)).where(among(parts.c.run_id, ids))))
    return None


def admit(db: Connection, batch: Sequence[Attempt]) -> list[Admission]:
    """Until it is finished, a call is of unknown cost."""
    admissions = ledger.admit(db, batch)
    unknown = dict.fromkeys(_COUNTS, 0) | {"calls": 1, "unknown_cost": 1}
    rows = [
        {"output_id": each.claim.shard_id, "id": each.id, "stage": each.stage, "model": each.model} | unknown
        for each, admission in zip(batch, admissions, strict=True)
        if admission == "go" and not each.sent.get("attempt")  # An agent's calls are part of its answer.
    ]
    insert_new(db, metered_calls, rows)
    return admissions


def finish(db: Connection, batch: Sequence[Finished]) -> list[None]:
    ledger.finish(db, [each.ending for each in batch])
    kept = [(each.ending.attempt.claim.sweep_id, *each.kept) for each in batch if each.kept]
    insert_new(db, replies, [{"sweep_id": id, "key": key, "text": said} for id, key, said in kept])
    rows = [
        {name: value or 0 for name, value in values_of(each.ending.usage).items() if name in _COUNTS}
        | {"output_id": each.ending.attempt.claim.shard_id, "id": each.ending.attempt.id}
        | {"unknown_cost": int(each.ending.usage.cost_usd is None)}
        | {"failed": int(each.failed), "delayed": int(each.delayed)}
        for each in batch
    ]
    db.execute(_FINISH, {"rows": as_json(metered_calls, rows)})
    return [None] * len(batch)


def note_unforwarded(db: Connection, payer: Payer) -> None:
    row = {"output_id": payer.shard_id, "id": UUID(int=0), "stage": payer.stage, "model": NOT_FORWARDED}
    new = insert(metered_calls).values(row | dict.fromkeys(_COUNTS, 0) | {"failed": 1})
    counted = case((metered_calls.c.stage == payer.stage, metered_calls.c.failed), else_=0)
    db.execute(
        new.on_conflict_do_update(
            metered_calls.primary_key, set_={"stage": payer.stage, "failed": counted + 1}
        )
    )


def discard(db: Connection, output_id: int) -> None:
    """For a shard that starts its work again."""
    db.execute(metered_calls.update().filter_by(output_id=output_id).values(stage="discarded"))


def by_output(db: Connection, output_ids: Collection[int | None]) -> dict[int | None, list[Metered]]:
    keys = metered_calls.c["output_id", "stage", "model"]
    sums = (func.sum(metered_calls.c[name]).cast(metered_calls.c[name].type) for name in _COUNTS)
    query = select(*keys, *sums).where(among(metered_calls.c.output_id, output_ids))
    found: dict[int | None, list[Metered]] = defaultdict(list)
    for id, *values in db.execute(query.group_by(*keys).order_by(*keys)):
        found[id].append(Metered(*values))
    return found
