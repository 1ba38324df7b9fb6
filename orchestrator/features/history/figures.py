"""What a revision scored, and how it differs from the one before."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from models.settings import RunSettings, differences, digest, is_after_search
from orchestrator.analysis.comparison import Side
from orchestrator.analysis.metrics import MEAN_SCORE, PASS_RATE, RECALL, Metric
from orchestrator.analysis.price import price


@dataclass(frozen=True, slots=True)
class Result:
    """Of one arm on one tier. With repeats, the rates and the cost are their means."""

    arm: str
    tier: str
    version: str | None
    questions: int
    scored: int
    pass_rate: float | None
    mean_score: float | None
    recall: float | None
    cost_usd: float | None  # Of ingest and answers, as if no call were shared or reused.
    whole_cost_usd: float | None
    cost_includes_backend: bool


@dataclass(frozen=True, slots=True)
class Change:
    setting: str
    before: Any
    after: Any
    arms: tuple[str, ...] = ()  # Empty where it is the sweep's.


@dataclass(frozen=True, slots=True)
class Setup:
    """What a revision ran."""

    arms: Mapping[str, RunSettings]
    data: Mapping[str, set[str]]  # By tier, a digest of each arm's conversations and questions.
    repeats: int


def result(side: Side) -> Result:
    def mean(metric: Metric) -> float | None:
        return fmean(values) if (values := side.means(metric).values()) else None

    run, asked = side.run, side.outcomes()
    paid = price(side.runs, asked)
    rates = mean(PASS_RATE), mean(MEAN_SCORE), mean(RECALL)
    counts = len(asked), len(side.means(PASS_RATE))
    version = run.settings.ingest.backend.version
    return Result(
        run.arm, run.tier, version, *counts, *rates, paid.total_usd, paid.whole_usd, paid.includes_backend
    )


def setup(sides: Sequence[Side]) -> Setup:
    data: dict[str, set[str]] = {side.run.tier: set() for side in sides}
    for side in (each for each in sides if not each.control):
        data[side.run.tier].add(digest(side.runs[0].digests, sorted(side.outcomes())))
    repeats = max((len(side.runs) for side in sides), default=1)
    return Setup({side.run.arm: side.run.settings for side in sides}, data, repeats)


def changes(before: Setup, after: Setup) -> Iterator[Change]:
    kept = [arm for arm in after.arms if arm in before.arms]
    found: dict[str, tuple[tuple[str, Any, Any], list[str]]] = {}
    for arm in kept:
        old, new = before.arms[arm], after.arms[arm]
        for name, values in differences(old, new).items():
            if not (is_after_search(name) and (old.retrieval_only or new.retrieval_only)):
                found.setdefault(digest(name, values), ((name, *values), []))[1].append(arm)
    for change, arms in found.values():
        yield Change(*change, tuple(arms) if len(arms) < len(after.arms) else ())
    for name, (one, two) in {"arms": (before.arms, after.arms), "tiers": (before.data, after.data)}.items():
        if one.keys() != two.keys():
            yield Change(name, list(one), list(two))
    if before.repeats != after.repeats:
        yield Change("repeats", before.repeats, after.repeats)
    for tier, digests in after.data.items():
        if digests and before.data.get(tier) and digests != before.data[tier]:
            yield Change("data", tier, tier)
