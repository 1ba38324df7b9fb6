"""Whether a run may replace its baseline. A gate that cannot tell does not pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from models.errors import BadInput
from models.results import Outcome
from orchestrator.analysis import harms
from orchestrator.analysis.comparison import Effect, Side, effects
from orchestrator.analysis.costs import spread
from orchestrator.analysis.metrics import PASS_RATE, Metric
from orchestrator.analysis.price import price
from orchestrator.analysis.statistics.paired import Difference, Pair, as_family
from orchestrator.rendering.text import listed
from orchestrator.sections.differences import amount, change

Result = Literal["pass", "fail", "undecidable"]
Rule = Literal["default", "improve"]
IMPROVE_REGRESSIONS = 0.02
_ROUNDING = 1e-9
_FOREVER = 1e18  # Finite, so that a percentile can be interpolated.


@dataclass(frozen=True, slots=True)
class Limits:
    """Shares and differences are fractions. None is no limit."""

    rule: Rule = "default"
    margin: float = 0.10
    max_regressions: float | None = None
    min_pass_rate: float | None = None
    max_cost_usd: float | None = None
    max_cost_increase: float | None = None
    max_latency_ms: float | None = None
    max_retrieval_ms: float | None = None
    max_rates: Mapping[str, float] = field(default_factory=dict)  # By the names in `harms.RATES`.
    min_rates: Mapping[str, float] = field(default_factory=dict)
    subset: bool = False  # The run is meant to ask only some of the baseline's questions.


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    result: Result
    detail: str


@dataclass(frozen=True, slots=True)
class Decision:
    base: str
    candidate: str
    limits: Limits
    metric: Metric
    effects: Mapping[str, Effect]  # By name, each metric that both have.
    checks: tuple[Check, ...]
    overall: Difference | None  # Of the questions that both scored.
    categories: Mapping[str, Difference]
    regressed: tuple[Outcome, ...]
    unscored: int  # Asked of both, and lacking a score in some repeat of either.
    missing: int  # The baseline's, which the run did not ask.
    new: int

    @property
    def result(self) -> Result:
        results = {check.result for check in self.checks}
        return "fail" if "fail" in results else "undecidable" if "undecidable" in results else "pass"


@dataclass(frozen=True, slots=True)
class _Reading:
    """The two sides, under one assumption about the questions that have no score."""

    pairs: Mapping[str, Pair]
    overall: Difference
    categories: Mapping[str, Difference]
    pass_rate: float | None  # The run's, on all its questions.


Values = Mapping[str, Sequence[float | None]]  # By question, one for each repeat.
Assumption = Literal["left out", "worst", "best"]


def gate(base: Side, candidate: Side, limits: Limits, metric: Metric = PASS_RATE) -> Decision:
    asked, now_asked = base.outcomes(), candidate.outcomes()
    common = [key for key in asked if key in now_asked]
    if not common:
        raise BadInput(f"{base.name} and {candidate.name} have no question in common.")
    before, after = base.values(metric), candidate.values(metric)
    held = {key: before[key] for key in (common if limits.subset else asked)}
    if metric.needs_evidence:  # A question with no evidence has no recall to lack.
        measured = base.means(metric).keys() | candidate.means(metric).keys()
        held = {key: each for key, each in held.items() if key in measured or asked[key][0].question.evidence}
    unscored = sum(None in (*each, *after[key]) for key, each in held.items() if key in after)
    passes = candidate.values(PASS_RATE)
    lacks_scores = limits.min_pass_rate is not None and any(None in each for each in passes.values())

    def read(assumed: Assumption) -> _Reading | None:
        return _read(asked, held, after, passes, metric, assumed)

    seen = read("left out")
    readings = [seen]
    if unscored or lacks_scores or not held.keys() <= after.keys():
        readings += [read("worst"), read("best")]
    quality = [list(_quality(reading, limits, metric)) for reading in readings if reading]
    checks = [_agreed(each, seen is not None) for each in zip(*quality, strict=True)]
    if seen is None:
        checks.insert(0, Check("scored", "undecidable", _why_unscored(base, candidate, metric)))
    sign = -1 if metric.lower_is_better else 1
    moves = {key: sign * (pair.candidate - pair.base) for key, pair in seen.pairs.items()} if seen else {}
    least = max(metric.flip - _ROUNDING, _ROUNDING)
    return Decision(
        base=base.name,
        candidate=candidate.name,
        limits=limits,
        metric=metric,
        effects=effects(base, candidate, metric),
        checks=(
            *checks,
            *_cost(base, candidate, common, limits),
            *_latency(candidate, limits),
            *_rates(candidate, limits),
        ),
        overall=seen.overall if seen else None,
        categories=seen.categories if seen else {},
        regressed=tuple(now_asked[key][0] for key, move in moves.items() if move <= -least),
        unscored=unscored,
        missing=len(asked) - len(common),
        new=len(now_asked) - len(common),
    )


def _why_unscored(base: Side, candidate: Side, metric: Metric) -> str:
    if metric.needs_evidence:
        return (
            f"No question has a {metric.title} in both. It needs evidence, and hits whose sources are known."
        )
    only_searched = any(side.run.settings.retrieval_only for side in (base, candidate))
    return "No question was scored by both." + " For searches alone, pass --metric recall." * only_searched


def _read(
    asked: Mapping[str, Sequence[Outcome]],
    before: Values,
    after: Values,
    passes: Values,
    metric: Metric,
    assumed: Assumption,
) -> _Reading | None:
    """A missing value is left out, or is as assumed for the run, and the opposite for the baseline."""
    known = [value for each in (*before.values(), *after.values()) for value in each if value is not None]
    ends = (0, 1) if metric.is_share or not known else (min(known), max(known))
    worst, best = reversed(ends) if metric.lower_is_better else ends
    fills = {"left out": (None, None, None), "worst": (best, worst, 0), "best": (worst, best, 1)}
    for_base, for_run, for_passes = fills[assumed]
    pairs, members = {}, defaultdict(list)
    for key, values in before.items():
        old, new = _mean(values, for_base), _mean(after.get(key, ()), for_run)
        if old is not None and new is not None:
            pairs[key] = Pair(asked[key][0].conversation, old, new)
            members[asked[key][0].question.category].append(pairs[key])
    if not pairs:
        return None
    categories = as_family({name: metric.difference(members[name]) for name in sorted(members)})
    rate = _mean([_mean(each, for_passes) for each in passes.values()], None)
    return _Reading(pairs, metric.difference(list(pairs.values())), categories, rate)


def _mean(values: Sequence[float | None], fill: float | None) -> float | None:
    known = [each for value in values if (each := fill if value is None else value) is not None]
    return fmean(known) if known else fill


def _quality(reading: _Reading, limits: Limits, metric: Metric) -> Iterator[Check]:
    found, most = reading.overall, limits.max_regressions
    if limits.rule == "improve":
        most = IMPROVE_REGRESSIONS if most is None else most
        said = f"Gains: {found.gains}, regressions: {found.regressions}. There must be more gains."
        yield _check("gains", found.gains > found.regressions, said)
    else:
        said = f"The {metric.title} moved by {amount(found.delta, metric)}: {found.verdict}."
        yield _check("overall", found.verdict != "worse", said)
        worse = [
            f"{n} ({change(d.delta, metric)})" for n, d in reading.categories.items() if d.verdict == "worse"
        ]
        said = (
            f"Significantly worse in {listed(worse, 3)}." if worse else "No category is significantly worse."
        )
        yield _check("categories", not worse, said)
    if most is not None:
        share = found.regressions / found.pairs
        said = f"Regressions on {share:.1%} of the questions; the limit is {most * 100:g}%."
        yield _check("regressions", share <= most + _ROUNDING, said)
    if (least := limits.min_pass_rate) is not None and reading.pass_rate is None:
        yield Check("pass rate", "undecidable", "No question is scored.")
    elif least is not None and reading.pass_rate is not None:
        said = f"The pass rate is {reading.pass_rate:.1%}; it must reach {least * 100:g}%."
        yield _check("pass rate", reading.pass_rate >= least - _ROUNDING, said)
    yield _margin(found, limits.margin, metric)


def _margin(found: Difference, margin: float, metric: Metric) -> Check:
    """For a column that is no share, the margin is a share of the baseline's mean."""
    if found.delta_ci is None:
        return Check("margin", "undecidable", "With one conversation there is no interval. Use two or more.")
    end, way = (found.delta_ci[1], "up") if metric.lower_is_better else (found.delta_ci[0], "down")
    allowed = margin if metric.is_share else margin * abs(found.base)
    stated = f"{margin * 100:g}" if metric.is_share else f"{allowed:.4g} ({margin * 100:g}% of the baseline)"
    said = f"The interval reaches {way} to {amount(end, metric)}; the margin is {stated}."
    if (end if metric.lower_is_better else -end) <= allowed + _ROUNDING:
        return Check("margin", "pass", said)
    return Check("margin", "undecidable", f"{said} Ruling out such a drop takes more questions.")


def _agreed(readings: Sequence[Check], any_scored: bool) -> Check:
    """One check as seen, then with the missing scores at their worst and at their best."""
    first = readings[0]
    if not any_scored:
        return Check(first.name, "undecidable", "There is nothing to test.")
    for assumed, other in zip(("worst", "best"), readings[1:], strict=False):
        if other.result != first.result:
            said = f"{first.detail} With the unscored questions at their {assumed}: {other.detail}"
            return replace(first, result="undecidable", detail=said)
    return first


def _cost(base: Side, candidate: Side, common: Sequence[str], limits: Limits) -> Iterator[Check]:
    own = " without its backend's calls" * bool(candidate.run.settings.ingest.backend.meter)
    if (most := limits.max_cost_usd) is not None:
        cost, whole = _spent(candidate, list(candidate.outcomes()))
        if cost is None or (cost <= most and not whole):
            yield Check("cost", "undecidable", f"The cost is unknown; the limit is ${most:g}.")
        else:
            yield _check(
                "cost", cost <= most + _ROUNDING, f"The run cost ${cost:.4f}{own}; the limit is ${most:g}."
            )
    if (most := limits.max_cost_increase) is not None:
        (old, old_whole), (new, new_whole) = _spent(base, common), _spent(candidate, common)
        limit = f"the limit is {most * 100:g}% more."
        if old is None or new is None or not (old_whole and new_whole):
            yield Check("cost increase", "undecidable", f"A cost is unknown; {limit}")
        else:
            said = f"The cost went from ${old:.4f} to ${new:.4f}{own}; {limit}"
            yield _check("cost increase", new <= old * (1 + most) + _ROUNDING, said)


def _spent(side: Side, keys: Sequence[str]) -> tuple[float | None, bool]:
    """The cost so far, and whether that is the cost of answering every question."""
    outcomes, imported = side.outcomes(), side.run.kind == "imported"
    answers = [o.answer for key in keys for o in outcomes[key]]
    whole = all(a and (imported or a.text is not None) for a in answers)
    return price(side.runs, set(keys)).total_usd, whole


def _latency(candidate: Side, limits: Limits) -> Iterator[Check]:
    imported = candidate.run.kind == "imported"
    outcomes = candidate.all_outcomes
    searches = [o.retrieval.latency_ms if o.retrieval else None for o in outcomes]
    totals = [_total_ms(outcome, imported) for outcome in outcomes]
    for name, most, times in (
        ("latency", limits.max_latency_ms, totals),
        ("retrieval latency", limits.max_retrieval_ms, searches),
    ):
        if most is None:
            continue
        low, high = (spread(fill if t is None else t for t in times).p95 or 0 for fill in (0, _FOREVER))
        limit = f"the limit is {most:g} ms."
        if low <= most < high:
            said = f"It is unknown for {times.count(None):,} of {len(times):,} questions; {limit}"
            yield Check(name, "undecidable", said)
        else:
            yield _check(name, high <= most, f"The 95th percentile is {low:,.1f} ms; {limit}")


def _total_ms(outcome: Outcome, imported: bool) -> float | None:
    answer, search = outcome.answer, outcome.retrieval.latency_ms if outcome.retrieval else 0
    if answer is None or answer.usage.latency_ms is None or search is None:
        return None
    # A table tells the latency of an answer without its text. Anywhere else, no text is a failed call.
    return search + answer.usage.latency_ms if imported or answer.text is not None else None


def _check(name: str, holds: bool, detail: str) -> Check:
    return Check(name, "pass" if holds else "fail", detail)


def _rates(candidate: Side, limits: Limits) -> Iterator[Check]:
    """A limit holds only if it would whatever became of the questions that have no result."""
    known = harms.RATES.get(candidate.control or "", ())
    for sign, word, given in ((1, "most", limits.max_rates), (-1, "least", limits.min_rates)):
        for rate, limit in given.items():
            if rate not in known:
                has = (
                    f"It has {', '.join(known)}."
                    if known
                    else 'Only the controls "stale" and "poisoned" have them.'
                )
                raise BadInput(f"{candidate.name} has no rate {rate!r}. {has}")
            values = harms.values(rate, candidate.all_outcomes)
            ends = [fmean(fill if each is None else each for each in values or [None]) for fill in (0, 1)]
            holds = {sign * (share - limit) <= _ROUNDING for share in ends}
            share = " to ".join(dict.fromkeys(f"{each:.1%}" for each in ends))
            said = f"The rate is {share}; the limit is at {word} {limit * 100:g}%."
            yield Check(rate, "undecidable", said) if len(holds) > 1 else _check(rate, holds.pop(), said)
