"""Reading what is to be compared: two runs, the arms of sweeps, or a revision and the one before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from models.errors import BadInput
from models.results import RunResults
from models.store.queue import sweeps
from models.store.reading import results
from orchestrator.analysis import ranking
from orchestrator.analysis.comparison import (
    Comparison,
    Side,
    default_metric,
    model_written,
    sides_of,
    why_unmeasured,
)
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.analysis.ranking import Ranking
from orchestrator.operations import imported, lookup
from orchestrator.operations.metric_names import metric_named


@dataclass(frozen=True, slots=True)
class Ranked:
    sides: Sequence[Side]  # The controls too.
    tiers: Sequence[tuple[Ranking, Sequence[Ranking]]]  # Each with the rankings that disagree with it.
    flags: Sequence[str]


@dataclass(frozen=True, slots=True)
class Revised:
    previous: str
    comparisons: Sequence[Comparison]
    not_compared: Sequence[str]  # A sentence for each arm.


def of_sides(
    db: Connection,
    named: Sequence[Sequence[Side]],
    metric: str | None,
    lower_is_better: bool,
    by: str,
    *,
    force: bool,
) -> Comparison | Ranked:
    """`named` has the sides of each name. Two names of one side each are compared, and others ranked."""
    sides = [side for each in named for side in each]
    chosen = metric_named(metric, sides, lower_is_better=lower_is_better)
    if len(named) == len(sides) == 2:
        return lookup.comparison(sides[0], sides[1], by, chosen, force=force)
    if by != "category":
        raise BadInput("--by groups the questions of two runs. Name two, each as SWEEP/ARM.")
    sides, flags = imported.paired(sides)
    sides = _named_apart(list({tuple(each.run.name for each in s.runs): s for s in sides}.values()))
    tiers = []
    for tier in imported.by_tier(sides):
        arms = [side for side in tier if not side.control]
        if len(arms) < 2:
            flags += [f"{side.name} is not ranked: no other arm has its tier." for side in arms]
            continue
        found = ranking.rank(tier, chosen or default_metric(arms))
        if len(found.places) < 2:
            raise BadInput(
                why_unmeasured([*(place.side for place in found.places), *found.unranked][:2], found.metric)
            )
        for place in found.places[1:]:
            flags += lookup.require_comparable(found.places[0].side, place.side, found.metric, force=force)
        tiers.append((found, ranking.dissenting(tier, found)))
    if not tiers:
        sweep = sweeps.find(db, sides[0].run.sweep)
        previous = sweep and sweeps.previous(db, sweep)
        example = (
            f"`memsweep compare {previous.name} {sides[0].run.sweep}`"
            if previous
            else "a base and a candidate"
        )
        raise BadInput(
            f"There is nothing to rank in {sides[0].run.sweep}: it takes two arms of one tier, "
            f"controls aside. Name two runs, such as {example}."
        )
    return Ranked(sides, tiers, [*dict.fromkeys(flags), *model_written(sides)])


def _named_apart(sides: Sequence[Side]) -> list[Side]:
    """With only the parts of their names that differ, and always the arm."""
    has_sweeps, has_tiers = (len({getattr(s.run, part) for s in sides}) > 1 for part in ("sweep", "tier"))
    parts = [(s.run.sweep * has_sweeps, s.run.arm, s.run.tier * has_tiers) for s in sides]
    names = ["/".join(filter(None, each)) for each in parts]
    if len(set(names)) < len(names):
        return list(sides)
    return [replace(side, name=name) for side, name in zip(sides, names, strict=True)]


def against_previous(db: Connection, sweep: sweeps.Sweep, now: Sequence[RunResults]) -> Revised | None:
    """Each arm against its namesake or, if it has none, against the only arm that its tier had."""
    if (previous := sweeps.previous(db, sweep)) is None:
        return None
    runs = [run for run in sweeps.runs_of(db, previous) if not run.settings.answer.control]
    before, comparisons, not_compared = sides_of([results.read(db, run) for run in runs]), [], []
    for side in (each for each in sides_of(now) if not each.control):
        of_tier = [each for each in before if each.run.tier == side.run.tier]
        bases = [each for each in of_tier if each.run.arm == side.run.arm] or of_tier
        if len(bases) != 1:
            not_compared.append(f"{side.name} is new in {sweep.name}.")
            continue
        base, candidate = (replace(each, name=lookup.side_name(db, each)) for each in (bases[0], side))
        if reasons := lookup.why_incomparable(base, candidate):
            not_compared.append(f"{candidate.name} is not compared with {base.name}. {' '.join(reasons)}")
            continue
        try:
            comparisons.append(lookup.comparison(base, candidate, force=False))
        except BadInput as unmeasured:
            not_compared.append(str(unmeasured))
    return Revised(previous.name, comparisons, not_compared)


def next_command(db: Connection, found: Comparison | Ranked) -> list[str]:
    if isinstance(found, Ranked):
        best, second, *_ = (lookup.side_name(db, place.side) for place in found.tiers[0][0].places)
        metric = found.tiers[0][0].metric
        flags = [] if metric is default_metric(found.sides) else ["--metric", metric.name]
        return ["compare", second, best, *flags, *["--lower-is-better"] * metric.lower_is_better]
    base, candidate = found.base.name, found.candidate.name
    passes = found.effects.get(PASS_RATE.name)
    if passes and found.candidate.runs[0].ingests:
        return ["diagnose", base, candidate] if passes.overall.regressions else ["diagnose", candidate]
    if found.candidate.run.is_stored:
        return ["report", lookup.side_name(db, found.candidate)]
    return ["import", candidate]
