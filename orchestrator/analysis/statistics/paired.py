"""The difference between two arms on the same questions, and whether it is significant."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, stdev
from typing import Literal, TypeVar

from orchestrator.analysis.statistics.intervals import Interval, critical_t

K = TypeVar("K")
ALPHA = 0.05
POWER = 0.8
Verdict = Literal["better", "worse", "unresolved"]
_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Pair:
    """One question. With repeats, each side is its mean over them, so repeats never count as questions."""

    cluster: Hashable
    base: float
    candidate: float


@dataclass(frozen=True, slots=True)
class Difference:
    pairs: int
    clusters: int
    base: float
    candidate: float
    delta: float
    delta_ci: Interval | None
    gains: int
    regressions: int
    p_mcnemar: float
    p_clustered: float | None
    p_adjusted: float | None  # The larger of the two, after Holm's correction where there is a family.
    detectable: float | None  # The smallest true difference that these runs would show, with 80% power.
    questions_needed: int | None  # To show a difference of the size seen.
    lower_is_better: bool = False

    @property
    def improvement(self) -> float:
        return -self.delta if self.lower_is_better else self.delta

    @property
    def verdict(self) -> Verdict:
        agreed = self.improvement * (self.gains - self.regressions) > 0
        if self.p_adjusted is None or self.p_adjusted >= ALPHA or not agreed:
            return "unresolved"
        return "better" if self.improvement > 0 else "worse"


def difference(
    pairs: Sequence[Pair], flip: float = 0.5, bound: float = 1, lower_is_better: bool = False
) -> Difference:
    """A question is a gain or a regression once it moves by `flip`. No difference can pass `bound`."""
    from scipy.special import stdtr, stdtrit

    moves = [pair.candidate - pair.base for pair in pairs]
    count, delta = len(moves), _zero_if_tiny(fmean(moves))
    moved = [
        -move if lower_is_better else move for move in moves if abs(move) > max(flip - _ROUNDING, _ROUNDING)
    ]
    gains, regressions = sum(move > 0 for move in moved), sum(move < 0 for move in moved)
    exact = mcnemar(gains, regressions)
    residuals: dict[Hashable, float] = defaultdict(float)
    for pair, move in zip(pairs, moves, strict=True):
        residuals[pair.cluster] += move - delta
    groups = len(residuals)
    interval = clustered = detectable = needed = None
    if groups > 1:
        critical = critical_t(groups - 1)
        independent = _zero_if_tiny(stdev(moves) / math.sqrt(count))
        cr1 = _zero_if_tiny(math.sqrt(groups / (groups - 1) * sum(r * r for r in residuals.values())) / count)
        error = cr1 or independent  # CR1 is 0 when all conversations moved alike, which proves no certainty.
        if error:
            clustered, margin = float(2 * stdtr(groups - 1, -abs(delta) / error)), critical * error
            widest = max(error, independent)  # Both tests must pass, and the exact one ignores clusters.
            detectable = min(bound, (critical + float(stdtrit(groups - 1, POWER))) * widest)
            if delta:
                z = NormalDist().inv_cdf(1 - ALPHA / 2) + NormalDist().inv_cdf(POWER)
                needed = max(count + 1, math.ceil(count * (z * widest / delta) ** 2))
        else:  # Every question moved alike. At most this share of others would not have.
            clustered = mcnemar(groups, 0) if delta else 1.0
            margin = (1 - ALPHA ** (1 / count)) * (abs(delta) + (bound if math.isfinite(bound) else 0))
        interval = (max(-bound, delta - margin), min(bound, delta + margin))
    return Difference(
        pairs=count,
        clusters=groups,
        base=fmean(pair.base for pair in pairs),
        candidate=fmean(pair.candidate for pair in pairs),
        delta=delta,
        delta_ci=interval,
        gains=gains,
        regressions=regressions,
        p_mcnemar=exact,
        p_clustered=clustered,
        p_adjusted=None if clustered is None else max(exact, clustered),
        detectable=detectable,
        questions_needed=needed,
        lower_is_better=lower_is_better,
    )


def mcnemar(gains: int, regressions: int) -> float:
    """Exact and two-sided: scipy.stats.binomtest's value, without its slow import."""
    from scipy.special import bdtr

    if gains == regressions:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(gains, regressions), gains + regressions, 0.5)))


def as_family(members: Mapping[K, Difference], size: int = 0) -> dict[K, Difference]:
    """Corrects each of the two tests by Holm's method, across the members.

    A `size` above their number adds tests that were not made, each with p = 1, which errs on the safe side.
    """
    others = [1.0] * (size - len(members))
    exact = holm([*(each.p_mcnemar for each in members.values()), *others])
    clustered = holm([*(1.0 if e.p_clustered is None else e.p_clustered for e in members.values()), *others])
    return {
        name: each if each.p_clustered is None else replace(each, p_adjusted=max(first, second))
        for (name, each), first, second in zip(members.items(), exact, clustered, strict=False)
    }


def holm(values: Sequence[float]) -> list[float]:
    adjusted, largest = list(values), 0.0
    for rank, index in enumerate(sorted(range(len(values)), key=values.__getitem__)):
        adjusted[index] = largest = max(largest, min(1.0, (len(values) - rank) * values[index]))
    return adjusted


def _zero_if_tiny(value: float) -> float:
    return 0.0 if abs(value) < _ROUNDING else value
