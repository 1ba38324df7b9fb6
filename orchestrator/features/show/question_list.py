"""A file's list of questions, each of which opens to its arms side by side."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import fmean

from sqlalchemy import Connection

from models.benchmark import Message
from models.memory import Memory
from models.results import Outcome, Run, RunResults
from models.store.reading import trails
from orchestrator.analysis.comparison import Side
from orchestrator.features.show import figures, view
from orchestrator.features.show.figures import Shown
from orchestrator.features.show.listing import LEAST_TELLING, Listing, Row, legend
from orchestrator.rendering import html
from orchestrator.rendering.document import (
    Block,
    Blocks,
    Columns,
    Entry,
    FilteredList,
    Heading,
    Subheading,
    Text,
)
from orchestrator.sections import addresses

MOST_PANES = 4000  # A pane is one arm's result for one question.
MOST_BYTES = 7_000_000  # The rest of the file is for the figures, and for the ends of long texts.
_HITS = 3  # In a pane, besides those that hold evidence.
_LENGTHS = view.Lengths(hits=_HITS, memory=280, evidence=160, answer=1500, prompt=0, opens=True)

# Given references by conversation, their memories.
Lookup = Callable[[Run, Mapping[str, Collection[str]]], Mapping[str, Mapping[str, Memory]]]


@dataclass(frozen=True, slots=True)
class _Pane:
    """One arm's result. With repeats, `shown` is the one nearest to their mean score."""

    name: str
    shown: Shown
    repeats: Sequence[Outcome]


def section(listing: Listing, lookup: Lookup, db: Connection | None) -> Blocks:
    """If not all questions fit, statuses take turns, so that a rare one is whole."""
    rows, seen, turns = listing.rows, Counter[str](), []
    for status in (row.statuses[0] for row in rows):
        seen[status] += 1
        turns.append((status in LEAST_TELLING, seen[status]))
    most = max(1, MOST_PANES // max((sum(map(bool, row.repeats)) for row in rows), default=1))
    chosen = sorted(range(len(rows)), key=turns.__getitem__)[:most]
    panes = [
        _panes(side, {rows[at].key for at in chosen if rows[at].repeats[place]}, lookup, db)
        for place, side in enumerate(listing.sides)
    ]
    entries = {at: _entry(listing, rows[at], panes) for at in chosen}
    sizes = accumulate(html.weight(entries[at]) for at in chosen)
    kept = [
        entries[at] for at in sorted(at for at, size in zip(chosen, sizes, strict=True) if size <= MOST_BYTES)
    ]
    yield from (Heading("Questions"), Text(legend(listing), "soft"))
    if missing := seen - Counter(entry.statuses[0] for entry in kept):
        counts = ", ".join(f"{status}: {count:,}" for status, count in missing.most_common())
        yield Text(
            f"This list has {len(kept):,} of the {len(rows):,} questions, and leaves out "
            f"{missing.total():,} ({counts}). The figures above count them all, and `memsweep view` "
            "lists them all.",
            "warning",
        )
    yield FilteredList(listing.statuses, listing.choices, kept, len(rows))


def _entry(listing: Listing, row: Row, by_side: Sequence[Mapping[str, _Pane]]) -> Entry:
    panes = [each[row.key] for each, asked in zip(by_side, row.repeats, strict=True) if asked]
    runs = [addresses.of_run(pane.shown.run) for pane in panes if pane.shown.run.is_stored][:2]
    about = shlex.join(["memsweep", "show", *runs, row.key, "--full"]) if runs else row.key
    blocks: list[Block] = [
        (Text(about, "code"), Text(f" · conversation {row.first.conversation}", "soft")),
        *view.expected(row.first, _LENGTHS, Subheading),
        Columns([(pane.name, [*_repeats(pane), *view.pane(pane.shown, _LENGTHS)]) for pane in panes]),
    ]
    return replace(listing.entry(row), blocks=blocks)


def _repeats(pane: _Pane) -> Blocks:
    if len(pane.repeats) > 1:
        scores = ", ".join(f"{each.score.value:.2f}" if each.score else "nothing" for each in pane.repeats)
        yield Text(f"Repeat {pane.shown.run.repeat} is shown. The repeats scored {scores}.", "soft")


def _panes(side: Side, keys: Collection[str], lookup: Lookup, db: Connection | None) -> dict[str, _Pane]:
    """By question id. With no `db`, the pieces of evidence are numbered, and not named by their ids."""
    repeats = {key: outcomes for key, outcomes in side.outcomes().items() if key in keys}
    shown: dict[str, Shown] = {}
    nearest = {key: typical(outcomes) for key, outcomes in repeats.items()}
    for results in side.runs:
        chosen = [outcome for outcome in results.outcomes if outcome is nearest.get(outcome.question.key)]
        refs: dict[str, set[str]] = defaultdict(set)
        for outcome in chosen:
            for hit in figures.highlights(figures.ranking(results.run, outcome), _HITS):
                refs[outcome.conversation].add(hit.ref)
        found = lookup(results.run, refs) if refs else {}
        said = _evidence(db, results, chosen) if db else {}
        shown |= {
            o.question.key: Shown(results.run, o, found.get(o.conversation, {}), said.get(o.conversation, {}))
            for o in chosen
        }
    return {key: _Pane(side.name, shown[key], outcomes) for key, outcomes in repeats.items()}


def _evidence(
    db: Connection, results: RunResults, chosen: Sequence[Outcome]
) -> dict[str, Mapping[int, Message]]:
    """By conversation and position."""
    wanted: dict[str, trails.Wanted] = defaultdict(trails.Wanted)
    for outcome in chosen:
        wanted[outcome.conversation].messages.update(outcome.question.evidence_positions)
    return {key: trail.messages for key, trail in trails.read(db, results, wanted).items()}


def typical(repeats: Sequence[Outcome]) -> Outcome:
    """The one whose score is nearest to their mean."""
    mean = fmean([each.score.value for each in repeats if each.score] or [0])
    return min(repeats, key=lambda each: abs(each.score.value - mean) if each.score else float("inf"))
