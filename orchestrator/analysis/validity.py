"""Whether an experiment measured anything: where arms stand among the controls, and signs that it did not."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from models.results import Outcome, RunResults, Usage
from orchestrator.analysis import backend_cost, replies, task_doubts
from orchestrator.analysis.comparison import Side
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.analysis.statistics.paired import Pair, difference
from orchestrator.analysis.summary import failure_causes, summarise

NEAR = 0.05  # An arm this close to the floor or the ceiling, as a share of the way between them, sits at it.
FOUND = 0.9  # Of the planted facts.
_COUNTED = re.compile(r"(\d+) of (\d+) (.*)", re.DOTALL)
_FLOORS, _CEILINGS = ("none", "swapped"), ("oracle", "full")  # The first that a tier has is taken.


@dataclass(frozen=True, slots=True)
class Standing:
    """An arm's pass rate beside its tier's floor and ceiling, on the questions that all of them scored."""

    arm: str
    control: str | None
    questions: int
    pass_rate: float
    floor: float | None
    ceiling: float | None
    position: float | None  # 0 at the floor and 1 at the ceiling. None unless one is above the other.


def standings(sides: Sequence[Side]) -> list[Standing]:
    """Of the arms in each tier that has a floor or a ceiling."""
    return [each for tier in _tiers(sides) if _bounds(tier) != (None, None) for each in _standings(tier)]


def warnings(sides: Sequence[Side]) -> list[str]:
    runs = list({each.run.name: each for side in sides for each in side.runs}.values())
    of_tiers = [
        warning for tier in _tiers(sides) for check in (_at_a_bound, _controls) for warning in check(tier)
    ]
    return [
        *_of_backends(runs),
        *_one_error(runs),
        *task_doubts.warnings([side.all_outcomes for side in sides if side.has_tasks]),
        *of_tiers,
        *_no_usage(runs),
        *replies.warnings(runs),
    ]


def _tiers(sides: Sequence[Side]) -> list[list[Side]]:
    tiers: dict[str, list[Side]] = defaultdict(list)
    for side in sides:
        tiers[side.run.tier].append(side)
    return list(tiers.values())


def _bounds(tier: Sequence[Side]) -> tuple[Side | None, Side | None]:
    floor, ceiling = (
        next((side for kind in kinds for side in tier if side.control == kind), None)
        for kinds in (_FLOORS, _CEILINGS)
    )
    return floor, ceiling


def _standings(tier: Sequence[Side]) -> Iterator[Standing]:
    bounds = [side.means(PASS_RATE) if side else None for side in _bounds(tier)]
    for side in tier:
        own = side.means(PASS_RATE)
        if common := [key for key in own if all(key in bound for bound in bounds if bound is not None)]:
            rate = fmean(own[key] for key in common)
            low, high = (None if bound is None else fmean(bound[key] for key in common) for bound in bounds)
            position = None if low is None or high is None or high <= low else (rate - low) / (high - low)
            yield Standing(side.name, side.control, len(common), rate, low, high, position)


def _at_a_bound(tier: Sequence[Side]) -> Iterator[str]:
    arms, places = [each for each in _standings(tier) if each.control is None], []
    for each in arms:
        low, high = each.floor or 0, 1 if each.ceiling is None else each.ceiling
        if high <= low:
            yield (
                f'In tier "{tier[0].run.tier}", the ceiling ({high:.0%}) is not above the floor '
                f"({low:.0%}), so these questions cannot show what memory does."
            )
            return
        places.append((each.pass_rate - low) / (high - low))
    rates = ", ".join(f"{each.arm} {each.pass_rate:.0%}" for each in arms)
    if places and max(places) <= NEAR:
        suspects = "the agent, and the tests" if tier[0].has_tasks else "the answerer, and the judge"
        yield f"Every arm sits at the floor ({rates}). Check that memories reach {suspects}."
    elif places and min(places) >= 1 - NEAR:
        yield f"Every arm sits at the ceiling ({rates}), so these questions cannot show a gain."


def _controls(tier: Sequence[Side]) -> Iterator[str]:
    floor = next((side for side in tier if side.control == "none"), None)
    for side in tier:
        if side.control == "planted":
            found = summarise(side.all_outcomes)
            if found.pass_rate is not None and found.pass_rate < FOUND:
                yield (
                    f"{side.name} found only {found.passed:,} of {found.scored:,} planted facts. "
                    "`memsweep diagnose` says where the others were lost."
                )
        elif side.control == "swapped" and floor:
            low, own, asked = floor.means(PASS_RATE), side.means(PASS_RATE), side.outcomes()
            pairs = [Pair(asked[key][0].conversation, low[key], own[key]) for key in own if key in low]
            if pairs and (above := difference(pairs)).verdict == "better":
                yield (
                    f"{side.name} is {above.delta * 100:.1f} points above {floor.name} with another "
                    "conversation's memories. Scopes may leak, or any text at all helps."
                )


def _of_backends(runs: Sequence[RunResults]) -> Iterator[str]:
    """A warning is given once for a run. One that starts as in "3 of 5" has its counts added up."""
    for run in runs:
        yield from backend_cost.warnings(run)
        conversations: dict[str, set[str]] = defaultdict(set)
        counts: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for ingest in run.ingests:
            for warning in ingest.warnings:
                if counted := _COUNTED.fullmatch(warning):
                    counts[counted[3]].append((int(counted[1]), int(counted[2])))
                conversations[counted[3] if counted else warning].add(ingest.conversation)
        for warning, affected in conversations.items():
            totals = [f"{sum(column):,}" for column in zip(*counts[warning], strict=True)]
            said = f"{' of '.join(totals)} {warning}" if totals else warning
            yield f"{run.run.name}, in {len(affected):,} of {len(run.ingests):,} conversations: {said}"


def _one_error(runs: Sequence[RunResults]) -> Iterator[str]:
    outcomes = [outcome for run in runs for outcome in run.outcomes]
    causes = failure_causes(outcomes)
    cause, count = next(iter(causes.items()), ("", 0))
    if count > 1 and 2 * count > (failed := sum(causes.values())):
        yield (
            f"One error left {count:,} of {len(outcomes):,} questions unscored ({failed:,} failed in all): "
            f"{cause[:200]}"
        )


def _no_usage(runs: Sequence[RunResults]) -> Iterator[str]:
    for run in runs:
        if run.run.kind == "imported":
            # A table need not tell what was used, but one that tells of nothing ran no model.
            # Verdicts do not count, since memsweep's own judge may have given them for nothing.
            answers = [each.answer for each in run.outcomes if each.answer and each.answer.error is None]
            told = [each.usage.cost_usd for each in answers if each.usage.cost_usd is not None]
            if told and not any(told):
                yield f"Every cost that {run.run.name} records is zero. Check that a model was called at all."
            continue
        extractions = [each.usage for ingest in run.ingests for each in ingest.extractions if each.facts]
        calls = [each for each in (*extractions, *_usages(run.outcomes)) if each.calls]
        if silent := sum(not each.input_tokens for each in calls):
            yield (
                f"{silent:,} of {len(calls):,} model replies in {run.run.name} recorded no usage, so its "
                "cost is not known. Check that a real model gave them."
            )


def _usages(outcomes: Sequence[Outcome]) -> Iterator[Usage]:
    """Of results, since a call that failed is expected to tell none."""
    for outcome in outcomes:
        if outcome.answer and outcome.answer.error is None:
            yield outcome.answer.usage
        yield from (verdict.usage for verdict in outcome.verdicts if verdict.score is not None)
