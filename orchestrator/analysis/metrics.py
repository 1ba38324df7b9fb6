"""The figures of one question by which two arms can be compared."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from models.results import Outcome, RunResults, Usage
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


def _of_tasks(read: Callable[[Outcome, Usage], float | None], results: RunResults) -> Values:
    return [
        read(each, each.answer.usage) if each.score and each.attempts and each.answer else None
        for each in results.outcomes
    ]


def _seconds_to_pass(outcome: Outcome, usage: Usage) -> float | None:
    if not outcome.attempts[-1].passed or usage.latency_ms is None:
        return None
    return usage.latency_ms / 1000 + sum(each.test_seconds for each in outcome.attempts)


def _tokens(_: Outcome, usage: Usage) -> float | None:
    return (
        None
        if usage.input_tokens is None or usage.output_tokens is None
        else usage.input_tokens + usage.output_tokens
    )


PASS_RATE = Metric("pass_rate", "pass rate", _passes, flip=0.5)
MEAN_SCORE = Metric("mean_score", "mean score", _scores)
RECALL = Metric("recall", "recall", partial(_recalls, "recall"), needs_evidence=True)
INJECTED_RECALL = Metric(
    "injected_recall", "injected recall", partial(_recalls, "injected_recall"), needs_evidence=True
)
ALWAYS_TESTED = (PASS_RATE, MEAN_SCORE, RECALL)
FIRST_PASS = Metric(
    "first_pass_rate",
    "first-pass rate",
    partial(_of_tasks, lambda o, _: bool(o.attempts[0].passed)),
    flip=0.5,
)
_EFFORTS: dict[tuple[str, str], Callable[[Outcome, Usage], float | None]] = {
    ("mean_repairs", "repairs"): lambda outcome, _: len(outcome.attempts) - 1,
    ("seconds_to_pass", "seconds to pass"): _seconds_to_pass,
    ("tokens", "tokens"): _tokens,
    ("cost_usd", "dollars"): lambda _, usage: usage.cost_usd,
}
EFFORTS = tuple(
    Metric(*names, partial(_of_tasks, read), is_share=False, lower_is_better=True)
    for names, read in _EFFORTS.items()
)
OF_TASKS = {metric.name: metric for metric in (FIRST_PASS, *EFFORTS)}
METRICS = {metric.name: metric for metric in (*ALWAYS_TESTED, INJECTED_RECALL)}
