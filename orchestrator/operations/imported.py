"""What it takes to compare runs that other harnesses made: their ids, tiers and judges."""

import shlex
from collections.abc import Iterator, Sequence

from models.settings import UNKNOWN
from orchestrator.analysis import ranking
from orchestrator.analysis.comparison import Side
from orchestrator.rendering.text import counted, listed
from orchestrator.result_files import ids, matching
from orchestrator.result_files.runs import ONE_TIER


def paired(sides: Sequence[Side]) -> tuple[list[Side], list[str]]:
    """An imported side with ids of its own takes those of the leading side. With the flags to show."""
    lead = min(sides, key=_claim_to_lead)
    found, flags = [], []
    for side in sides:
        follows = _is_imported(side) and side is not lead
        runs = tuple(matching.to_run(each, lead.runs[0]) for each in side.runs) if follows else side.runs
        found.append(renamed := Side(side.name, runs))
        if runs != side.runs:
            matched = len(lead.outcomes().keys() & renamed.outcomes().keys())
            flags.append(
                f"{side.name} has other ids than {lead.name}, so {matched:,} of its "
                f"{counted(len(side.outcomes()), 'question')} were paired by their text."
            )
    return found, [*flags, *_judge_flags(found)]


def by_tier(sides: Sequence[Side]) -> list[list[Side]]:
    """A file that names no tier is ranked with the others, if they have one tier between them."""
    named = {side.run.tier for side in sides if not (_is_imported(side) and side.run.tier == ONE_TIER)}
    return [list(sides)] if len(named) == 1 else ranking.by_tier(sides)


def _judge_flags(sides: Sequence[Side]) -> Iterator[str]:
    """Known judges that differ are refused. A benchmark's run whose judge is unknown may differ too."""
    unknown = [
        side.name
        for side in sides
        if side.run.settings.judge.judge.name == UNKNOWN and side.run.settings.benchmark != UNKNOWN
    ]
    if not unknown:
        return
    advice = "import them, and use `memsweep judge rescore`"
    if all(side.run.is_stored for side in sides):
        advice = f"`memsweep judge rescore {shlex.join(side.name for side in sides)} --model MODEL`"
    yield (
        f"The judge of {listed(unknown)} is unknown, so a difference may come from the judges alone. "
        f"Give the runs one judge: {advice}."
    )


def _claim_to_lead(side: Side) -> tuple[bool, bool, bool]:
    """The least leads. The others also take its groups, without which the intervals would be too narrow."""
    outcomes = side.runs[0].outcomes
    has_no_groups = len({each.conversation for each in outcomes}) == len(outcomes)
    return _is_imported(side), has_no_groups, any(key.startswith(ids.BY_TEXT) for key in side.outcomes())


def _is_imported(side: Side) -> bool:
    return side.run.kind == "imported"
