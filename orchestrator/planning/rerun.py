"""Reopening failed shards. It repairs faults, and never asks again for a result that is there."""

from sqlalchemy import Connection

from models.errors import BadInput
from models.revisions import numbered, sweep_of
from models.settings import UNITS
from models.store.queue import locks, shards, status, sweeps
from orchestrator.planning import submit
from orchestrator.planning.request import Request


def reread(db: Connection, sweep: sweeps.Sweep) -> submit.Submission:
    """Applies what was fixed in the sweep's file, if the file is still there."""
    locks.change_sweep(db, sweep.name)
    sweep = sweeps.named(db, numbered(sweep.name))  # The command that held the lock may have changed it.
    request, cause = Request.of(sweep.source) if sweep.source else None, "Its file is missing"
    if sweep.id != sweeps.named(db, sweep_of(sweep.name)).id:
        cause = "Its file describes a later revision"
    elif request and request.path.is_file() and (file := request.read()).name == sweep_of(sweep.name):
        return submit.refresh(db, sweep, file, request)
    sweeps.resume(db, sweep.id)
    return submit.Submission(sweep, 0, (f"{cause}, so the sweep keeps its stored settings.",))


def rerun(
    db: Connection, sweep: sweeps.Sweep, stage: str | None, arm: str | None, conversation: str | None
) -> int:
    """Returns how many failed or cancelled shards it reopened."""
    if stage and stage not in UNITS:
        raise BadInput(f"There is no stage {stage!r}. Choose from {', '.join(UNITS)}.")
    if arm and arm not in (arms := dict.fromkeys(run.arm for run in sweeps.runs_of(db, sweep))):
        raise BadInput(f"{sweep.name} has no arm {arm!r}. Choose from {', '.join(arms)}.")
    if conversation and not status.shard_ids(db, sweep.id, status.STATES, conversation=conversation):
        raise BadInput(f"{sweep.name} has no conversation {conversation!r}.")
    ids = status.shard_ids(db, sweep.id, ["failed", "cancelled"], stage, arm, conversation)
    shards.rerun(db, sweep.id, ids)
    return len(ids)
