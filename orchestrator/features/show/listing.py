"""Every question of some arms, with what became of it: the rows that a page's list filters."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import merge
from itertools import islice

from models.results import Outcome
from orchestrator.analysis.comparison import Comparison, Side, default_metric
from orchestrator.analysis.metrics import MEAN_SCORE, PASS_RATE, RECALL, Metric
from orchestrator.rendering.document import Entry, Tone
from orchestrator.rendering.text import ABSENT, excerpt, visible

FILTERS = ("status", "arm", "category", "cause", "search")
Causes = Mapping[tuple[str, str], Sequence[str]]  # By the side's name and the question's id.
_CHANGES: dict[str, Tone] = {
    "regression": "bad",
    "gain": "good",
    "score down": "warning",
    "score up": "",
    "unchanged": "soft",
    "unscored": "warning",
}
_RESULTS: dict[str, Tone] = {"missed": "bad", "mixed": "", "passed": "good", "unscored": "warning"}
_SEARCHES: dict[str, Tone] = {"not all found": "bad", "mixed": "", "all found": "good", "unscored": "soft"}
LEAST_TELLING = ("unchanged", "passed", "all found")
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Row:
    key: str
    tier: str
    statuses: tuple[str, ...]  # As in `Entry`.
    causes: tuple[tuple[str, ...], ...]
    repeats: Sequence[Sequence[Outcome]]  # For each side.

    @property
    def first(self) -> Outcome:
        return next(each[0] for each in self.repeats if each)


@dataclass(frozen=True)
class Listing:
    sides: Sequence[Side]
    metric: Metric  # Of the figure beside each question.
    is_comparison: bool
    statuses: Mapping[str, Tone]
    rows: Sequence[Row]

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        names = [side.name for side in self.sides]
        return {
            "arm": names if len(names) > 1 and not self.is_comparison else [],
            "category": sorted({category for _, _, category in self._groups}),
            "cause": sorted({cause for _, causes, _ in self._groups for cause in causes[0]}),
        }

    def entry(self, row: Row) -> Entry:
        question, has_tiers = row.first.question, len({side.run.tier for side in self.sides}) > 1
        asked = [side for side, each in zip(self.sides, row.repeats, strict=True) if each]
        values = (side.means(self.metric).get(row.key) for side in asked)
        figures = (" → " if self.is_comparison else " · ").join(
            ABSENT if v is None else f"{v:,.2f}" for v in values
        )
        id, title = f"{row.tier}/{row.key}" if has_tiers else row.key, excerpt(question.text, 600) or row.key
        return Entry(id, row.statuses, row.causes, title, question.category, figures)

    def filtered(self, chosen: Mapping[str, str], start: int, most: int) -> tuple[list[Row], Counter[str]]:
        """One page of rows, and the count of each status under the other filters, as in page.js."""
        arm = self.choices["arm"].index(chosen["arm"]) + 1 if "arm" in chosen else 0
        words, counts, runs = chosen.get("search", "").lower().split(), Counter[str](), []
        for (statuses, causes, category), places in self._groups.items():
            has_cause = "cause" not in chosen or chosen["cause"] in causes[arm]
            if not (statuses[arm] and has_cause and chosen.get("category", category) == category):
                continue
            for word in words:
                texts = self._texts
                places = [at for at in places if word in texts[at]]
            counts.update({"": len(places), statuses[arm]: len(places)})
            if chosen.get("status", statuses[arm]) == statuses[arm]:
                runs.append(places)
        return [self.rows[at] for at in islice(merge(*runs), start, start + most)], counts

    @cached_property
    def _groups(self) -> dict[tuple[tuple[str, ...], tuple[tuple[str, ...], ...], str], list[int]]:
        """The places of rows that every filter but the search treats alike, so that counting is quick."""
        groups = defaultdict(list)
        for at, row in enumerate(self.rows):
            groups[row.statuses, row.causes, visible(row.first.question.category)].append(at)
        return groups

    @cached_property
    def _texts(self) -> list[str]:
        def texts(outcome: Outcome) -> list[str | None]:
            answer = outcome.answer.text if outcome.answer else None
            return [answer, outcome.error, *(verdict.reason for verdict in outcome.verdicts)]

        return [
            "\n".join(
                filter(
                    None,
                    [
                        row.key,
                        row.first.question.text,
                        *(t for side in row.repeats for o in side for t in texts(o)),
                    ],
                )
            ).lower()
            for row in self.rows
        ]


def of_comparison(comparison: Comparison, causes: Causes | None = None) -> Listing:
    base, candidate, metric = comparison.base, comparison.candidate, comparison.metric
    before, after = base.outcomes(), candidate.outcomes()

    def moved(key: str, by: Metric) -> int | None:
        if (old := base.means(by).get(key)) is None or (new := candidate.means(by).get(key)) is None:
            return None
        has_moved = abs(new - old) > max(by.flip - _ROUNDING, _ROUNDING)
        return has_moved * (1 if (new > old) != by.lower_is_better else -1)

    def status(key: str) -> str:
        if (direction := moved(key, metric)) == 0 and metric is PASS_RATE:
            return {1: "score up", -1: "score down"}.get(moved(key, MEAN_SCORE) or 0, "unchanged")
        return {1: "gain", -1: "regression", 0: "unchanged", None: "unscored"}[direction]

    rows = [
        Row(
            key,
            base.run.tier,
            (status(key),),
            (tuple((causes or {}).get((candidate.name, key), ())),),
            (each, after[key]),
        )
        for key, each in before.items()
        if key in after
    ]
    statuses = {
        name: tone for name, tone in _CHANGES.items() if metric is PASS_RATE or not name.startswith("score ")
    }
    return Listing((base, candidate), MEAN_SCORE if metric is PASS_RATE else metric, True, statuses, rows)


def of_sides(sides: Sequence[Side], causes: Causes | None = None) -> Listing:
    """Controls count in a question's status only where no other arm was asked it."""
    metric, asked = default_metric(sides), [side.outcomes() for side in sides]
    statuses = _SEARCHES if metric is RECALL else _RESULTS
    bad, _, good, _ = statuses
    rows = []
    for tier, key in dict.fromkeys(
        (side.run.tier, key) for side, each in zip(sides, asked, strict=True) for key in each
    ):
        repeats = [
            each.get(key, ()) if side.run.tier == tier else ()
            for side, each in zip(sides, asked, strict=True)
        ]
        own, whys = [], []
        for side, outcomes in zip(sides, repeats, strict=True):
            value = side.means(metric).get(key)
            partly = bad if metric is RECALL or not value else "mixed"
            own.append(
                "" if not outcomes else "unscored" if value is None else good if value == 1 else partly
            )
            whys.append(tuple((causes or {}).get((side.name, key), ())) if outcomes else ())
        of_arms = {word for side, word in zip(sides, own, strict=True) if word and not side.control}
        words = of_arms or set(filter(None, own))
        overall = "unscored" if "unscored" in words else words.pop() if len(words) == 1 else "mixed"
        every_cause = tuple(dict.fromkeys(cause for each in whys for cause in each))
        rows.append(Row(key, tier, (overall, *own), (every_cause, *whys), repeats))
    return Listing(sides, RECALL if metric is RECALL else MEAN_SCORE, False, statuses, rows)


def legend(listing: Listing) -> str:
    order = (
        "base → candidate" if listing.is_comparison else " · ".join(side.name for side in listing.sides[:6])
    )
    figure = "score" if listing.metric is MEAN_SCORE else listing.metric.title
    said = f"Beside each question is its {figure}: {order}{' and so on' * (len(listing.sides) > 6)}."
    if "score up" in listing.statuses:
        return f"A gain or a regression crosses the pass mark of 0.5. {said}"
    is_single = sum(len(side.runs) for side in listing.sides) == 1
    return said if listing.is_comparison or is_single else f"Mixed means that arms or repeats differ. {said}"
