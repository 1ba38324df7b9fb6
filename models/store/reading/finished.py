"""Which pieces of a run's work are done, without their content."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, func, select

from models.db.tables import (
    answers,
    conversations,
    extractions,
    parts,
    questions,
    retrievals,
    scopes,
    shards,
    verdicts,
)
from models.settings import STAGES, Stage


@dataclass(frozen=True, slots=True)
class Finished:
    """Of one conversation. Chunks go by position, and questions by key. Only valid results are in it."""

    digest: str
    asked: frozenset[str]
    extracted: frozenset[int]
    written: int
    is_released: bool  # Its memories are no longer in the backend.
    searched: frozenset[str]
    answered: frozenset[str]
    judged: frozenset[tuple[str, int]]  # With the rubric item.
    ended: frozenset[Stage]  # The stages to which `run` would add nothing, done or failed.


def of_run(db: Connection, run_id: int) -> dict[str, Finished]:
    """By conversation."""
    asked = select(*questions.c["id", "key"]).where(questions.c.conversation_id == parts.c.conversation_id)
    keys: dict[int, str] = {id: key for id, key in db.execute(asked.where(parts.c.run_id == run_id))}
    is_graded = verdicts.c.score.is_not(None)
    query = select(
        *conversations.c["key", "digest"],
        parts.c.question_ids,
        _listed(extractions.c.chunk, "ingest", extractions.c.facts.is_not(None)).label("chunks"),
        _of_scope(scopes.c.written).label("written"),
        _of_scope(scopes.c.released).label("released"),
        _listed(retrievals.c.question_id, "answer").label("searched"),
        _listed(answers.c.question_id, "answer", answers.c.text.is_not(None)).label("answered"),
        _listed(verdicts.c.question_id, "judge", is_graded).label("judged"),
        _listed(verdicts.c.item, "judge", is_graded).label("graded"),
        *(select(shards.c.state).where(shards.c.id == parts.c[f"{s}_id"]).label(s) for s in STAGES),
    )
    return {
        row.key: Finished(
            row.digest,
            frozenset(keys[id] for id in row.question_ids),
            frozenset(row.chunks),
            row.written or 0,
            bool(row.released),
            frozenset(keys[id] for id in row.searched),
            frozenset(keys[id] for id in row.answered),
            frozenset((keys[id], item) for id, item in zip(row.judged, row.graded, strict=True)),
            frozenset(s for s in STAGES if row.ingest == "failed" or getattr(row, s) in ("done", "failed")),
        )
        for row in db.execute(query.join_from(parts, conversations).where(parts.c.run_id == run_id))
    }


def _listed(column: Column[Any], stage: Stage, *conditions: ColumnElement[bool]) -> ColumnElement[Any]:
    rows = select(column).where(column.table.c.output_id == parts.c[f"{stage}_id"], *conditions)
    return func.array(rows.order_by(*column.table.primary_key).scalar_subquery())


def _of_scope(column: Column[Any]) -> ColumnElement[Any]:
    in_use = (scopes.c.output_id == parts.c.ingest_id) & (scopes.c.state != "abandoned")
    return select(column).where(in_use).scalar_subquery()
