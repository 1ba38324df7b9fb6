"""Each run's counts of scores, without reading its results."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from models.db.tables import parts, runs, scores
from models.store.rows import among


@dataclass(frozen=True, slots=True)
class Totals:
    scored: int = 0
    passed: int = 0


def by_run(db: Connection, sweep_ids: Collection[int]) -> dict[int, Totals]:
    """A run with no score is left out."""
    query = select(parts.c.run_id, func.count(), func.count().filter(scores.c.passed))
    query = query.join_from(runs, parts).join(scores, scores.c.output_id == parts.c.judge_id)
    rows = db.execute(query.where(among(runs.c.sweep_id, sweep_ids)).group_by(parts.c.run_id))
    return {id: Totals(scored, passed) for id, scored, passed in rows}
