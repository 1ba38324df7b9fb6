"""A shard's turn at a metered server. `models.store.content.turns` has the rules."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta

from models.store.content import turns
from worker.calls.retry import polling
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job, Paused

EndTurn = Callable[[], Awaitable[None]]
_WAITS = {
    "no meter": "a meter on port {}; `memsweep meter FILE` serves it",
    "taken": "its turn at the server whose meter is on port {}, which serves one arm and stage at a time",
    "busy": "the memory server's model calls to end, at the meter on port {}",
}
_PATIENCE = 30  # Seconds that a shard which ends early waits for the server to be idle.


@asynccontextmanager
async def turn(job: Job) -> AsyncIterator[EndTurn]:
    """Yields a function that ends the turn early. A spoiled turn ends in Paused, to be taken again."""
    meter = job.settings.ingest.backend.meter
    port = meter.port if meter else None

    async def end() -> None:
        nonlocal port
        if port:
            is_spoiled, port = await _leave(job, port, math.inf), None
            if is_spoiled:
                raise Paused

    if port:
        await _take(job, port)
    try:
        yield end
        await end()
    except (Exception, asyncio.CancelledError) as fault:
        if port:
            leaving = job.track(_leave(job, port, _PATIENCE, after=set(job.in_flight)))
            # The meter's refusal may be what made the server fail.
            if isinstance(fault, Exception) and await asyncio.shield(leaving):
                raise Paused from None
        raise


def _idle(job: Job) -> timedelta:
    meter = job.settings.ingest.backend.meter
    return timedelta(seconds=meter.idle_seconds if meter else 0)


async def _take(job: Job, port: int) -> None:
    with waiting("its turn at the meter", Kind.TURN) as wait:
        async for _ in polling(math.inf, 0.1, 1):
            if (obstacle := await job.write(turns.take, job.work.lease, port, _idle(job))) is None:
                return
            wait.cause = _WAITS[obstacle].format(port)
            wait.kind = Kind.ERROR if obstacle == "no meter" else Kind.TURN


async def _leave(job: Job, port: int, seconds: float, after: set[asyncio.Task[object]] | None = None) -> bool:
    """Returns whether the turn was spoiled. If the time runs out, the turn stays open."""
    if after:
        await asyncio.wait(after)
    with waiting(_WAITS["busy"].format(port), Kind.REPLY) as wait:
        await asyncio.sleep(_idle(job).total_seconds())  # For background work to begin.
        async for _ in polling(seconds, 0.1, 0.5):
            found = await job.services.database.run(turns.leave, job.work.lease, port, _idle(job))
            if found is None or found == "spoiled" or (found == "no meter" and seconds < math.inf):
                return found == "spoiled"
            wait.cause = _WAITS[found].format(port)
    return False
