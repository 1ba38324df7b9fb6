"""The page of a comparison, with each run's scores, or of a ranking."""

from pathlib import Path

from sqlalchemy import Connection

from orchestrator.analysis.comparison import Comparison
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.features.compare import view
from orchestrator.features.compare.run import Ranked
from orchestrator.features.diagnosis import run as diagnosing
from orchestrator.features.diagnosis import view as diagnosis_view
from orchestrator.features.diagnosis.figures import Diagnosis
from orchestrator.features.diagnosis.page import causes
from orchestrator.features.show import listing
from orchestrator.features.show.page import Page
from orchestrator.rendering.document import Block, Heading
from orchestrator.sections import scores


def save(db: Connection, found: Comparison | Ranked, path: Path) -> None:
    """A file cannot link to the diagnosis, so it holds it."""
    diagnosis = None
    if isinstance(found, Comparison) and found.metric is PASS_RATE and diagnosing.has_record(found.candidate):
        diagnosis = diagnosing.of_comparison(db, found)
    page(found, diagnosis).save(db, path)


def page(found: Comparison | Ranked, diagnosis: Diagnosis | None = None) -> Page:
    if isinstance(found, Ranked):
        return Page(list(view.ranked(found)), listing.of_sides(found.sides))
    runs, blocks = view.runs(found), list[Block](view.document(found))
    if found.matched:
        blocks += [Heading("Scores", "each run on all of its own questions"), *scores.of_runs(runs)]
    blocks += scores.failures(runs.values())
    blocks += diagnosis_view.section(diagnosis) if diagnosis else ()
    return Page(blocks, listing.of_comparison(found, causes([diagnosis] if diagnosis else ())))
