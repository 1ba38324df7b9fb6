"""A sweep's status: reading it, and wording it for people and programs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement
from sqlalchemy.exc import DBAPIError

from models.db.connection import cause_of, is_out_of_resources
from models.errors import BadInput
from models.settings import UNITS
from models.store.queue import ledger, limits, sweeps, waits
from models.store.queue import status as statuses
from models.store.queue.ledger import Spending
from models.store.queue.status import STATES, InFlight, Status
from orchestrator.infrastructure import connections
from orchestrator.planning.request import Request
from orchestrator.rendering import terminal
from orchestrator.rendering.console import err, say
from orchestrator.rendering.document import Blocks, Line, Table, Text, Tone, Whisker
from orchestrator.rendering.text import counted, dollars

EXIT_STATUS = {"done": 0, "failed": 1, "cancelled": 1, "paused": 3, "running": 3}
TONES: dict[str, Tone] = {"paused": "warning", "done": "good", "failed": "bad", "cancelled": "warning"}
_MAX_CAUSES = 8
_NO_WORKER = "Work is waiting and no worker is listening"
Observer = Callable[[Status], None]


def read(
    name: str, spending: Spending | None = None, observer: Observer | None = None
) -> tuple[Status, Spending]:
    """Summing the ledger is slow, so a caller that polls may pass a recent sum."""
    with connections.snapshot() as db:
        status = _with_database_fault(statuses.of(db, sweeps.named(db, name)))
        if observer:
            observer(status)
        return status, spending or ledger.spending(db, status.sweep.id)


def _with_database_fault(status: Status) -> Status:
    """Workers that cannot write seem to be missing, since they cannot even say why."""
    if status.waiting and status.waiting[0].cause in waits.OF_MISSING_WORKERS:
        try:
            with connections.database().connect() as db:
                limits.try_writing(db)
        except (DBAPIError, BadInput) as error:  # BadInput is for a role that may only read.
            if isinstance(error, DBAPIError) and is_out_of_resources(error):
                wait = replace(status.waiting[0], cause=f"the database: {cause_of(error)}")
                return replace(status, waiting=(wait,))
    return status


def in_flight(which: ColumnElement[bool]) -> InFlight:
    with connections.snapshot() as db:
        return statuses.in_flight(db, which)


def read_all() -> list[Status]:
    with connections.snapshot() as db:
        return [statuses.of(db, sweep) for sweep in sweeps.every(db)]


def all_as_json() -> list[dict[str, Any]]:
    with connections.snapshot() as db:
        return [as_json(statuses.of(db, each), ledger.spending(db, each.id)) for each in sweeps.every(db)]


def as_json(status: Status, spending: Spending) -> dict[str, Any]:
    def groups(*, failed: bool) -> list[dict[str, Any]]:
        chosen = (group for group in status.failure_groups if group.failed == failed)
        return [{"stage": group.stage, "cause": group.cause, "shards": group.shards} for group in chosen]

    return {
        "sweep": status.sweep.name,
        "state": status.state,
        "shards": status.shards,
        "stages": {
            name: {"shards": {s: stage.shards[s] for s in STATES}, "done": stage.done, "total": stage.total}
            for name, stage in status.stages.items()
        },
        "paused": status.sweep.paused if status.state == "paused" else None,
        "failures": groups(failed=True),
        "delays": groups(failed=False),
        "waiting": [
            asdict(wait) | {"since": wait.since.astimezone(UTC).isoformat()} for wait in status.waiting
        ],
        "queues_without_worker": status.unserved,
        "budget_usd": status.sweep.budget_usd,
        "ledger": asdict(spending) | {"cost_usd": spending.known_cost_usd},
    }


def one_sweep(status: Status, spending: Spending) -> Blocks:
    states = [state for state in STATES if status.shards[state]]
    rows: list[list[Line | Whisker]] = [
        [
            name,
            *(str(stage.shards[state]) for state in states),
            f"{stage.done:,}/{stage.total:,} {UNITS[name]}",
            Whisker(stage.done / stage.total if stage.total else 1, None, is_bar=True),
        ]
        for name, stage in status.stages.items()
    ]
    yield Text(status.sweep.name, "strong"), " is ", Text(status.state, TONES.get(status.state, ""))
    yield Table(["shards", *states, "progress", ""], rows)
    yield spent(status, spending)
    yield from advice(status)


def overview(found: Sequence[Status]) -> Blocks:
    if not found:
        yield "There are no sweeps yet. Try `memsweep demo`."
        return
    rows = [
        [s.sweep.name, s.state, f"{s.shards['done']}/{sum(s.shards.values())}", str(s.shards["failed"])]
        for s in found
    ]
    yield Table(["sweep", "state", "shards done", "failed"], rows)
    if idle := [status.sweep.name for status in found if status.state == "running" and status.unserved]:
        yield Text(f"{_NO_WORKER}: {', '.join(idle)}. Start `memsweep worker`.", "warning")
    for status in found:
        if status.waiting and not status.unserved:
            yield f"{status.sweep.name}: ", *waiting(status.waiting[0].cause, status.waiting[0].since)


def spent(status: Status, spending: Spending) -> str:
    if not spending.calls:
        return "No model calls."
    tokens = f"{spending.input_tokens:,} tokens in, {spending.output_tokens:,} out"
    cost = "cost unknown" if spending.known_cost_usd is None else dollars(spending.cost_usd)
    if status.sweep.budget_usd is not None:
        cost += f" of {dollars(status.sweep.budget_usd)}"
    if spending.unknown_cost and spending.known_cost_usd is not None:
        unknown = "not priced yet" if status.state == "running" else "of unknown cost"
        cost += f", and {spending.unknown_cost:,} {unknown}"
    if spending.reserved_usd and status.sweep.budget_usd is not None:
        cost += f" ({dollars(spending.reserved_usd)} reserved)"
    return f"{counted(spending.calls, 'model call')}, {tokens}, {cost}."


def advice(status: Status) -> Iterator[Line]:
    """Each problem, with the command that fixes it. A cause may hold a command too, so it is code."""
    name = status.sweep.name
    if status.state == "paused":
        yield Text("Paused: ", "warning"), Text(f"{status.sweep.paused}.", "code")
        yield _command("To continue", f"resume {name}")
    elif status.unserved and (not status.waiting or any(w.cause == waits.NO_WORKER for w in status.waiting)):
        since = "".join(f" since {_clock(w.since)}" for w in status.waiting if w.cause == waits.NO_WORKER)
        yield Text(f"{_NO_WORKER}{since} ({', '.join(status.unserved)}).", "warning")
        yield from _ways_to_start_a_worker(status)
    for wait in status.waiting[:_MAX_CAUSES]:
        if wait.cause != waits.NO_WORKER:
            yield waiting(wait.cause, wait.since)
    shown = {wait.cause for wait in status.waiting}
    for group in status.failure_groups[:_MAX_CAUSES]:
        shards, cause = counted(group.shards, f"{group.stage} shard"), Text(group.cause, "code")
        if not group.failed:
            if group.cause not in shown:
                yield Text(f"{shards} will be retried: ", "warning"), cause
            continue
        yield Text(f"{shards} failed: ", "bad"), cause
        if group.stage == "cleanup":
            yield _command("The scores are not affected. Fix the cause, then", f"cleanup {name}")
        else:
            yield _command("Fix the cause, then", f"rerun {name} --stage {group.stage}")
    if hidden := status.failure_groups[_MAX_CAUSES:]:
        yield _command(f"To see {counted(len(hidden), 'more cause')}", f"status {name} --json")
    if status.state == "cancelled":
        yield _command("To run the cancelled shards", f"rerun {name}")


def waiting(cause: str, since: datetime) -> tuple[Text, Text]:
    return Text(f"Waiting since {_clock(since)} for: ", "warning"), Text(cause, "code")


def _clock(time: datetime) -> str:
    local = time.astimezone()
    return f"{local:%H:%M:%S}" if local.date() == datetime.now().date() else f"{local:%Y-%m-%d %H:%M}"


def print_next_step(name: str) -> None:
    """After a command that queues work and does not wait for it."""
    status, _ = read(name)
    if status.state != "running":
        say(f"Nothing is left to run: {name} is {status.state}. See `memsweep status {name}`.")
    elif status.unserved:
        terminal.write(["No worker is listening.", *_ways_to_start_a_worker(status)], err)
    else:
        say(f"Follow it with `memsweep status {name} --watch`.")


def _ways_to_start_a_worker(status: Status) -> Iterator[Line]:
    yield _command("Start one", "worker")
    if source := status.sweep.source:
        yield "  Or run the sweep here: ", Text(Request.of(source).command(), "code")


def _command(purpose: str, arguments: str) -> Line:
    return f"  {purpose}: ", Text(f"memsweep {arguments}", "code")
