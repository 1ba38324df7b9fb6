"""`report --html`: the report, with the arms compared, a diagnosis of each, and every question."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from models.results import RunResults
from models.store.reading.details import memories
from orchestrator.analysis import ranking
from orchestrator.analysis.comparison import (
    Side,
    default_metric,
    other_data,
    other_judge,
    sides_of,
)
from orchestrator.features.diagnosis import run as diagnosing
from orchestrator.features.diagnosis import view as diagnosis_view
from orchestrator.features.diagnosis.figures import Diagnosis
from orchestrator.features.report import view
from orchestrator.features.show import question_list
from orchestrator.rendering import html
from orchestrator.rendering.document import Blocks, Heading
from orchestrator.sections import differences, prices, rankings


def save(db: Connection, results: Sequence[RunResults], path: Path) -> None:
    diagnoses = [diagnosing.of_side(db, side) for side in sides_of(results) if diagnosing.has_record(side)]
    html.save(document(results, partial(memories, db), diagnoses, db), path)


def document(
    results: Sequence[RunResults],
    lookup: question_list.Lookup,
    diagnoses: Sequence[Diagnosis] = (),
    db: Connection | None = None,
) -> Blocks:
    sides = sides_of(results)
    if len(results) == 1:
        yield from view.one_run(results[0], _overview(sides))
        yield from prices.section(sides, [sides[0].name])
    else:
        yield from view.side_by_side(results, _overview(sides))
        yield from prices.section(sides, [side.name for side in sides])
        yield from view.settings(results[0].run.settings, f"of {sides[0].name}")
    for diagnosis in diagnoses:
        yield from diagnosis_view.section(diagnosis)
    yield from question_list.of_sides(sides, lookup, db)


def _overview(sides: Sequence[Side]) -> Blocks:
    for tier in ranking.by_tier(sides):
        found = ranking.rank(tier, default_metric(tier))
        first, *others = [place.side for place in found.places] or tier[:1]
        if others and not any(other_judge(first, side) or other_data(first, side) for side in others):
            yield Heading("Ranking", f'tier "{found.tier}"')
            yield from rankings.section(found)
    yield from differences.settings_of(sides)
