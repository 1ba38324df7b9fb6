"""BEAM's `paper` protocol for `event_ordering`: how well the answer's order agrees with the rubric's."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any, Literal

from pydantic import BaseModel, create_model


class Matches(BaseModel):
    matches: list[int]  # For each event of the answer: a rubric event's number, from 1, or 0.


@cache
def matches_among(events: int) -> type[Matches]:
    """The reply's shape, with the numbers that exist as an enum."""
    literal: Any = Literal
    number = literal[tuple(range(events + 1))]
    return create_model("Matches", __base__=Matches, matches=(list[number], ...))  # type: ignore[valid-type]


def numbered(events: Sequence[str]) -> str:
    return "\n".join(f"{number}. {event}" for number, event in enumerate(events, 1))


def agreement(matches: Sequence[int], events: int) -> float:
    """(tau-b + 1) / 2 over the union of both lists, with an absent event tied last.

    Matching is one to one and greedy: a second mention of a rubric event is an extra event.
    """
    if not matches:
        return 0.0  # Every rank is tied, so tau has no value; and no event was given.
    last = events + len(matches) + 1
    ranks = [(event, matches.index(event) if event in matches else last) for event in range(1, events + 1)]
    ranks += [
        (last, place) for place, event in enumerate(matches) if not event or matches.index(event) < place
    ]
    signs = [(_sign(a[0] - b[0]), _sign(a[1] - b[1])) for a, b in combinations(ranks, 2)]
    if not signs:
        return 1.0  # One event, and it was given.
    untied = sum(abs(x) for x, _ in signs) * sum(abs(y) for _, y in signs)
    return (sum(x * y for x, y in signs) / math.sqrt(untied) + 1) / 2


def _sign(difference: int) -> int:
    return (difference > 0) - (difference < 0)
