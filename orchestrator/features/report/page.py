"""The page of a report, with its arms ranked."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection

from models.results import RunResults
from orchestrator.analysis import ranking
from orchestrator.analysis.comparison import Side, default_metric, other_data, other_judge, sides_of
from orchestrator.features.diagnosis import run as diagnosing
from orchestrator.features.diagnosis import view as diagnosis_view
from orchestrator.features.diagnosis.figures import Diagnosis
from orchestrator.features.diagnosis.page import causes
from orchestrator.features.report import view
from orchestrator.features.show import listing
from orchestrator.features.show.page import Page
from orchestrator.rendering.document import Block, Blocks, Heading
from orchestrator.sections import differences, prices, rankings


def save(db: Connection, results: Sequence[RunResults], path: Path) -> None:
    """A file cannot link to the diagnoses, so it holds them."""
    sides = [side for side in sides_of(results) if not side.run.settings.retrieval_only]
    page(results, [diagnosing.of_side(db, s) for s in sides if diagnosing.has_record(s)]).save(db, path)


def page(results: Sequence[RunResults], diagnoses: Sequence[Diagnosis] = ()) -> Page:
    sides, blocks = sides_of(results), list[Block]()
    if len(results) == 1:
        blocks += view.one_run(results[0])
    else:
        blocks += view.side_by_side(results, _overview(sides))
        blocks += prices.section(sides, [side.name for side in sides])
        blocks += differences.settings_of(sides)
        blocks += view.settings(results[0].run.settings, f"of {sides[0].name}")
    for diagnosis in diagnoses:
        blocks += diagnosis_view.section(diagnosis, diagnosis.name if len(sides) > 1 else "")
    return Page(blocks, listing.of_sides(sides, causes(diagnoses)))


def _overview(sides: Sequence[Side]) -> Blocks:
    for tier in ranking.by_tier(sides):
        found = ranking.rank(tier, default_metric(tier))
        first, *others = [place.side for place in found.places] or tier[:1]
        if others and not any(other_judge(first, side) or other_data(first, side) for side in others):
            yield Heading("Ranking", f'tier "{found.tier}"')
            yield from rankings.section(found)
