"""A shard's way to its backend: under the limiter, with retries, and timed without the waits."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from worker.faults import api_key
from worker.job import Job
from worker.llm.retry import persist
from worker.memory.catalog import BACKENDS

R = TypeVar("R")


class Gateway:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings.ingest.backend
        self.backend = BACKENDS[self._settings.name](self._settings, job.services)
        url = self._settings.url
        self._lane = url and job.services.limiter.lane(url, api_key(self._settings.access, url), None)

    async def call(self, request: Callable[[], Awaitable[R]]) -> R:
        async def send(_permit: object) -> R:
            return await request()

        async def attempt() -> R:
            permit = await self._lane.acquire(self._job.line, self._settings.access) if self._lane else None
            return await self._job.under(permit, send)

        return await persist(attempt)


async def timed(request: Awaitable[R]) -> tuple[R, float]:
    """The result, and the milliseconds that it took."""
    started = time.perf_counter()
    return await request, (time.perf_counter() - started) * 1000
