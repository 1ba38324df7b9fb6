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
from worker.memory.waits import correction_ms

R = TypeVar("R")


class Gateway:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings.ingest.backend
        self.backend = _backend(job)
        self._lane = lane_of(self.backend)

    async def call(self, request: Callable[[], Awaitable[R]]) -> R:
        if self._job.settings.ingest.embedder:  # Its calls have their own limiter and retries.
            return await request()

        async def send(_permit: object) -> R:
            return await request()

        async def attempt() -> R:
            permit = await self._lane.acquire(self._job.line, self._settings.access) if self._lane else None
            return await self._job.under(permit, send)

        return await persist(attempt)


def _backend(job: Job) -> Backend:
    settings = job.settings.ingest
    if settings.embedder is None:
        return backend_class(settings.backend.name)(settings.backend, job.services)
    from worker.memory.embedded import EmbeddedBuiltin

    return EmbeddedBuiltin(job, settings.embedder)


def lane_of(backend: Backend) -> Lane | None:
    if not backend.traits.outside:
        return None
    address = backend.settings.url or backend.settings.name
    return backend.services.limiter.lane(address, api_key(backend.settings.access, address), None)


async def timed(request: Awaitable[R]) -> tuple[R, float]:
    """The result, and the milliseconds that it took."""
    started, before = time.perf_counter(), correction_ms.get()
    return await request, (time.perf_counter() - started) * 1000 + correction_ms.get() - before
