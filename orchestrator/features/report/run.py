"""Reading a sweep's results, and choosing the command that is most likely to follow its report."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from models.results import RunResults
from models.revisions import sweep_of
from models.store.queue import sweeps
from models.store.reading.results import read
from orchestrator.analysis.comparison import sides_of
from orchestrator.analysis.ranking import by_tier
from orchestrator.operations import lookup
from orchestrator.planning.request import Request
from orchestrator.result_files.runs import awaits_verdict


def read_sweep(db: Connection, sweep: sweeps.Sweep) -> list[RunResults]:
    return [read(db, run) for run in sweeps.runs_of(db, sweep)]


def next_command(db: Connection, results: Sequence[RunResults]) -> list[str]:
    first = results[0].run
    sweep, sides = sweeps.named(db, first.sweep), sides_of(results)
    if first.kind == "measured" and any(each.count_unfinished() for each in results):
        return ["status", sweep.name]
    if first.kind == "measured" and any(outcome.error for each in results for outcome in each.outcomes):
        return ["rerun", sweep.name]
    tier = max(by_tier([side for side in sides if not side.control] or sides[:1]), key=len)
    names = [lookup.side_name(db, side) for side in tier]
    outcomes = tier[0].all_outcomes
    can_be_scored = any(awaits_verdict(each) and each.question.rubric for each in outcomes)
    if can_be_scored and not any(each.score for each in outcomes):
        return ["judge", "rescore", *names, "--model", "MODEL"]
    if len(names) > 1:
        return ["compare", *(names if len(names) == 2 else [sweep.name])]
    if tier[0].has_tasks:
        worst = min(tier[0].all_outcomes, key=lambda each: each.score.value if each.score else 0)
        return ["show", lookup.short_name(db, [tier[0].run]), worst.question.key]
    if not tier[0].run.settings.retrieval_only:
        return ["diagnose", *names]
    if sweep.source and sweep == sweeps.named(db, sweep_of(sweep.name)):
        return replace(Request.of(sweep.source), retrieval_only=False).words()
    return ["history", sweep_of(sweep.name)]
