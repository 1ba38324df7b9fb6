"""How often users correct the assistant, beside success, latency and cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from models.benchmark import Conversation
from orchestrator.analysis.costs import spread
from orchestrator.analysis.statistics import two_sample
from orchestrator.analysis.statistics.agreement import Agreement, Share, share
from orchestrator.analysis.statistics.intervals import Interval, rate_interval
from orchestrator.analysis.statistics.paired import ALPHA, Verdict, holm

KINDS = ("restate", "negate", "override")
NONE = "none"
NO_SLICE = "(none)"
MEASURES = ("corrections", "success", "latency", "cost", "tokens")  # Of success alone, more is better.
Place = tuple[str, str, int]  # A set's name, a conversation's id and a message's position.
Shifts = Mapping[str, two_sample.Shift | None]  # By measure. None where the sets have no values to compare.


@dataclass(slots=True)
class Turn:
    """A user's message that could be a correction. The model's reply fills in the last three fields."""

    conversation: str
    message: str
    position: int
    assistant: str  # The assistant's last message before it.
    user: str
    messages_not_shown: int  # The oldest ones, which the model does not see.
    label: str | None = None
    reason: str | None = None
    error: str | None = "it has not been asked yet"


@dataclass(frozen=True, slots=True)
class Episode:
    """A conversation, with the outcome that its log gives."""

    conversation: Conversation
    turns: Sequence[Turn]
    success: float | None
    latency: float | None
    cost: float | None
    tokens: float | None = None
    slice: str | None = None

    @property
    def corrections(self) -> int | None:
        """Unknown while any turn lacks a label."""
        if any(turn.label is None for turn in self.turns):
            return None
        return sum(turn.label in KINDS for turn in self.turns)


@dataclass(frozen=True, slots=True)
class Estimate:
    conversations: int
    mean: float | None
    ci: Interval | None


@dataclass(frozen=True, slots=True)
class LogSet:
    name: str  # A or B.
    path: Path
    episodes: Mapping[str, Episode]  # By the conversation's own id.

    @property
    def turns(self) -> list[Turn]:
        return [turn for episode in self.episodes.values() for turn in episode.turns]

    def values(self, measure: str) -> dict[str, float]:
        known = {key: getattr(episode, measure) for key, episode in self.episodes.items()}
        return {key: float(value) for key, value in known.items() if value is not None}

    def estimate(self, measure: str) -> Estimate:
        values = list(self.values(measure).values())
        if measure == "success":
            interval = rate_interval([(int(value), 1) for value in values])
        else:
            interval = two_sample.mean_interval(values)
        return Estimate(len(values), fmean(values) if values else None, interval)

    @property
    def latency_p95(self) -> float | None:
        return spread(self.values("latency").values()).p95

    def slices(self) -> dict[str, "LogSet"]:
        """Empty if no conversation names one."""
        members: dict[str, dict[str, Episode]] = defaultdict(dict)
        for key, episode in self.episodes.items():
            members[episode.slice or NO_SLICE][key] = episode
        names = sorted(members) if members.keys() - {NO_SLICE} else []
        return {name: replace(self, episodes=members[name]) for name in names}

    def share_of_turns(self) -> Estimate:
        """Unlike the mean, it does not grow with the length of conversations."""
        episodes = self.episodes.values()
        counts = [(e.corrections, len(e.turns)) for e in episodes if e.turns and e.corrections is not None]
        overall = Share(sum(found for found, _ in counts), sum(of for _, of in counts))
        return Estimate(len(counts), overall.rate, rate_interval(counts))


@dataclass(frozen=True, slots=True)
class Comparison:
    paired: bool
    shared: int  # Conversation ids.
    only_a: int
    only_b: int
    shifts: Shifts
    slices: Mapping[str, Shifts]


def compare(a: LogSet, b: LogSet, *, independent: bool = False) -> Comparison:
    """For Holm's correction, the whole sets' measures are one family, and all slices' are another."""
    shared = len(a.episodes.keys() & b.episodes.keys())
    paired = bool(shared) and not independent
    (overall,) = _family([(a, b)], paired)
    in_a, in_b = a.slices(), b.slices()
    names = [name for name in in_a if name in in_b]
    slices = dict(zip(names, _family([(in_a[name], in_b[name]) for name in names], paired), strict=True))
    return Comparison(paired, shared, len(a.episodes) - shared, len(b.episodes) - shared, overall, slices)


def _family(couples: Sequence[tuple[LogSet, LogSet]], paired: bool) -> Sequence[Shifts]:
    found = [{measure: _shift(a, b, measure, paired) for measure in MEASURES} for a, b in couples]
    tested = [(each, m, s, s.p) for each in found for m, s in each.items() if s and s.p is not None]
    for (shifts, measure, shift, _), p in zip(tested, holm([p for *_, p in tested]), strict=True):
        improved = (shift.delta > 0) == (measure == "success")
        direction: Verdict = "better" if improved else "worse"
        shifts[measure] = replace(shift, p_adjusted=p, verdict=direction if p < ALPHA else "unresolved")
    return found


def _shift(a: LogSet, b: LogSet, measure: str, paired: bool) -> two_sample.Shift | None:
    first, second, bound = a.values(measure), b.values(measure), 1 if measure == "success" else math.inf
    if paired:
        return two_sample.paired(first, second, bound)
    return two_sample.independent(list(first.values()), list(second.values()), bound)


@dataclass(frozen=True, slots=True)
class LabelCheck:
    """The given labels against the model's, on whether a turn is a correction of any kind."""

    agreement: Agreement
    precision: Share
    recall: Share
    disagreements: Sequence[tuple[str, Turn]]  # With the set's name.
    left_out: Mapping[str, int]  # Given rows that are in none of the figures, by cause.


def check_labels(sets: Sequence[LogSet], given: Mapping[Place, bool | None]) -> LabelCheck:
    turns = {(each.name, turn.conversation, turn.position): turn for each in sets for turn in each.turns}
    pairs, disagreements, left_out = [], [], Counter[str]()
    for place, label in given.items():
        if label is None:
            left_out["the label is empty"] += 1
        elif (turn := turns.get(place)) is None:
            left_out["the assistant had not yet spoken"] += 1
        elif turn.label is None:
            left_out["the model gave no label"] += 1
        else:
            pairs.append((label, turn.label in KINDS))
            if label != (turn.label in KINDS):
                disagreements.append((place[0], turn))
    precision = share([by_user for by_user, by_model in pairs if by_model])
    recall = share([by_model for by_user, by_model in pairs if by_user])
    return LabelCheck(Agreement(pairs), precision, recall, disagreements, left_out)
