"""The rows that shards produce: committing them under a lease, and finding those already there."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Row, Table, select

from models.db import tables
from models.results import Answer, Extraction, Retrieval, Retrieved, Run, Score, Verdict
from models.store.content import scopes
from models.store.queue import shards
from models.store.queue.shards import Lease
from models.store.queue.sweeps import runs_where
from models.store.rows import among, insert_new, usage_of, values_of

Result = Extraction | Retrieval | Answer | Verdict | Score
_TABLES: dict[type, Table] = {
    Extraction: tables.extractions,
    Retrieval: tables.retrievals,
    Answer: tables.answers,
    Verdict: tables.verdicts,
    Score: tables.scores,
}


@dataclass(frozen=True, slots=True)
class Assignment:
    """What a claimed shard is to do."""

    lease: Lease
    sweep_id: int
    stage: str
    queue: str
    round: int
    done: int
    total: int
    run: Run
    conversation_id: int
    conversation: str
    question_ids: tuple[int, ...]
    ingest_id: int
    answer_id: int
    outage_minutes: float


@dataclass(frozen=True, slots=True)
class Entry:
    lease: Lease
    result: Result
    question_id: int | None = None


def assignment(db: Connection, lease: Lease) -> Assignment:
    shard, part, conversation = tables.shards.c, tables.parts.c, tables.conversations.c
    its_conversation = select(tables.outputs.c.conversation_id).filter_by(id=lease.shard_id).scalar_subquery()
    row = db.execute(
        select(
            *shard["sweep_id", "stage", "queue", "round", "done", "total"],
            conversation.key.label("conversation"),
        )
        .add_columns(*part["run_id", "conversation_id", "question_ids", "ingest_id", "answer_id"])
        .add_columns(tables.sweeps.c.outage_minutes)
        .where(tables.sweeps.c.id == shard.sweep_id)
        .where(shard.id == lease.shard_id, part.run_id == shard.run_id)
        .where(conversation.id == its_conversation, part.conversation_id == conversation.id)
    ).one()
    values: dict[str, Any] = row._asdict() | {"question_ids": tuple(row.question_ids)}
    (run,) = runs_where(db, tables.runs.c.id == values.pop("run_id"))
    return Assignment(lease=lease, run=run, **values)


def commit(db: Connection, entries: Sequence[Entry]) -> list[bool]:
    """Stores each result whose lease is still held, and says which those were."""
    held = shards.held(db, {entry.lease for entry in entries})
    rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    for entry in entries:
        if entry.lease in held:
            row = row_of(entry.lease.shard_id, entry.question_id, entry.result)
            rows[_TABLES[type(entry.result)]].append(row)
    for table, values in rows.items():
        insert_new(db, table, values)
    return [entry.lease in held for entry in entries]


def commit_searches(db: Connection, output_id: int, scope: str, found: Mapping[int, Retrieval]) -> bool:
    """False, with nothing stored, if another arm has given the scope up: its memories are no longer read."""
    if is_in_use := scopes.hold(db, scope):
        insert_new(db, tables.retrievals, [row_of(output_id, id, each) for id, each in found.items()])
    return is_in_use


def row_of(output_id: int, question_id: int | None, result: Result) -> dict[str, Any]:
    values = values_of(result, output_id=output_id)
    if isinstance(result, Retrieval):
        hits = list(map(attrgetter(*Retrieved.__slots__), result.hits))
        values["hits"] = hits if values.pop("hits_known") else None
    return values if question_id is None else values | {"question_id": question_id}


def extractions(db: Connection, output_id: int) -> dict[int, Extraction]:
    return {each.chunk: each for each in extractions_by_output(db, output_id)[output_id]}


def extractions_by_output(db: Connection, *output_ids: int) -> dict[int, list[Extraction]]:
    found: dict[int, list[Extraction]] = defaultdict(list)
    for row in _rows(db, tables.extractions, *output_ids):
        facts = None if row.facts is None else tuple(row.facts)
        found[row.output_id].append(Extraction(row.chunk, facts, row.fallback, usage_of(row)))
    return found


def retrievals(db: Connection, *output_ids: int) -> dict[int, Retrieval]:
    # Hits are most of a run's size, and a conversation's searches find the same memories again and again.
    shared = cache(lambda value: value)

    def hits(row: Row[Any]) -> tuple[Retrieved, ...]:
        return tuple(
            Retrieved(
                shared(ref),
                score,
                shared(cut),
                shared(kind),
                tokens,
                None if sources is None else shared(tuple(sources)),
            )
            for ref, score, cut, kind, tokens, sources in row.hits or ()
        )

    return {
        row.question_id: Retrieval(hits(row), row.latency_ms, row.hits is not None, row.in_flight, row.times)
        for row in _rows(db, tables.retrievals, *output_ids)
    }


def answers(db: Connection, *output_ids: int) -> dict[int, Answer]:
    rows = _rows(db, tables.answers, *output_ids)
    return {row.question_id: Answer(row.text, row.error, usage_of(row)) for row in rows}


def verdicts(db: Connection, *output_ids: int) -> dict[int, dict[int, Verdict]]:
    """By question, then by item."""
    found: dict[int, dict[int, Verdict]] = defaultdict(dict)
    for row in _rows(db, tables.verdicts, *output_ids):
        found[row.question_id][row.item] = Verdict(
            row.item,
            row.score,
            row.reason,
            row.error,
            usage_of(row),
            row.fingerprint,
            row.probability,
            row.findings,
        )
    return found


def scores(db: Connection, *output_ids: int) -> dict[int, Score]:
    return {row.question_id: Score(row.value, row.passed) for row in _rows(db, tables.scores, *output_ids)}


def _rows(db: Connection, table: Table, *output_ids: int) -> Iterable[Row[Any]]:
    query = select(table).where(among(table.c.output_id, output_ids))
    return db.execute(query.order_by(*table.primary_key))
