"""The figures of one question by which two arms can be compared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from models.results import Outcome, RunResults
from orchestrator.analysis.retrieval import match
from orchestrator.analysis.statistics.paired import Difference, Pair, difference

Values = Sequence[float | None]  # One for each of a run's outcomes. None is not measured.


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    title: str
    values: Callable[[RunResults], Values]
    flip: float = 0  # The least change that makes a question a gain or a regression.
    is_share: bool = True  # Its values are from 0 to 1, and differences are given in points.
    needs_evidence: bool = False
    lower_is_better: bool = False

    def difference(self, pairs: Sequence[Pair]) -> Difference:
        return difference(pairs, self.flip, 1 if self.is_share else math.inf, self.lower_is_better)


def _passes(results: RunResults) -> Values:
    return [float(each.score.passed) if each.score else None for each in results.outcomes]


def _scores(results: RunResults) -> Values:
    return [each.score.value if each.score else None for each in results.outcomes]


def _recalls(name: str, results: RunResults) -> Values:
    values: list[float | None] = []
    for outcome in results.outcomes:
        if found := match(outcome):
            values.append(found.recall() if name == RECALL.name else found.injected_recall)
        elif outcome.question.evidence and outcome.retrieval and outcome.retrieval.hits_known:
            # A hit's source is unknown. The searches that can be traced are no fair sample of the rest.
            return [None] * len(results.outcomes)
        else:
            values.append(_told(name, outcome) if results.run.kind == "imported" else None)
    return values


def _told(name: str, outcome: Outcome) -> float | None:
    """Importing a table checks this label, and writes it as Python writes a number."""
    try:
        return float(outcome.question.labels[name])
    except (KeyError, ValueError):
        return None


PASS_RATE = Metric("pass_rate", "pass rate", _passes, flip=0.5)
MEAN_SCORE = Metric("mean_score", "mean score", _scores)
RECALL = Metric("recall", "recall", partial(_recalls, "recall"), needs_evidence=True)
INJECTED_RECALL = Metric(
    "injected_recall", "injected recall", partial(_recalls, "injected_recall"), needs_evidence=True
)
ALWAYS_TESTED = (PASS_RATE, MEAN_SCORE, RECALL)
METRICS = {metric.name: metric for metric in (*ALWAYS_TESTED, INJECTED_RECALL)}
