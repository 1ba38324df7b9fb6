"""Two arms, question by question: what changed, what else differs, and what it costs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from models.benchmark import MODEL_WRITTEN, Question
from models.errors import BadInput
from models.results import Outcome, Run, RunResults
from models.settings import JUDGING, UNKNOWN, essentials, is_after_search
from orchestrator.analysis import price as prices
from orchestrator.analysis import task_doubts
from orchestrator.analysis.backend_cost import backend_cost
from orchestrator.analysis.backend_cost import flags as meter_flags
from orchestrator.analysis.metrics import (
    ALWAYS_TESTED,
    FIRST_PASS,
    MEAN_SCORE,
    OF_TASKS,
    PASS_RATE,
    RECALL,
    Metric,
)
from orchestrator.analysis.noise import Noise, noise
from orchestrator.analysis.statistics.paired import Difference, Pair, as_family, difference
from orchestrator.analysis.summary import failure_causes

WIDE_RATIO = 2  # Of context sizes.
_MOST_OF_IT = 2 / 3
_COSTS_MORE = 1.05


@dataclass(frozen=True, slots=True)
class Side:
    """One arm on one tier, with all its repeats."""

    name: str
    runs: tuple[RunResults, ...]
    _means: dict[str, dict[str, float]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def run(self) -> Run:
        """The first repeat. Its settings are those of all."""
        return self.runs[0].run

    @property
    def control(self) -> str | None:
        return self.run.settings.answer.control

    @property
    def has_tasks(self) -> bool:
        return self.run.settings.answer.agent is not None

    @property
    def all_outcomes(self) -> list[Outcome]:
        return [outcome for run in self.runs for outcome in run.outcomes]

    def outcomes(self) -> dict[str, list[Outcome]]:
        """By question id, in the benchmark's order: one for each repeat."""
        found: dict[str, list[Outcome]] = defaultdict(list)
        for outcome in self.all_outcomes:
            found[outcome.question.key].append(outcome)
        return dict(found)

    def values(self, metric: Metric) -> dict[str, list[float | None]]:
        """By question id, in the benchmark's order: one for each repeat."""
        found: dict[str, list[float | None]] = defaultdict(list)
        for run in self.runs:
            for outcome, value in zip(run.outcomes, metric.values(run), strict=True):
                found[outcome.question.key].append(value)
        return dict(found)

    def means(self, metric: Metric) -> dict[str, float]:
        """Over the repeats, of each question that has a value."""
        if metric.name not in self._means:
            known = {key: [v for v in each if v is not None] for key, each in self.values(metric).items()}
            self._means[metric.name] = {key: fmean(each) for key, each in known.items() if each}
        return self._means[metric.name]


@dataclass(frozen=True, slots=True)
class Matched:
    """A question that both sides scored, with each side's scored outcomes."""

    base: tuple[Outcome, ...]
    candidate: tuple[Outcome, ...]

    @property
    def change(self) -> Literal["gain", "regression", "unchanged"]:
        before, after = (
            fmean(o.score.passed for o in side if o.score) for side in (self.base, self.candidate)
        )
        if abs(after - before) < PASS_RATE.flip - 1e-9:
            return "unchanged"
        return "gain" if after > before else "regression"


@dataclass(frozen=True, slots=True)
class Effect:
    """On one metric."""

    metric: Metric
    overall: Difference
    groups: Mapping[str, Difference]  # Corrected as one family.


@dataclass(frozen=True, slots=True)
class Comparison:
    base: Side
    candidate: Side
    metric: Metric  # The one that decides.
    effects: Mapping[str, Effect]  # By name, each metric that both sides have.
    matched: Mapping[str, Matched]
    unmeasured: int  # Questions that were asked of both, and lack the metric in one or both.
    only_base: int
    only_candidate: int
    by: str
    settings: Mapping[str, tuple[Any, Any]]  # Each that differs or is unknown.
    prices: tuple[prices.Price, prices.Price]
    noise: tuple[Noise | None, Noise | None]
    flags: tuple[str, ...]

    @property
    def overall(self) -> Difference:
        return self.effects[self.metric.name].overall

    @property
    def left_out(self) -> int:
        return self.unmeasured + self.only_base + self.only_candidate


def default_metric(sides: Iterable[Side]) -> Metric:
    return RECALL if any(side.run.settings.retrieval_only for side in sides) else PASS_RATE


def compare(base: Side, candidate: Side, by: str = "category", metric: Metric | None = None) -> Comparison:
    metric = metric or default_metric((base, candidate))
    first, second = base.outcomes(), candidate.outcomes()
    common = [key for key in first if key in second]
    if not (paired := pairs_of(base, candidate, metric)):
        raise BadInput(why_unmeasured((base, candidate), metric))
    scored = {
        key: Matched(*(tuple(o for o in side[key] if o.score) for side in (first, second))) for key in common
    }
    matched = {key: each for key, each in scored.items() if each.base and each.candidate}
    found = effects(base, candidate, metric, by)
    priced = prices.price(base.runs, matched or paired), prices.price(candidate.runs, matched or paired)
    return Comparison(
        base=base,
        candidate=candidate,
        metric=metric,
        effects=found,
        matched=matched,
        unmeasured=len(common) - len(paired),
        only_base=len(first) - len(common),
        only_candidate=len(second) - len(common),
        by=by,
        settings=unlike_settings(base, candidate),
        prices=priced,
        noise=(noise(base.runs), noise(candidate.runs)),
        flags=(
            *_cost_flag(base, candidate, matched, found, metric),
            *_context_flags(base, candidate, priced),
            *_own_doubts(base),
            *_own_doubts(candidate),
            *model_written([base, candidate]),
        ),
    )


def why_unmeasured(sides: Sequence[Side], metric: Metric) -> str:
    names = " and ".join(side.name for side in sides)
    if metric.needs_evidence:
        return (
            f"{names} have no question whose {metric.title} is known for both. It needs questions with "
            "evidence, and hits whose source messages are known."
        )
    if metric.name in OF_TASKS and all(side.means(PASS_RATE) for side in sides):
        return f"{names} have no task whose {metric.title} are known for both."
    said = f"{names} have no question that both scored."
    if searched := next((side for side in sides if side.run.settings.retrieval_only), None):
        return f"{said} {searched.name} has only searches so far. A plain `memsweep run` adds its answers."
    causes = failure_causes([outcome for side in sides for outcome in side.all_outcomes])
    return said + "".join(f" {n:,} failed of one error: {cause}" for cause, n in list(causes.items())[:1])


def pairs_of(base: Side, candidate: Side, metric: Metric) -> dict[str, Pair]:
    """By question id, where both sides have a value."""
    before, after = base.means(metric), candidate.means(metric)
    conversations = {outcome.question.key: outcome.conversation for outcome in base.all_outcomes}
    return {key: Pair(conversations[key], value, after[key]) for key, value in before.items() if key in after}


def effects(base: Side, candidate: Side, deciding: Metric, by: str = "category") -> dict[str, Effect]:
    """The deciding metric comes first. Each is also tested for each value of the category or label."""
    questions: dict[str, Question] = {each.question.key: each.question for each in base.all_outcomes}
    choices = ["category", *sorted({label for question in questions.values() for label in question.labels})]
    if by not in choices:
        raise BadInput(f"The questions have no label {by!r}. Choose from {', '.join(choices)}.")
    found = {}
    for metric in (deciding, *beside(deciding, (base, candidate))):
        members: dict[str, list[Pair]] = defaultdict(list)
        for key, pair in (pairs := pairs_of(base, candidate, metric)).items():
            question = questions[key]
            members[question.category if by == "category" else question.labels.get(by, "(none)")].append(pair)
        if pairs:
            groups = as_family({name: metric.difference(members[name]) for name in sorted(members)})
            found[metric.name] = Effect(metric, metric.difference(list(pairs.values())), groups)
    return found


def beside(deciding: Metric, sides: Sequence[Side]) -> list[Metric]:
    """The other metrics to test. Recall can be compared across judges, and scores then cannot."""
    has_one_judge = not (deciding.needs_evidence and any(other_judge(sides[0], side) for side in sides[1:]))
    return [
        each
        for each in (*ALWAYS_TESTED, *(OF_TASKS.values() if all(side.has_tasks for side in sides) else ()))
        if each.name != deciding.name and (has_one_judge or each.needs_evidence)
    ]


def unlike_settings(base: Side, candidate: Side) -> dict[str, tuple[Any, Any]]:
    one, two = (essentials(side.run.settings) for side in (base, candidate))
    both = {name: (one.get(name), two.get(name)) for name in one | two}
    if base.run.settings.retrieval_only or candidate.run.settings.retrieval_only:
        both = {name: values for name, values in both.items() if not is_after_search(name)}
    return {name: values for name, values in both.items() if values[0] != values[1] or UNKNOWN in values}


def other_judge(base: Side, candidate: Side) -> list[str]:
    """The ways in which the two sides' judges are known to differ."""
    if base.run.settings.retrieval_only or candidate.run.settings.retrieval_only:
        return []
    prints = [
        {found.hash: found.facts for run in side.runs for found in run.fingerprints}
        for side in (base, candidate)
    ]
    if all(prints):
        every = [*prints[0].values(), *prints[1].values()]
        names = dict.fromkeys(name for facts in every for name in facts)
        unlike = [name for name in names if len({facts.get(name) for facts in every}) > 1]
        same_protocol = base.run.settings.judge.protocol == candidate.run.settings.judge.protocol
        return unlike if same_protocol else [*unlike, "protocol"]
    unlike = [name for name, values in unlike_settings(base, candidate).items() if UNKNOWN not in values]
    if any(prints) and "judge.model" not in unlike:
        unlike.append("judge.prompt")  # One side was judged by another harness, with its own.
    return [name.removeprefix("judge.") for name in unlike if name.startswith(JUDGING)]


def _have_other_messages(base: Side, candidate: Side) -> bool:
    """By design. Two poisoned arms must have the same instructions."""
    controls = [base.control, candidate.control]
    return "swapped" in controls or controls.count("poisoned") == 1


def other_data(base: Side, candidate: Side) -> list[str]:
    """The conversations and questions that have one name and are known not to be the same."""
    one, two = (side.runs[0] for side in (base, candidate))
    digests = {} if _have_other_messages(base, candidate) else one.digests
    unlike = [
        f"conversation {key}" for key, digest in digests.items() if two.digests.get(key, digest) != digest
    ]
    theirs = {outcome.question.key: outcome.question for outcome in two.outcomes}
    for mine in (outcome.question for outcome in one.outcomes):
        if other := theirs.get(mine.key):
            both = ((mine.text.strip(), other.text.strip()), (mine.rubric, other.rubric))
            if any(a and b and a != b for a, b in both):
                unlike.append(f"question {mine.key}")
    return unlike


def _cost_flag(
    base: Side, candidate: Side, matched: Mapping[str, Matched], found: Mapping[str, Effect], metric: Metric
) -> Iterator[str]:
    gained = (
        found[each.name].overall.verdict
        for each in (metric, PASS_RATE, MEAN_SCORE, FIRST_PASS)
        if each.name in found
    )
    one, two = (prices.by_conversation(side.runs, matched) for side in (base, candidate))
    pairs = [Pair(key, a, b) for key, a in one.items() if a is not None and (b := two.get(key)) is not None]
    is_base_whole = all(backend_cost(run).is_whole for run in base.runs)
    is_metered = any(backend_cost(run).calls for run in candidate.runs)
    if not pairs or len(pairs) < len(one) or "better" in gained or (is_metered and not is_base_whole):
        return
    cost = difference(pairs, flip=0, bound=math.inf)
    if cost.delta_ci and cost.delta_ci[0] > 0 and cost.candidate > _COSTS_MORE * cost.base:
        more = f"{cost.candidate / cost.base:.2f} times as much" if cost.base else "more"
        finds_more = RECALL.name in found and found[RECALL.name].overall.verdict == "better"
        yield f"{candidate.name} costs {more}, and gains nothing measurable{' in its answers' * finds_more}."


def _context_flags(base: Side, candidate: Side, priced: tuple[prices.Price, prices.Price]) -> Iterator[str]:
    if base.control or candidate.control:
        return  # A control's context is unlike an arm's by design.
    one, two = (each.injected_tokens for each in priced)
    if one is not None and two is not None and max(one, two) > WIDE_RATIO * min(one, two):
        yield (
            f"The contexts are far apart ({one:,.0f} and {two:,.0f} tokens a question), so a difference may "
            "come from their size alone."
        )
    for side, each in zip((base, candidate), priced, strict=True):
        yield from untested_search(side.name, each.returned_share)


def untested_search(name: str, returned_share: float | None, *, planned: bool = False) -> list[str]:
    """A flag for an arm whose `top_k` reaches most of what a conversation stored."""
    if returned_share is None or returned_share < _MOST_OF_IT:
        return []
    injects = f"injects {'up to ' if planned else ''}{returned_share:.0%}"
    return [
        f"{name} {injects} of a conversation's memories for each question, so its search is hardly tested."
    ]


def own_flags(sides: Sequence[Side]) -> list[str]:
    """Those that need no second arm."""
    found = []
    for side in sides:
        if not side.control:
            found += untested_search(side.name, prices.price(side.runs, side.outcomes()).returned_share)
        found += _own_doubts(side)
    return [*found, *model_written(sides)]


def model_written(sides: Sequence[Side]) -> list[str]:
    sources = {o.question.key: o.question.labels.get("source", "") for s in sides for o in s.all_outcomes}
    count = sum(source.startswith(MODEL_WRITTEN) for source in sources.values())
    verb = "is" if count == 1 else "are"
    return [f"{count:,} of {len(sources):,} questions {verb} {MODEL_WRITTEN}."] if count else []


def _own_doubts(side: Side) -> list[str]:
    found = [flag for run in side.runs for flag in meter_flags(run)]
    found += task_doubts.flags(side.all_outcomes) if side.has_tasks else ()
    return [f"{side.name}: {flag}" for flag in dict.fromkeys(found)]


def sides_of(results: Sequence[RunResults]) -> list[Side]:
    """The repeats of each arm and tier together, named without the sweep where there is only one."""
    start = 0 if len({each.run.sweep for each in results}) > 1 else 1
    repeats: dict[str, list[RunResults]] = {}
    for each in results:
        repeats.setdefault("/".join(each.run.name.split("/")[start:3]), []).append(each)
    return [Side(name, tuple(runs)) for name, runs in repeats.items()]
