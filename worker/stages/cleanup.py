"""The clean-up stage: delete from the backend all that one ingest wrote, in every scope that it used."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from models.store.content import scopes, uncleaned_scopes
from worker.execution.job import Job
from worker.faults import Blocked, Failure, Outage
from worker.memory.backend_calls import BackendCalls
from worker.memory.removal import empty
from worker.meter.turns import turn

R = TypeVar("R")


async def cleanup(job: Job) -> None:
    try:
        calls = BackendCalls(job)

        async def call(request: Callable[[], Awaitable[R]]) -> R:
            async with job.services.deletion():
                return await calls.call(request)

        async with turn(job):
            for scope in await job.read(uncleaned_scopes.of_ingest, job.work.ingest_id):
                await job.write(scopes.release, scope)
                await empty(calls.backend, call, scope, *await job.read(uncleaned_scopes.contents, scope))
                await job.write(scopes.cleaned, scope)
    except (Blocked, Outage) as fault:  # No score waits for this, so it holds nothing up.
        raise Failure(str(fault)) from None
    job.done = 1
