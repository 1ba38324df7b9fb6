"""Counts of questions and scores, without reading any result."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, case, func, select

from models.db.tables import parts, retrievals, runs, scores
from models.store.rows import among


@dataclass(frozen=True, slots=True)
class Totals:
    scored: int = 0
    passed: int = 0


def questions(db: Connection, sweep_id: int) -> tuple[int, int]:
    """Of all a sweep's runs: those that are done, and all. Without a judge, a search completes one."""
    scored = select(func.count()).where(scores.c.output_id == parts.c.judge_id).scalar_subquery()
    searched = select(func.count()).where(retrievals.c.output_id == parts.c.answer_id).scalar_subquery()
    done = case((parts.c.judge_id.is_(None), searched), else_=scored)
    sums = (func.coalesce(func.sum(each), 0) for each in (done, func.cardinality(parts.c.question_ids)))
    found = db.execute(select(*sums).join_from(runs, parts).where(runs.c.sweep_id == sweep_id)).one()
    return int(found[0]), int(found[1])


def by_run(db: Connection, sweep_ids: Collection[int]) -> dict[int, Totals]:
    """A run with no score is left out."""
    query = select(parts.c.run_id, func.count(), func.count().filter(scores.c.passed))
    query = query.join_from(runs, parts).join(scores, scores.c.output_id == parts.c.judge_id)
    rows = db.execute(query.where(among(runs.c.sweep_id, sweep_ids)).group_by(parts.c.run_id))
    return {id: Totals(scored, passed) for id, scored, passed in rows}
