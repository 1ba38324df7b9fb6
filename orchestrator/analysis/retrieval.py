"""How well a search found the benchmark's evidence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from models.results import Outcome, Retrieved

DEPTHS = (1, 5, 10, 20, 50, 100)
Evidence = Sequence[Sequence[int]]


@dataclass(frozen=True, slots=True)
class Match:
    """One search against one question's evidence."""

    ranks: tuple[int | None, ...]  # For each piece of evidence, the first hit that holds it, from 1.
    injected_recall: float

    def recall(self, k: float = math.inf) -> float:
        return len(self._within(k)) / len(self.ranks)

    def ndcg(self, k: int) -> float:
        """A hit gains 1 if it brings new evidence, however much; a repeat gains nothing.

        The ideal ranking has those hits first, then one for each piece that they lack.
        """
        found = self._within(k)
        gaining = sorted(set(found))
        ideal = range(1, min(k, len(gaining) + len(self.ranks) - len(found)) + 1)
        return sum(map(_discount, gaining)) / sum(map(_discount, ideal))

    @property
    def reciprocal_rank(self) -> float:
        return max((1 / rank for rank in self.ranks if rank is not None), default=0.0)

    def _within(self, k: float) -> list[int]:
        return [rank for rank in self.ranks if rank is not None and rank <= k]


@dataclass(frozen=True, slots=True)
class RetrievalMetrics:
    questions: int  # With evidence and a search.
    untraced: int  # Those of them with a hit of unknown source.
    recall: Mapping[int, float | None]
    ndcg: Mapping[int, float | None]
    mrr: float | None
    injected_recall: float | None


def match(outcome: Outcome) -> Match | None:
    """None without evidence, without a search, or where a hit's source is unknown."""
    evidence, retrieval = outcome.question.evidence, outcome.retrieval
    if not evidence or retrieval is None or not retrieval.hits_known:
        return None
    ranking = [hit for hit in retrieval.hits if hit.cut != "top_k"]
    if any(hit.sources is None for hit in ranking):
        return None
    injected = sum(rank is not None for rank in _first_ranks(evidence, retrieval.injected))
    return Match(_first_ranks(evidence, ranking), injected / len(evidence))


def retrieval_metrics(outcomes: Sequence[Outcome], top_k: int) -> RetrievalMetrics:
    searched = [match(each) for each in outcomes if each.question.evidence and each.retrieval is not None]
    untraced = searched.count(None)
    # The traceable searches are no fair sample of the rest: an empty one is always among them.
    matches = [] if untraced else [each for each in searched if each is not None]
    depths = sorted({*DEPTHS, top_k})
    return RetrievalMetrics(
        questions=len(searched),
        untraced=untraced,
        recall={k: _mean([each.recall(k) for each in matches if k <= top_k]) for k in depths},
        ndcg={k: _mean([each.ndcg(k) for each in matches if k <= top_k]) for k in depths},
        mrr=_mean([each.reciprocal_rank for each in matches]),
        injected_recall=_mean([each.injected_recall for each in matches]),
    )


def _first_ranks(evidence: Evidence, hits: Sequence[Retrieved]) -> tuple[int | None, ...]:
    first: dict[int, int] = {}
    for rank, hit in enumerate(hits, 1):
        for position in hit.sources or ():
            first.setdefault(position, rank)
    return tuple(min((first[at] for at in piece if at in first), default=None) for piece in evidence)


def _discount(rank: int) -> float:
    return 1 / math.log2(rank + 1)


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
