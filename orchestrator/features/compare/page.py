"""`compare --html`: the comparison, with each run's scores, the causes of regressions, and every question."""

from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from models.store.reading.details import memories
from orchestrator.analysis.comparison import Comparison
from orchestrator.analysis.summary import summarise
from orchestrator.features.compare import view
from orchestrator.features.compare.run import Ranked
from orchestrator.features.diagnosis import run as diagnosing
from orchestrator.features.diagnosis import view as diagnosis_view
from orchestrator.features.diagnosis.figures import Diagnosis
from orchestrator.features.show import question_list
from orchestrator.rendering import html
from orchestrator.rendering.document import Blocks, Heading
from orchestrator.sections import scores


def save(db: Connection, comparison: Comparison | Ranked, path: Path) -> None:
    if isinstance(comparison, Ranked):
        questions = question_list.of_sides(comparison.sides, partial(memories, db), db)
        html.save([*view.ranked(comparison), *questions], path)
        return
    diagnosis = (
        diagnosing.of_comparison(db, comparison) if diagnosing.has_record(comparison.candidate) else None
    )
    html.save(document(comparison, partial(memories, db), diagnosis, db), path)


def document(
    comparison: Comparison,
    lookup: question_list.Lookup,
    diagnosis: Diagnosis | None = None,
    db: Connection | None = None,
) -> Blocks:
    runs = view.runs(comparison)
    yield from view.document(comparison)
    yield Heading("Scores", "each run on all of its own questions")
    yield from scores.rates("run", [(name, summarise(each.outcomes)) for name, each in runs.items()])
    yield from scores.failures(runs.values())
    if diagnosis:
        yield from diagnosis_view.section(diagnosis)
    yield from question_list.of_comparison(comparison, lookup, db)
