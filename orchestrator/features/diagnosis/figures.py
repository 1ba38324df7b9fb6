"""A diagnosis: a cause for each wrong answer or regression, and the passes that are at risk."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from models.results import Outcome
from orchestrator.features.diagnosis.causes import CANNOT_TELL, CAUSES, Case, Finding
from orchestrator.features.diagnosis.score_thresholds import Thresholds


@dataclass(frozen=True, slots=True)
class Pass:
    case: Case
    risks: tuple[str, ...]
    unchecked: bool  # There is no evidence to read.
    regressed: bool = False


@dataclass(frozen=True, slots=True)
class Diagnosis:
    name: str
    base: str | None  # With a base, the findings are of regressions, and the passes are the base's.
    scored: int
    unscored: int  # Faults, and questions still to come. Neither is a failure of memory.
    findings: tuple[Finding, ...]
    passes: tuple[Pass, ...]
    thresholds: Mapping[str, Thresholds]  # By side.
    notes: tuple[str, ...] = ()
    model: str | None = None  # The one that was asked.

    @property
    def at_risk(self) -> list[Pass]:
        return [each for each in self.passes if each.risks]

    @property
    def typical(self) -> Finding | None:
        """The first of the commonest cause that is known."""
        groups = sorted(self.by_cause().items(), key=lambda each: (each[0] == CANNOT_TELL, -len(each[1])))
        return groups[0][1][0] if groups else None

    def by_cause(self) -> dict[str, list[Finding]]:
        found = {cause: [each for each in self.findings if each.cause == cause] for cause in CAUSES}
        return {cause: members for cause, members in found.items() if members}

    def by_category(self) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for each in self.findings:
            found[each.case.outcome.question.category][each.cause] += 1
        return dict(sorted(found.items()))


def passed(outcome: Outcome) -> bool:
    return outcome.score is not None and outcome.score.passed


def missed(outcome: Outcome) -> bool:
    return outcome.score is not None and not outcome.score.passed


def examples(findings: Sequence[Finding], count: int) -> list[Finding]:
    """One of each category before a second of any, and no question twice."""
    seen: Counter[str] = Counter()
    turns = []
    for each in {each.case.outcome.question.key: each for each in findings}.values():
        category = each.case.outcome.question.category
        turns.append((seen[category], each))
        seen[category] += 1
    return [each for _, each in sorted(turns, key=lambda turn: turn[0])[:count]]
