"""The record of what was written to a backend: scopes, the state of their writes, and their memories."""

import secrets
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, exists, func, or_, select, text, update

from models.db.columns import AnyText
from models.db.tables import memories, parts, retrievals, scopes
from models.filters import STORED, Tally, week_of
from models.memory import Listing, Memory
from models.settings import BackendSettings
from models.store.content import metered
from models.store.queue.shards import FENCE, Lease, LeaseLost
from models.store.rows import Values, among, as_json, insert_new, values_of

PREFIX = "memsweep-"
# All that stands between one write and the next, so it is one statement.
_CONFIRM = text(f"""
    WITH owner AS ({FENCE}),
    recorded AS (
        INSERT INTO memories
        SELECT made.* FROM owner, json_populate_recordset(NULL::memories, CAST(:rows AS json)) AS made
        ON CONFLICT DO NOTHING
    ),
    confirmed AS (
        UPDATE scopes SET written = :chunks, intended = :intended, write_ms = write_ms + :latency_ms
        FROM owner WHERE name = :scope AND written < :chunks
    )
    SELECT EXISTS (SELECT FROM owner)
""")
# One lookup per reference, whatever the planner makes of a scope that has no statistics yet.
_BY_REF = text("""
    SELECT found.* FROM unnest(CAST(:refs AS text[])) AS wanted(ref),
    LATERAL (SELECT * FROM memories WHERE (scope, ref) = (:scope, wanted.ref) LIMIT 1) AS found
""").columns(text=AnyText, id=AnyText)


@dataclass(frozen=True, slots=True)
class Scope:
    name: str
    state: str
    written: int
    intended: int
    listed: int | None = None
    released: bool = False
    listing_complete: bool | None = None
    chunks_without_memories: int | None = None  # Chunks of which a `native` backend made no memory.


def fresh_name() -> str:
    """Never used before, opaque, and of one length, so that no name is the prefix of another."""
    return f"{PREFIX}{secrets.token_hex(12)}"


def row_in_use(db: Connection, output_id: int | None) -> Row[Any] | None:
    """An ingest has at most one scope that is not abandoned."""
    query = select(scopes).where(scopes.c.output_id == output_id, scopes.c.state != "abandoned")
    return db.execute(query).first()


def rows_in_use(db: Connection, output_ids: Collection[int]) -> dict[int, Row[Any]]:
    columns = [column for column in scopes.c if column.name != "backend"]
    query = select(*columns).where(among(scopes.c.output_id, output_ids), scopes.c.state != "abandoned")
    return {row.output_id: row for row in db.execute(query)}


def in_use(db: Connection, output_id: int) -> Scope | None:
    row = row_in_use(db, output_id)
    return None if row is None else Scope(*(getattr(row, name) for name in Scope.__slots__))


def open_one(db: Connection, output_id: int, round: int, backend: BackendSettings) -> Scope:
    """The scope in use, or else a fresh one."""
    if scope := in_use(db, output_id):
        return scope
    if backend.meter and db.scalar(select(exists().where(scopes.c.output_id == output_id))):
        metered.discard(db, output_id)
    name, frozen = fresh_name(), {"backend": backend.model_dump(mode="json"), "metered": bool(backend.meter)}
    db.execute(scopes.insert().values(name=name, output_id=output_id, round=round, **frozen))
    return Scope(name, "open", 0, 0)


def count_abandoned(db: Connection, output_id: int, round: int) -> int:
    mine = (scopes.c.output_id == output_id) & (scopes.c.round == round) & (scopes.c.state == "abandoned")
    return db.execute(select(func.count()).where(mine)).scalar_one()


def intend(db: Connection, scope: str, chunks: int) -> None:
    """Records, before a write is sent, how many chunks the scope will hold after it."""
    _set(db, scope, intended=chunks)


def withdraw(db: Connection, scope: str) -> None:
    """The intended write is known to have had no effect."""
    _set(db, scope, intended=scopes.c.written)


def confirm(
    db: Connection,
    lease: Lease,
    scope: str,
    chunks: int,
    written: Sequence[Memory],
    latency_ms: float,
    intent: int | None = None,
) -> None:
    """Records a write, and with `intent` the next one's too. The statement checks the fence itself."""
    rows = as_json(memories, _rows(scope, written, stored=True))
    values = values_of(lease, scope=scope, rows=rows, chunks=chunks, latency_ms=latency_ms)
    if not db.scalar(_CONFIRM, values | {"intended": intent or chunks}):
        raise LeaseLost


def complete(
    db: Connection,
    scope: str,
    listing: Listing | None,
    census: Sequence[Tally],
    *,
    exact: bool,
    chunks_without_memories: int | None = None,
    tokens: int | None = None,
) -> None:
    """Opens the scope to answers. `exact` says that the confirmed writes are all that it holds."""
    if listing is not None:
        record(db, scope, listing.memories, stored=True)
        if listing.complete:
            gone = refs(db, scope) - {memory.ref for memory in listing.memories}
            unlisted = update(memories).where(memories.c.scope == scope, among(memories.c.ref, gone))
            db.execute(unlisted.values(stored=False))
    whole, listed = (listing.complete, len(listing.memories)) if listing else (exact, None)
    times = select(func.min(memories.c.time)).where(memories.c.scope == scope, memories.c.stored)
    weeks = Counter(map(week_of, db.scalars(times.group_by(memories.c.id))))
    tallies = [*census, *(Tally(week, STORED, count) for week, count in weeks.items())]
    counts = {
        "listed": listed,
        "tokens": tokens,
        "chunks_without_memories": chunks_without_memories,
        "census": list(map(astuple, tallies)),
    }
    _set(db, scope, state="complete", listing_complete=whole, **counts)


def abandon(db: Connection, scope: str) -> None:
    _set(db, scope, state="abandoned")


def give_up(db: Connection, scope: str) -> bool:
    """Abandons a scope, so that a rerun fills a new one, unless stored searches depend on its record."""
    # First the lock, so that the next statement sees the searches of a `hold` that it waited for.
    db.execute(select(scopes.c.name).where(scopes.c.name == scope).with_for_update(key_share=True))
    searched = exists().where(
        parts.c.ingest_id == scopes.c.output_id, retrievals.c.output_id == parts.c.answer_id
    )
    unused = update(scopes).where(scopes.c.name == scope, ~searched)
    return bool(db.execute(unused.values(state="abandoned")).rowcount)


def hold(db: Connection, scope: str) -> bool:
    """Keeps a scope from being given up until this transaction ends. False if it has been already."""
    state = db.scalar(select(scopes.c.state).where(scopes.c.name == scope).with_for_update(read=True))
    return bool(state != "abandoned")


def release(db: Connection, scope: str) -> None:
    """Closes the scope to searches, before anything is deleted from it."""
    _set(db, scope, released=True)


def cleaned(db: Connection, scope: str) -> None:
    _set(db, scope, cleaned=True)


def note(db: Connection, scope: str, notes: Collection[str], warnings: Collection[str]) -> None:
    query = select(scopes.c.notes, scopes.c.warnings).where(scopes.c.name == scope)
    earlier = db.execute(query.with_for_update(key_share=True)).one()
    notes, warnings = {*(earlier.notes or ()), *notes}, {*(earlier.warnings or ()), *warnings}
    _set(db, scope, notes=sorted(notes), warnings=sorted(warnings))


def record(db: Connection, scope: str, found: Sequence[Memory], *, stored: bool) -> None:
    insert_new(db, memories, _rows(scope, found, stored=stored))


def by_ref(db: Connection, scope: str, refs: Collection[str]) -> dict[str, Memory]:
    rows = db.execute(_BY_REF, {"scope": scope, "refs": list(refs)})
    return {row.ref: _memory(row, row.text) for row in rows}


def origins(db: Connection, scope: str) -> dict[str, Memory]:
    """By backend id, where each written memory came from, without its text."""
    columns = [column for column in memories.c if column.name != "text"]
    traced: ColumnElement[bool] = (memories.c.scope == scope) & memories.c.chunk.is_not(None)
    found: dict[str, Memory] = {}
    for row in db.execute(select(*columns).where(traced).order_by(memories.c.chunk, memories.c.ref)):
        # A backend that updates a memory returns its id again, and the memory then comes from both chunks.
        earlier = found[row.id].sources if row.id in found else None
        found[row.id] = _memory(row, "", earlier or ())
    return found


def stored(db: Connection, scope: str) -> list[Memory]:
    """In the order of writing: what the writes' replies named and, once ingest is done, what it listed."""
    query = select(memories).where(memories.c.scope == scope, memories.c.stored)
    return [
        _memory(row, row.text) for row in db.execute(query.order_by(*memories.c["chunk", "index", "ref"]))
    ]


def texts_with(db: Connection, scope: str, words: Collection[str]) -> dict[str, tuple[str, bool]]:
    """By reference, each recorded memory that has one of the words, and whether the scope holds it."""
    has_one = or_(*(memories.c.text.icontains(word, autoescape=True) for word in words))
    query = select(*memories.c["ref", "text", "stored"]).where(memories.c.scope == scope, has_one)
    return {ref: (said, is_held) for ref, said, is_held in db.execute(query)}


def elsewhere(db: Connection, scope: str, refs: Collection[str]) -> dict[str, bool]:
    """Those that other scopes of the same backend hold, and whether each is traced to a write there."""
    own = scopes.alias("own")
    same = (
        scopes.c.backend[key].as_string().is_not_distinct_from(own.c.backend[key].as_string())
        for key in ("name", "url")
    )
    query = (
        select(memories.c.ref, func.bool_or(memories.c.chunk.is_not(None)))
        .join(scopes)
        .join(own, and_(own.c.name == scope, scopes.c.name != scope, *same))
        .where(among(memories.c.ref, refs), memories.c.stored)
    )
    return {ref: traced for ref, traced in db.execute(query.group_by(memories.c.ref))} if refs else {}


def refs(db: Connection, scope: str) -> set[str]:
    return set(db.scalars(select(memories.c.ref).where(memories.c.scope == scope)))


def _rows(scope: str, found: Sequence[Memory], *, stored: bool) -> list[Values]:
    return [values_of(memory, scope=scope, ref=memory.ref, stored=stored) for memory in found]


def _memory(row: Row[Any], text: str, earlier: tuple[int, ...] = ()) -> Memory:
    sources = None if row.sources is None else tuple(sorted({*earlier, *row.sources}))
    return Memory(row.id, text, row.kind, row.time, row.chunk, row._mapping["index"], sources)


def _set(db: Connection, scope: str, **values: Any) -> None:
    db.execute(update(scopes).where(scopes.c.name == scope).values(values))
