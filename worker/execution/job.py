"""A claimed shard, as its stage sees it.

Every write checks the lease. Calls already sent finish even if the shard stops.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from models.store.content.outputs import Assignment, Entry, Result
from models.store.queue import shards
from models.store.queue.shards import Heartbeat, LeaseLost
from worker.calls.limiter import Permit
from worker.calls.waits import Kind, Wait, Waits
from worker.execution.services import Services
from worker.llm.client import Endpoint

P = ParamSpec("P")
R = TypeVar("R")
_REPORTED_AFTER = 1.5  # Seconds without progress, after which a heartbeat says what the shard waits for.


class Paused(Exception):
    """No more calls may be sent for now."""


class Job:
    def __init__(self, services: Services, work: Assignment) -> None:
        self.services, self.work = services, work
        self.id, self.settings = work.lease.shard_id, work.run.settings
        self.read = services.database.run
        self.line: Hashable = (work.sweep_id, work.stage)
        self.done = 0  # Of `work.total` chunks, questions or rubric items.
        self.endpoints: dict[str, Endpoint] = {}  # By role.
        self.waits = Waits()
        self.writing = False  # A write to the backend is in flight.
        self.waiting_for: str | None = None  # As of the last heartbeat.
        self.stopping = False
        self.task: asyncio.Task[None] | None = None
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.last_sent = self._progressed_at = time.monotonic()
        self.reported = work.done  # More than this is progress.

    def heartbeat(self) -> Heartbeat:
        now = time.monotonic()
        if self.done > self.reported:
            self.reported, self._progressed_at = self.done, now
        if (waited := now - self._progressed_at) < _REPORTED_AFTER:
            self.waiting_for = None
            return Heartbeat(self.done, self.writing, waited=waited)
        wait = self.waits.foremost(self.task)
        self.waiting_for = cause = self.services.database.outage or str(wait)
        return Heartbeat(self.done, self.writing, cause, waited, cause if wait.kind == Kind.ERROR else None)

    def stop(self) -> None:
        """Sends nothing more. Calls in flight go on to their commit, so that none is paid for twice."""
        if not self.stopping and self.task:
            self.task.cancel()
        self.stopping = True

    def drop_calls(self) -> None:
        """Stops waiting for the calls in flight, which may then be paid for twice."""
        self.stop()
        for call in self.in_flight:
            call.cancel()

    async def save(self, result: Result, question_id: int | None = None) -> None:
        if not await self.services.commit(Entry(self.work.lease, result, question_id)):
            raise LeaseLost

    async def write(
        self, work: Callable[Concatenate[Connection, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """A transaction that raises LeaseLost unless the shard is still this job's."""

        def fenced(db: Connection) -> R:
            if not shards.held(db, [self.work.lease]):
                raise LeaseLost
            return work(db, *args, **kwargs)

        return await self.services.database.run(fenced)

    async def send(self, permit: Permit | None, call: Coroutine[Any, Any, R]) -> R:
        """Makes a call that outlives the stage if that is stopped, and then releases its permit."""
        task = self.track(call, permit)
        await asyncio.wait([task])  # Unlike awaiting the task, this does not pass a cancellation on.
        return task.result()

    def track(self, work: Coroutine[Any, Any, R], permit: Permit | None = None) -> asyncio.Task[R]:
        """Starts work that the shard waits for before it ends."""

        def ended(task: asyncio.Task[R]) -> None:
            self.in_flight.discard(task)
            fault = asyncio.CancelledError() if task.cancelled() else task.exception()
            if permit:
                permit.lane.release(permit, fault)
                self.waits.open.discard(reply)
                self.waits.succeeded |= fault is None

        if permit:
            expected = 0 if permit.lane.is_timing_out else permit.access.timeout
            reply = Wait(f"a reply from {permit.lane.who}", Kind.REPLY, expected)
            self.waits.open.add(reply)
            self.last_sent = reply.began
        task = asyncio.create_task(work)
        self.in_flight.add(task)
        task.add_done_callback(ended)
        return task


async def gather_or_cancel(calls: Iterable[Awaitable[R]]) -> list[R]:
    """Runs all at once. The first exception stops the others, and is raised as it is."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await cancel_all(tasks)


async def cancel_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
