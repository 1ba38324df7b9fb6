"""A shard's way to its backend: under the limiter, with retries, and timed without the waits."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from worker.faults import api_key
from worker.job import Job
from worker.llm.limiter import Lane
from worker.llm.retry import persist
from worker.memory.backend import Backend
from worker.memory.catalog import backend_class

R = TypeVar("R")


class Gateway:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings.ingest.backend
        self.backend = backend_class(self._settings.name)(self._settings, job.services)
        self._lane = lane_of(self.backend)

    async def call(self, request: Callable[[], Awaitable[R]]) -> R:
        async def send(_permit: object) -> R:
            return await request()

        async def attempt() -> R:
            permit = await self._lane.acquire(self._job.line, self._settings.access) if self._lane else None
            return await self._job.under(permit, send)

        return await persist(attempt)


def lane_of(backend: Backend) -> Lane | None:
    if not backend.traits.outside:
        return None
    address = backend.settings.url or backend.settings.name
    return backend.services.limiter.lane(address, api_key(backend.settings.access, address), None)


async def timed(request: Awaitable[R]) -> tuple[R, float]:
    """The result, and the milliseconds that it took."""
    started = time.perf_counter()
    return await request, (time.perf_counter() - started) * 1000
