"""Several arms on the same questions: which is best, which cannot be told from it, and which are worth it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import comb
from statistics import fmean
from typing import Literal

from orchestrator.analysis.comparison import Side, beside
from orchestrator.analysis.metrics import Metric
from orchestrator.analysis.price import Price, price
from orchestrator.analysis.statistics.paired import Difference, Pair, as_family

CostBasis = Literal["dollars", "injected tokens"]
# Whether an arm does better than those that cost less: measurably, only on its face, or not at all.
Worth = Literal["cheapest", "yes", "unproven", "no"]


@dataclass(frozen=True, slots=True)
class Place:
    side: Side
    value: float
    price: Price
    against_best: Difference | None  # None for the best itself.
    worth_its_cost: Worth | None  # None where costs cannot be compared.

    @property
    def is_tied(self) -> bool:
        return self.against_best is not None and self.against_best.verdict != "worse"


@dataclass(frozen=True, slots=True)
class Ranking:
    """Of the arms of one tier. Controls are not ranked."""

    tier: str
    metric: Metric
    questions: int  # Those that every ranked arm has a value for.
    left_out: int
    places: Sequence[Place]  # The best first.
    unranked: Sequence[Side]  # With under half as many values as the arm that has the most.
    cost_basis: CostBasis | None

    @property
    def comparisons(self) -> int:
        return comb(len(self.places), 2)

    @property
    def tied(self) -> list[Place]:
        return [place for place in self.places if place.is_tied]

    @property
    def winner(self) -> Place | None:
        return self.places[0] if len(self.places) > 1 and not self.tied else None


def by_tier(sides: Sequence[Side]) -> list[list[Side]]:
    tiers = list(dict.fromkeys(side.run.tier for side in sides))
    ordered = sorted(sides, key=lambda side: tiers.index(side.run.tier))
    return [list(each) for _, each in groupby(ordered, lambda side: side.run.tier)]


def rank(sides: Sequence[Side], metric: Metric) -> Ranking:
    """It has no places if the arms have no value in common."""
    arms = [side for side in sides if not side.control]
    most = max((len(side.means(metric)) for side in arms), default=0)
    ranked = [side for side in arms if most and 2 * len(side.means(metric)) >= most]
    unranked = [side for side in arms if not any(side is each for each in ranked)]
    asked = {o.question.key: o.conversation for side in ranked for o in side.all_outcomes}
    common = {key: cluster for key, cluster in asked.items() if all(key in s.means(metric) for s in ranked)}
    if not common:
        return Ranking(sides[0].run.tier, metric, 0, len(asked), [], arms, None)
    values = {side.name: fmean(side.means(metric)[key] for key in common) for side in ranked}
    sign = -1 if metric.lower_is_better else 1
    ranked.sort(key=lambda side: -sign * values[side.name])
    # The best was chosen by these same results, so every pair of arms counts as a comparison.
    family = comb(len(ranked), 2)
    behind = as_family({s.name: _difference(ranked[0], s, metric, common) for s in ranked[1:]}, family)
    prices = {side.name: price(side.runs, common) for side in ranked}
    basis, costs = _costs(prices)
    if basis == "dollars" and any(each.backend_cost_usd is not None for each in prices.values()):
        # A cost that lacks the backend's would beat one that has it.
        costs = {name: cost for name, cost in costs.items() if prices[name].includes_backend}
    worth: dict[str, Worth] = {}
    proven = None  # The dearest arm so far that is worth its cost.
    for side in sorted((each for each in ranked if each.name in costs), key=lambda side: costs[side.name]):
        if any(sign * values[cheaper] >= sign * values[side.name] for cheaper in worth):
            worth[side.name] = "no"
        elif (
            proven
            and as_family({0: _difference(proven, side, metric, common)}, family)[0].verdict != "better"
        ):
            worth[side.name] = "unproven"
        else:
            worth[side.name], proven = "yes" if worth else "cheapest", side
    places = [Place(s, values[s.name], prices[s.name], behind.get(s.name), worth.get(s.name)) for s in ranked]
    return Ranking(sides[0].run.tier, metric, len(common), len(asked) - len(common), places, unranked, basis)


def dissenting(sides: Sequence[Side], ranking: Ranking) -> list[Ranking]:
    """Rankings by other metrics that find the best arm worse than another, or tell a tie apart."""
    found = []
    for metric in (each for each in beside(ranking.metric, sides) if each.is_share):
        other = rank(sides, metric)
        worse = {p.side.name for p in other.places if p.against_best and not p.is_tied}
        if ranking.places[0].side.name in worse or (other.winner and not ranking.winner):
            found.append(other)
    return found


def _difference(base: Side, candidate: Side, metric: Metric, clusters: Mapping[str, str]) -> Difference:
    before, after = base.means(metric), candidate.means(metric)
    return metric.difference([Pair(cluster, before[key], after[key]) for key, cluster in clusters.items()])


def _costs(prices: Mapping[str, Price]) -> tuple[CostBasis | None, dict[str, float]]:
    """Where no arm paid anything, the size of its context stands in for its cost."""
    paid = {name: each.whole_usd for name, each in prices.items() if each.whole_usd is not None}
    if len(paid) == len(prices) and any(paid.values()):
        return "dollars", paid
    sizes = {name: each.injected_tokens for name, each in prices.items() if each.injected_tokens is not None}
    if len(sizes) == len(prices) and not any(paid.values()):
        return "injected tokens", sizes
    return None, {}
