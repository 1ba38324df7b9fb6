"""Model calls: who may ask for a reply, what each attempt reserved and cost, and the replies.

Each function takes a batch, and gives the same result if its transaction is repeated.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Connection, func, select, text

from models.db.columns import unescape
from models.db.tables import attempts, replies
from models.results import Usage
from models.revisions import MARK
from models.store.queue import sweeps
from models.store.rows import USAGE, as_json, insert_new, usage_of, values_of

Admission = Literal["go", "wait", "stop"]
# The key of a backend's own call. No lease covers it, and a pause lets it pass, so that a write can end.
METERED = "metered"
_ALIVE = "EXISTS (SELECT FROM shards WHERE id = {0}.shard_id AND token = {0}.token AND state = 'running')"
_NAME = f"(SELECT split_part(name, '{MARK}', 1) FROM sweeps AS named WHERE named.id = {{}})"


@dataclass(frozen=True, slots=True)
class Claim:
    sweep_id: int
    key: str
    shard_id: int
    token: int
    portable: bool = False  # Any sweep's reply will do.


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class Attempt:
    id: UUID
    claim: Claim
    stage: str
    model: str
    sent: dict[str, Any]
    reserved_usd: float


@dataclass(frozen=True, slots=True)
class Ending:
    attempt: Attempt
    outcome: str
    usage: Usage
    error: str | None = None
    reply: Reply | None = None
    pauses: bool = False  # The sweep, with the error as the reason.


@dataclass(frozen=True, slots=True)
class Spending:
    calls: int  # Those that the provider served, or may have.
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unknown_cost: int  # Calls that `cost_usd` leaves out.
    priced_replies: int
    reserved_usd: float = 0  # The most that those can cost. The budget counts it too.
    unserved: int = 0  # Requests that were refused, or never arrived.

    @property
    def known_cost_usd(self) -> float | None:
        """None where calls were made, and none of them has a price."""
        return None if self.unknown_cost and not self.priced_replies else self.cost_usd


_CLAIM = text(f"""
    INSERT INTO replies (sweep_id, key, shard_id, token, text, {", ".join(USAGE)})
    SELECT DISTINCT ON (asked.sweep_id, asked.key)
        asked.sweep_id, asked.key, asked.shard_id, asked.token, reused.text, coalesce(reused.calls, 0),
        reused.input_tokens, reused.output_tokens, reused.cost_usd, reused.latency_ms,
        reused.served, reused.changes
    FROM json_to_recordset(CAST(:rows AS json))
        AS asked(sweep_id bigint, key text, shard_id bigint, token int, portable bool)
    JOIN sweeps ON sweeps.id = asked.sweep_id
    LEFT JOIN LATERAL (
        SELECT * FROM replies AS other
        WHERE key = asked.key AND text IS NOT NULL AND (
            asked.portable OR {_NAME.format("other.sweep_id")}
                IN ({_NAME.format("asked.sweep_id")}, {_NAME.format("sweeps.reuse_id")})
        ) LIMIT 1
    ) AS reused ON true
    -- A call that another revision has in flight is waited for.
    WHERE reused.text IS NOT NULL OR NOT EXISTS (
        SELECT FROM replies AS other
        WHERE key = asked.key AND sweep_id <> asked.sweep_id AND text IS NULL AND {_ALIVE.format("other")}
            AND {_NAME.format("other.sweep_id")} = {_NAME.format("asked.sweep_id")}
    )
    ORDER BY asked.sweep_id, asked.key
    ON CONFLICT (sweep_id, key) DO UPDATE SET shard_id = excluded.shard_id, token = excluded.token
        WHERE replies.text IS NULL AND NOT {_ALIVE.format("replies")}
    RETURNING *
""")
_FIND = text("""
    SELECT found.* FROM json_populate_recordset(NULL::replies, CAST(:rows AS json)) AS asked,
    LATERAL (SELECT * FROM replies WHERE sweep_id = asked.sweep_id AND key = asked.key LIMIT 1) AS found
""")
_RELEASE = text("""
    UPDATE replies SET shard_id = NULL, token = NULL
    FROM json_populate_recordset(NULL::replies, CAST(:rows AS json)) AS own
    WHERE (replies.sweep_id, replies.key, replies.shard_id, replies.token)
        = (own.sweep_id, own.key, own.shard_id, own.token)
""")
_BUDGET_LOCK = text("SELECT budget_usd, charged_usd, paused FROM sweeps WHERE id = :id FOR NO KEY UPDATE")
_IN_FLIGHT = text(f"""
    SELECT coalesce(sum(reserved_usd), 0) FROM attempts
    WHERE sweep_id = :id AND outcome IS NULL
        AND ({_ALIVE.format("attempts")} OR key = '{METERED}' AND created_at > now() - interval '5 minutes')
""")
_OWNERS = text("SELECT id, token FROM shards WHERE id = ANY(:ids) AND state = 'running' AND NOT cancelling")
_CHARGE = text("UPDATE sweeps SET charged_usd = charged_usd + :amount WHERE id = :id")
_FINISH = text(f"""
    UPDATE attempts SET outcome = new.outcome, error = new.error,
        {", ".join(f"{name} = new.{name}" for name in USAGE)}
    FROM json_populate_recordset(NULL::attempts, CAST(:rows AS json)) AS new
    WHERE attempts.id = ANY(:ids) AND attempts.id = new.id AND attempts.outcome IS NULL
    RETURNING attempts.sweep_id, coalesce(new.cost_usd - attempts.reserved_usd, 0) AS correction
""")
_COMMIT = text(f"""
    INSERT INTO replies (sweep_id, key, text, {", ".join(USAGE)})
    SELECT DISTINCT ON (sweep_id, key) sweep_id, key, text, {", ".join(USAGE)}
    FROM json_populate_recordset(NULL::replies, CAST(:rows AS json)) ORDER BY sweep_id, key
    ON CONFLICT (sweep_id, key) DO UPDATE
        SET text = excluded.text, {", ".join(f"{name} = excluded.{name}" for name in USAGE)}
        WHERE replies.text IS NULL
    RETURNING *
""")


def claim(db: Connection, claims: Sequence[Claim]) -> list[Reply | bool]:
    """For each: the committed reply, or whether this shard is now the one to ask for it."""
    rows = _upsert(db, _CLAIM, [values_of(claim) for claim in claims])
    found = [(claim, rows.get((claim.sweep_id, claim.key))) for claim in claims]
    return [
        row is not None and (_reply(row) or (row.shard_id, row.token) == (claim.shard_id, claim.token))
        for claim, row in found
    ]


def release(db: Connection, claims: Sequence[Claim]) -> list[None]:
    db.execute(_RELEASE, {"rows": as_json(replies, [values_of(claim) for claim in claims])})
    return [None] * len(claims)


def admit(db: Connection, batch: Sequence[Attempt]) -> list[Admission]:
    """Enters the attempts that the budget allows. It pauses a sweep that has spent its budget."""
    entered = db.scalars(text("SELECT id FROM attempts WHERE id = ANY(:ids)"), {"ids": [a.id for a in batch]})
    admissions: dict[UUID, Admission] = dict.fromkeys(entered, "go")
    for sweep_id in sorted({attempt.claim.sweep_id for attempt in batch}):
        mine = [a for a in batch if a.claim.sweep_id == sweep_id and a.id not in admissions]
        admissions |= _admit(db, sweep_id, mine)
    return [admissions[attempt.id] for attempt in batch]


def _admit(db: Connection, sweep_id: int, batch: Sequence[Attempt]) -> dict[UUID, Admission]:
    budget = db.execute(_BUDGET_LOCK, {"id": sweep_id}).one()
    admissions: dict[UUID, Admission] = dict.fromkeys((attempt.id for attempt in batch), "stop")
    # A worker that has lost its shard may send nothing: the new owner may have paid for the call already.
    ids = [a.claim.shard_id for a in batch if budget.paused is None and a.claim.key != METERED]
    owners = {tuple(row) for row in db.execute(_OWNERS, {"ids": ids})} if ids else set()
    batch = [a for a in batch if a.claim.key == METERED or (a.claim.shard_id, a.claim.token) in owners]
    room = float("inf") if budget.budget_usd is None else max(0, budget.budget_usd - budget.charged_usd)
    admitted, reserved = [], 0.0
    for attempt in batch:
        admissions[attempt.id] = "go" if reserved + attempt.reserved_usd <= room else "wait"
        if admissions[attempt.id] == "go":
            admitted.append(attempt)
            reserved += attempt.reserved_usd
    # Calls in flight give back most of what they reserved, so only with none left is the budget spent.
    if batch and not admitted and not db.scalar(_IN_FLIGHT, {"id": sweep_id}):
        sweeps.pause(db, sweep_id, _budget_spent(db, sweep_id, budget.budget_usd))
        return dict.fromkeys(admissions, "stop")
    rows = [values_of(a) | values_of(a.claim) for a in admitted]
    insert_new(db, attempts, [{name: row[name] for name in row if name in attempts.c} for row in rows])
    if reserved:
        db.execute(_CHARGE, {"id": sweep_id, "amount": reserved})
    return admissions


def _budget_spent(db: Connection, sweep_id: int, budget_usd: float) -> str:
    totals = spending(db, sweep_id)
    used = f"${totals.cost_usd:.4f} is spent"
    if totals.reserved_usd:
        used += f", and ${totals.reserved_usd:.4f} is reserved for calls whose cost is unknown"
    return f"the budget of ${budget_usd:g} cannot cover another call ({used}); raise budget_usd"


def spending(db: Connection, sweep_id: int) -> Spending:
    """The ledger's totals. A call that is in flight, or was at a crash, is of unknown cost."""
    is_unknown, is_served = (
        attempts.c.cost_usd.is_(None),
        attempts.c.outcome.is_(None) | (attempts.c.calls > 0),
    )
    totals: Sequence[Any] = db.execute(
        select(
            func.count().filter(is_served),
            *(
                func.coalesce(func.sum(attempts.c[name]), 0)
                for name in ("input_tokens", "output_tokens", "cost_usd")
            ),
            func.count().filter(is_unknown),
            func.count().filter(~is_unknown, attempts.c.calls > 0),
            func.coalesce(func.sum(attempts.c.reserved_usd).filter(is_unknown), 0),
            func.count().filter(~is_served),
        ).where(attempts.c.sweep_id == sweep_id)
    ).one()
    return Spending(*totals)


def finish(db: Connection, batch: Sequence[Ending]) -> list[Reply | None]:
    """Ends attempts and commits valid replies, a stale worker's too. The first reply to a call wins."""
    valid = [
        values_of(done.reply, sweep_id=done.attempt.claim.sweep_id, key=done.attempt.claim.key)
        for done in batch
        if done.reply
    ]
    committed = _upsert(db, _COMMIT, valid)
    rows = [{"id": s.attempt.id, "outcome": s.outcome, "error": s.error, **values_of(s.usage)} for s in batch]
    corrections: dict[int, float] = defaultdict(float)
    for row in db.execute(_FINISH, {"rows": as_json(attempts, rows), "ids": [s.attempt.id for s in batch]}):
        corrections[row.sweep_id] += row.correction
    reasons = {s.attempt.claim.sweep_id: s.error for s in batch if s.pauses and s.error}
    for sweep_id in sorted({*corrections, *reasons}):
        if amount := corrections[sweep_id]:
            db.execute(_CHARGE, {"id": sweep_id, "amount": amount})
        if sweep_id in reasons:
            sweeps.pause(db, sweep_id, reasons[sweep_id])
    return [s.reply and _reply(committed[s.attempt.claim.sweep_id, s.attempt.claim.key]) for s in batch]


def _upsert(db: Connection, statement: Any, asked: list[dict[str, Any]]) -> dict[tuple[int, str], Any]:
    """The row of each asked key, whether or not the statement changed it."""
    found: dict[tuple[int, str], Any] = {}
    for query in (statement, _FIND):
        if missing := [row for row in asked if (row["sweep_id"], row["key"]) not in found]:
            rows = db.execute(query, {"rows": as_json(replies, missing)})
            found |= {(row.sweep_id, row.key): row for row in rows}
    return found


def _reply(row: Any) -> Reply | None:
    return None if row.text is None else Reply(unescape(row.text), usage_of(row))
