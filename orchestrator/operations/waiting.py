"""Starting workers for a queued sweep, and following it to its end."""

import signal
from collections.abc import Callable, Sequence

from sqlalchemy import Connection

from models.results import Run
from models.revisions import numbered
from models.settings import Model
from models.store.queue import sweeps, waits
from models.store.queue.status import Status
from orchestrator.infrastructure import connections
from orchestrator.operations.status import EXIT_STATUS, advice, read, spent
from orchestrator.operations.supervisor import (
    DEFAULT_SLOTS,
    DEFAULT_WORKERS,
    STAY_MINUTES,
    Supervisor,
    supervised,
)
from orchestrator.planning import freeze
from orchestrator.rendering import terminal
from orchestrator.rendering.console import err, say
from orchestrator.sections import addresses


def queue_and_wait(
    queue: Callable[[Connection], Sequence[Run]],
    model: Model,
    workers: int | None,
    *,
    keys_on_workers: bool,
    advise: bool = True,
) -> tuple[Sequence[Run], int]:
    """For work that calls one model and has no sweep file. Returns the queued runs and an exit status."""
    connections.broker()
    if not keys_on_workers:
        freeze.require_key(f"the model {model.name}", model.access)
    if workers != 0:
        freeze.fetch_local([model])
    with connections.database().begin() as db:
        runs = queue(db)
    with supervised(runs[0].sweep) as supervisor:
        status = wait_for_sweep(supervisor, workers, DEFAULT_SLOTS)
        return runs, print_advice(status) if advise else EXIT_STATUS[status.state]


def wait_for_sweep(supervisor: Supervisor, workers: int | None, slots: int) -> Status:
    def on_each_poll(status: Status) -> None:
        supervisor.restart_dead()
        _pause_if_unserved(status)

    name = supervisor.sweep
    status, spending = read(name)
    if status.state == "running":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if workers is None:
            # Each worker that takes the local queue loads the model, and one server already fills the CPU.
            workers = 1 if status.has_local else DEFAULT_WORKERS
        supervisor.spawn(workers, slots)
        supervisor.assign(status.sweep.id)
        if supervisor.flower_url:
            say(f"Flower: {supervisor.flower_url}")
            say(f"Results: {supervisor.view_url}{addresses.sweep(status.sweep.name)}")
            say("After the run, `memsweep view` serves the results.")
        from orchestrator.operations.progress import follow  # Only now, so that the workers start sooner.

        name = numbered(status.sweep.name)  # Another command may revise the sweep meanwhile.
        follow(name, on_each_poll)
        status, spending = read(name)
        if status.state in ("failed", "paused") and (pid := supervisor.leave_flower()):
            say(f"Both pages stay up for {STAY_MINUTES} minutes. To end them sooner: kill {pid}")
    else:
        say(f"Nothing is left to run in {name}, and no call was made.")
    supervisor.stop()
    terminal.write([f"{status.sweep.name} is {status.state}. {spent(status, spending)}"], err)
    return status


def _pause_if_unserved(status: Status) -> None:
    """Workers enforce the limit on every other wait. This one has no worker to do it."""
    sweep = status.sweep
    if (
        status.unserved
        and not sweep.paused
        and sweep.now - sweep.succeeded_at > waits.limit(sweep.outage_minutes)
    ):
        with connections.database().begin() as db:
            sweeps.pause(db, sweep.id, waits.stalled(sweep.outage_minutes, status.waiting[0].cause))


def print_advice(status: Status) -> int:
    """Returns the exit status."""
    terminal.write(advice(status), err)
    return EXIT_STATUS[status.state]
