"""Reading back what became of messages: their writes, the listing after ingest, and the texts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, select

from models.db import tables
from models.db.tables import memories, parts
from models.results import Ingest, RunResults
from models.settings import IngestSettings
from models.store.content import conversations, scopes
from models.store.rows import among
from models.trail import Presence, Trace, Trail


@dataclass(frozen=True, slots=True)
class Wanted:
    """What to read of one conversation. A whole scope's text would be too large."""

    messages: set[int] = field(default_factory=set)
    followed: set[int] = field(default_factory=set)  # Messages whose memories are wanted.
    refs: set[str] = field(default_factory=set)  # Other memories.


def read(db: Connection, results: RunResults, wanted: Mapping[str, Wanted]) -> dict[str, Trail]:
    """By conversation. A run that was read from a file has none."""
    query = select(parts, tables.conversations.c.key).join(tables.conversations)
    ingests = {ingest.conversation: ingest for ingest in results.ingests}
    searched: dict[str, set[str]] = defaultdict(set)
    for outcome in results.outcomes:
        if outcome.retrieval:
            searched[outcome.conversation].update(hit.ref for hit in outcome.retrieval.hits)
    found = {}
    query = query.where(parts.c.run_id == results.run.id, among(tables.conversations.c.key, wanted))
    for part in db.execute(query).all():
        asked = wanted[part.key]
        trail = Trail(
            part.conversation_id, conversations.messages_at(db, part.conversation_id, asked.messages)
        )
        if part.ingest_id is not None and (asked.followed or asked.refs):
            trail = _with_scope(db, trail, part.ingest_id, asked, searched[part.key])
            unsent = _unsent(db, part.conversation_id, results.run.settings.ingest, ingests[part.key], asked)
            trail = replace(trail, unsent=dict(unsent))
        found[part.key] = trail
    return found


def _with_scope(db: Connection, trail: Trail, ingest_id: int, wanted: Wanted, searched: set[str]) -> Trail:
    scope = scopes.row_in_use(db, ingest_id)
    if scope is None or scope.state != "complete":
        return trail
    query = select(*memories.c["ref", "id", "sources", "stored"]).where(memories.c.scope == scope.name)
    rows = db.execute(query.order_by(*memories.c["chunk", "index", "ref"])).all()
    # A backend may rewrite a memory under its id, and list it without the sources that its write had.
    sources: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        if row.sources is not None:
            sources[row.id].update(row.sources)
    seen = {row.id for row in rows if row.ref in searched}
    present = seen | {row.id for row in rows if row.stored}
    traces: dict[int, list[Trace]] = defaultdict(list)
    for row in rows:
        if row.id in present and not (row.stored or row.ref in searched):
            continue  # An earlier wording.
        presence: Presence = "lost"
        if row.id in present:
            presence = "held" if scope.listing_complete or row.id in seen else "acknowledged"
        for position in wanted.followed.intersection(sources.get(row.id, ())):
            traces[position].append(Trace(row.ref, presence))
    refs = wanted.refs | {trace.ref for each in traces.values() for trace in each}
    return replace(
        trail,
        traces={position: tuple(each) for position, each in traces.items()},
        memories=scopes.by_ref(db, scope.name, refs),
        listed=bool(scope.listing_complete),
        untraced=not present <= sources.keys(),
    )


def _unsent(
    db: Connection, conversation_id: int, settings: IngestSettings, ingest: Ingest, wanted: Wanted
) -> Iterator[tuple[int, str]]:
    factless = {
        each.chunk for each in ingest.extractions if each.facts == () and settings.strategy == "facts"
    }
    if not (factless or settings.filters):
        return
    spans = conversations.filtered(db, conversation_id, settings.filters, settings.unit).spans
    chunks = {position: chunk for chunk, span in enumerate(spans) for position in span}
    for position in wanted.followed:
        if position not in chunks:
            yield position, "a filter dropped it"
        elif chunks[position] in factless:
            yield position, "the extractor found no fact in it"
