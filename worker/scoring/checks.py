"""Rubric items that are yes-or-no checks of presence or absence, and their score."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

_ITEM = re.compile(r"(presence|absence), expecting (yes|no): (.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Check:
    kind: str
    expected: str
    text: str

    def __str__(self) -> str:
        return f"{self.kind}, expecting {self.expected}: {self.text}"

    @classmethod
    def of(cls, item: str) -> "Check":
        return cls(*found.groups()) if (found := _ITEM.fullmatch(item)) else cls("presence", "yes", item)


def are_checks(rubric: Sequence[str]) -> bool:
    """Under any protocol, since an exported table does not keep its benchmark."""
    return all(map(_ITEM.fullmatch, rubric))


def fama(rubric: Sequence[str], grades: Mapping[int, float]) -> float:
    """Forgetting-aware memory accuracy. A grade is 1 where the check came out as expected."""
    present, absent = (
        [grade for item, grade in grades.items() if Check.of(rubric[item]).kind == kind]
        for kind in ("presence", "absence")
    )
    penalty = len(absent) / len(grades) * (1 - fmean(absent or [1]))
    return max(0.0, round(fmean(present or [0]) - penalty, 12))
