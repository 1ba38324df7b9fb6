"""What a run took: calls, tokens, money and time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, median_high, quantiles

from models.results import Outcome, RunResults, Usage
from models.settings import Stage
from orchestrator.analysis.backend_cost import BackendCost, backend_cost


@dataclass(frozen=True, slots=True)
class Spread:
    mean: float | None = None
    median: float | None = None
    p95: float | None = None


@dataclass(frozen=True, slots=True)
class InFlight:
    """memsweep's requests at an outside backend during a search, that search included."""

    median: int | None = None
    most: int | None = None


@dataclass(frozen=True, slots=True)
class StageCost:
    calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    latency_ms: Spread  # Of the model, for one chunk, answer or rubric item.


@dataclass(frozen=True, slots=True)
class Costs:
    """`stages` and `total` are of memsweep's own calls."""

    stages: Mapping[Stage, StageCost]
    total: Usage | StageCost
    backend: BackendCost
    retrieval_latency_ms: Spread
    in_flight: InFlight

    @property
    def whole_usd(self) -> float | None:
        """With what is known of the backend's."""
        return None if self.total.cost_usd is None else self.total.cost_usd + (self.backend.cost_usd or 0)


@dataclass(frozen=True, slots=True)
class Share:
    tokens: float | None
    memories: float


@dataclass(frozen=True, slots=True)
class Injection:
    """What the answerer was shown, for one question."""

    tokens: Spread
    memories: Spread
    mix: Mapping[str, Share]  # By kind, over all questions.


def spread(values: Iterable[float]) -> Spread:
    known = [float(value) for value in values]
    if not known:
        return Spread()
    p95 = quantiles(known, n=20, method="inclusive")[-1] if len(known) > 1 else known[0]
    return Spread(fmean(known), median(known), p95)


def in_flight(outcomes: Iterable[Outcome]) -> InFlight:
    counts = [count for each in outcomes if each.retrieval and (count := each.retrieval.in_flight)]
    return InFlight(median_high(counts), max(counts)) if counts else InFlight()


def costs(results: RunResults) -> Costs:
    outcomes = results.outcomes
    usages: dict[Stage, list[Usage]] = {
        "ingest": [extraction.usage for ingest in results.ingests for extraction in ingest.extractions],
        "answer": [outcome.answer.usage for outcome in outcomes if outcome.answer],
        "judge": [verdict.usage for outcome in outcomes for verdict in outcome.verdicts],
    }
    answering = _stage_cost(usages["answer"]).latency_ms  # A question's embedding counts as retrieval.
    for ingest in results.ingests:
        usages["ingest"] += ingest.embeddings
        usages["answer"] += ingest.query_embeddings
    stages = {stage: _stage_cost(each) for stage, each in usages.items()}
    stages["answer"] = replace(stages["answer"], latency_ms=answering)
    every = [usage for each in usages.values() for usage in each]
    total: Usage | StageCost = sum(every, Usage())
    if results.run.kind == "imported":
        judging = {"judge": stages["judge"]} if results.fingerprints else {}  # It was rescored here.
        stages = {stage: judging.get(stage) or _as_told(each) for stage, each in usages.items()}
        total = _as_told(every)
    return Costs(
        stages=stages,
        total=total,
        backend=backend_cost(results),
        retrieval_latency_ms=spread(each.retrieval.latency_ms for each in outcomes if each.retrieval),
        in_flight=in_flight(outcomes),
    )


def injection(outcomes: Sequence[Outcome]) -> Injection:
    retrievals = [outcome.retrieval for outcome in outcomes if outcome.retrieval]
    retrievals = [retrieval for retrieval in retrievals if retrieval.hits_known]
    tokens: Counter[str] = Counter()
    memories: Counter[str] = Counter()
    for retrieval in retrievals:
        for hit in retrieval.injected:
            tokens[hit.kind or "unknown"] += hit.tokens
            memories[hit.kind or "unknown"] += 1
    return Injection(
        tokens=spread(retrieval.injected_tokens or 0 for retrieval in retrievals),
        memories=spread(len(retrieval.injected) for retrieval in retrievals),
        mix={
            kind: Share(tokens[kind] / tokens.total() if tokens.total() else None, count / memories.total())
            for kind, count in sorted(memories.items())
        },
    )


def _as_told(usages: Sequence[Usage]) -> StageCost:
    """An imported file never counts its calls, and a stage that it leaves out was not free."""
    return replace(_stage_cost(usages), calls=None) if usages else StageCost(None, None, None, None, Spread())


def _stage_cost(usages: Sequence[Usage]) -> StageCost:
    total = sum(usages, Usage())
    latency = spread(usage.latency_ms for usage in usages if usage.calls and usage.latency_ms is not None)
    return StageCost(total.calls, total.input_tokens, total.output_tokens, total.cost_usd, latency)
