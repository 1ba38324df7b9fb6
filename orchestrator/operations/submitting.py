"""Submitting a sweep file, with or without workers of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from models.errors import BadInput
from orchestrator.infrastructure import connections
from orchestrator.operations.supervisor import DEFAULT_WORKERS, Supervisor, supervised
from orchestrator.planning.request import Request
from orchestrator.rendering.console import say
from orchestrator.rendering.text import counted, dollars


def submit(request: Request, *, shared: bool, check_keys: bool) -> str:
    """Returns the sweep's name."""
    from orchestrator.planning.conflicts import Conflict  # Here, so that they load while the workers do.
    from orchestrator.planning.submit import submit

    connections.broker()
    try:
        with connections.database().begin() as db:
            submission = submit(db, request, shared=shared, check_keys=check_keys)
    except Conflict as conflict:
        revision = replace(request, revise=True)
        raise conflict.with_advice(revision.command(), _price(revision)) from None
    for note in submission.notes:
        say(note)
    if submission.new_shards:
        say(f"Queued {counted(submission.new_shards, 'shard')} of {submission.sweep.name}.")
    return submission.sweep.name


def _price(revision: Request) -> str:
    from orchestrator.benchmarks import catalog
    from orchestrator.planning.earlier import frozen_arms
    from orchestrator.planning.estimate import estimate
    from orchestrator.planning.stored_work import StoredWork

    file = revision.read()
    with connections.snapshot() as db:
        arms = frozen_arms(db, file, revision)
        stored = StoredWork(db, file, arms, revise=True)
        total = estimate(arms, catalog.load(file.benchmark), file.repeats, stored=stored).total
    cost = "of unknown cost" if total.cost_usd is None else f"about {dollars(total.cost_usd)}"
    calls = f"up to {counted(total.calls, 'model call')} ({cost})" if total.calls else "no model call"
    reused = f", and reuses {total.stored_calls:,}" if total.stored_calls else ""
    return f"That takes {calls}{reused}.\n"


@contextmanager
def submit_with_workers(
    request: Request, workers: int | None, slots: int, *, new: bool, flower: bool, check_keys: bool
) -> Iterator[Supervisor]:
    file = request.read()
    name, resuming_command = file.name, "the same command"
    if new and request.revise:
        raise BadInput("--new starts an unrelated sweep, and --revise builds on this one. Leave one out.")
    if new:
        name = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
        request = replace(request, overrides=[*request.overrides, f"name={name}"])
        resuming_command += f", with --set name={name} in place of --new,"
    if request.revise:
        resuming_command += " without --revise"
    with supervised(name, resuming_command) as supervisor:
        if flower:  # First, so that it is listening by the time that the first task starts.
            supervisor.start_flower()
        supervisor.queues += ",tasks" * file.benchmark.has_tasks
        supervisor.spawn(DEFAULT_WORKERS if workers is None else workers, slots)
        supervisor.start_meters(request.read())
        supervisor.sweep = submit(request, shared=workers == 0, check_keys=check_keys)
        yield supervisor
