"""Its entry in the catalog, with the figures by which it is published."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from models.results import Outcome, Score
from orchestrator.analysis.summary import summarise
from orchestrator.benchmarks.memora.loader import CATEGORIES, Memora
from orchestrator.benchmarks.memora.source import DIGESTS
from orchestrator.benchmarks.published_metrics import Figure, Published, figure
from orchestrator.benchmarks.source import Benchmark
from worker.scoring.checks import Check


def _figures(outcomes: Sequence[Outcome], _: Collection[str] | None) -> dict[str, Figure]:
    checks: dict[str, list[Outcome]] = {"presence": [], "absence": []}
    for outcome in outcomes:
        grades = {each.item: each.score for each in outcome.verdicts} if outcome.score else {}
        for item, text in enumerate(outcome.question.rubric):
            score = None if (grade := grades.get(item)) is None else Score(grade, grade == 1)
            checks[Check.of(text).kind].append(replace(outcome, score=score))
    fama = replace(figure(outcomes), pass_rate=summarise(outcomes).mean_score, pass_rate_ci=None)
    return {"fama": fama} | {kind: figure(each) for kind, each in checks.items()}


_NOTE = "FAMA is the questions' mean score. The other two are the shares of checks that came out as expected."
MEMORA = Benchmark(
    tuple(DIGESTS),
    Memora,
    protocols=("memora",),
    categories=CATEGORIES,
    published=Published("Memora's figures", _figures, {"fama": "FAMA"}, _NOTE),
)
