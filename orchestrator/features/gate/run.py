"""Checking a run against its baseline. The baseline is rescored first where that costs nothing."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from models.results import Run
from models.revisions import as_prefix
from models.settings import digest, essentials
from models.store.archive import baselines, imports
from models.store.queue import sweeps
from models.store.reading import results
from orchestrator.analysis import validity
from orchestrator.analysis.comparison import Side, model_written, other_data, other_judge, unlike_settings
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.features.gate.figures import Decision, Limits, gate
from orchestrator.features.rescore.run import rescore
from orchestrator.infrastructure import connections
from orchestrator.operations import imported, lookup
from orchestrator.operations.metric_names import metric_named
from orchestrator.operations.waiting import queue_and_wait
from orchestrator.rendering.console import say
from orchestrator.result_files import reader


@dataclass(frozen=True, slots=True)
class GateReport:
    decision: Decision
    settings: Mapping[str, tuple[Any, Any]]  # Each that differs or is unknown.
    flags: tuple[str, ...]
    validity: tuple[str, ...] = ()
    next_command: tuple[str, ...] = ()


def check(
    run: str,
    against: str,
    limits: Limits,
    workers: int | None,
    metric: str | None = None,
    *,
    lower_is_better: bool = False,
    force: bool,
) -> GateReport:
    with connections.snapshot() as db:
        candidate = lookup.side(db, run)
        base = lookup.side(db, baselines.PREFIX + against if baselines.find(db, against) else against)
    deciding = metric_named(metric, [base, candidate], lower_is_better=lower_is_better) or PASS_RATE
    warnings, flags = tuple(validity.warnings([base, candidate])), model_written([base, candidate])
    if not deciding.needs_evidence and needs_rescoring(base, candidate):
        base = _rescored(base, candidate, workers)
        flags.append(f"The baseline was rescored with the run's judge, as {base.run.sweep}.")
    (base, candidate), pairing = imported.paired([base, candidate])
    flags += pairing
    # A side with no score has no judge to tell apart, and the gate will not pass it.
    if base.means(deciding) and candidate.means(deciding):
        flags += lookup.require_comparable(base, candidate, deciding, force=force)
    if base.runs == candidate.runs:
        flags.append("The run is its own baseline, so nothing can differ.")
    decision = gate(base, candidate, limits, deciding)
    following = _next_command(decision, base, candidate)
    return GateReport(decision, unlike_settings(base, candidate), tuple(flags), warnings, following)


def _next_command(decision: Decision, base: Side, candidate: Side) -> tuple[str, ...]:
    metric, is_stored = decision.metric, candidate.run.is_stored
    if decision.result == "pass" and is_stored and base.name.startswith(baselines.PREFIX):
        name = base.name.removeprefix(baselines.PREFIX)
        return "baseline", "promote", candidate.name, *(("--as", name) * (name != baselines.DEFAULT))
    if decision.result == "undecidable" and candidate.run.kind == "measured" and is_stored:
        if any(outcome.error for outcome in candidate.all_outcomes):
            return "rerun", candidate.run.sweep
        if any(each.count_unfinished() for each in candidate.runs):
            return "status", candidate.run.sweep
    if not decision.effects:
        return "report" if is_stored else "import", candidate.name
    if decision.result == "fail" and decision.regressed and metric is PASS_RATE and candidate.runs[0].ingests:
        return "diagnose", base.name, candidate.name
    flags = ("--metric", metric.name) * (metric is not PASS_RATE) + (
        "--lower-is-better",
    ) * metric.lower_is_better
    return "compare", base.name, candidate.name, *flags


def needs_rescoring(base: Side, candidate: Side) -> bool:
    """Whether they differ only in their local judges."""
    local = all(
        side.run.settings.judge.judge.is_local and side.runs[0].fingerprints for side in (base, candidate)
    )
    return local and bool(other_judge(base, candidate)) and not other_data(base, candidate)


def _rescored(base: Side, candidate: Side, workers: int | None) -> Side:
    """Asked again, it finds the same runs. What fails here reaches the gate as unscored questions."""
    judge = candidate.run.settings.judge

    def queue(db: Connection) -> list[Run]:
        runs = [each.run for each in base.runs] if base.run.is_stored else _imported(db, Path(base.name))
        # The settings alone would name a rescoring by an earlier build, or on other hardware.
        prints = sorted({found.hash for each in candidate.runs for found in each.fingerprints})
        name = f"{as_prefix(runs[0].sweep)}-rescored-{digest(essentials(judge), prints)[:6]}"
        say(f"{base.name} has another judge's fingerprint. Scoring its answers again as {name}.")
        return [rescore(db, run, judge, like=None, name=name, shared=workers == 0) for run in runs]

    runs, _ = queue_and_wait(queue, judge.judge, workers, keys_on_workers=True)
    with connections.snapshot() as db:
        return Side(base.name, tuple(results.read(db, run) for run in runs))


def _imported(db: Connection, path: Path) -> list[Run]:
    """Workers read only the database. The name follows the content, so that a file is stored once."""
    name = f"baseline-{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    if sweep := sweeps.find(db, name):
        return sweeps.runs_of(db, sweep)
    contents = reader.read(path)
    return [imports.save(db, name, each, contents.records) for each in contents.runs]
