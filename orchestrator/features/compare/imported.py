"""What it takes to compare runs that other harnesses made: their ids, tiers and judges."""

import shlex
from collections.abc import Iterator, Sequence

from models.settings import UNKNOWN
from orchestrator.analysis import ranking
from orchestrator.analysis.comparison import Side
from orchestrator.rendering.text import counted, listed
from orchestrator.result_files import ids, matching
from orchestrator.result_files.runs import ONE_TIER


def paired_by_text(sides: Sequence[Side]) -> tuple[list[Side], list[str]]:
    """An imported side that shares no id with the leading side takes its ids, and gets a flag."""
    lead = min(sides, key=lambda s: (_is_imported(s), any(k.startswith(ids.BY_TEXT) for k in s.outcomes())))
    keys, paired, flags = lead.outcomes().keys(), list(sides), []
    for place, side in enumerate(sides):
        if not _is_imported(side) or keys & side.outcomes().keys():
            continue
        renamed = Side(side.name, tuple(matching.to_run(each, lead.runs[0]) for each in side.runs))
        if matched := len(keys & renamed.outcomes().keys()):
            paired[place] = renamed
            flags.append(
                f"{side.name} shares no id with {lead.name}, so {matched:,} of its "
                f"{counted(len(side.outcomes()), 'question')} were paired by their text."
            )
    return paired, flags


def by_tier(sides: Sequence[Side]) -> list[list[Side]]:
    """A file that names no tier is ranked with the others, if they have one tier between them."""
    named = {side.run.tier for side in sides if not (_is_imported(side) and side.run.tier == ONE_TIER)}
    return [list(sides)] if len(named) == 1 else ranking.by_tier(sides)


def judge_flags(sides: Sequence[Side]) -> Iterator[str]:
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


def _is_imported(side: Side) -> bool:
    return side.run.kind == "imported"
