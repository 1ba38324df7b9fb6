"""A shard's calls to its backend: under the limiter, with retries, and timed without the waits."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from models.memory import Hit
from models.store.content import scopes
from worker.calls.api_keys import api_key
from worker.calls.limiter import Lane, Permit
from worker.calls.retry import with_retries
from worker.execution.job import Job
from worker.faults import Transient
from worker.memory.backend import Backend
from worker.memory.catalog import BACKENDS, backend_class
from worker.memory.latency import timed
from worker.memory.search_concurrency import search_queue

R = TypeVar("R")
_REQUESTS = ("add", "listing", "search", "delete", "delete_scope")


@dataclass(slots=True)
class Search:
    hits: list[Hit]
    latency_ms: float
    in_flight: int | None = None  # The most requests at an outside backend meanwhile, itself included.


class BackendCalls:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings.ingest.backend
        self._line = (job.line, job.work.run.id)  # Runs differ in how long a search takes.
        self.backend = _backend(job)
        self._lane = lane_of(self.backend)

    async def call(self, request: Callable[[], Awaitable[R]]) -> R:
        if self._job.settings.ingest.embedder:  # Its calls have their own limiter and retries.
            return await request()

        async def send() -> R:
            return await request()

        async def attempt() -> R:
            permit = await self._lane.acquire(self._job.line, self._settings.access) if self._lane else None
            return await self._job.send(permit, send())

        return await with_retries(attempt)

    async def search(self, scope: str, query: str, top_k: int, *, again: bool = False) -> Search:
        """A timed search, sent when it will not wait at the backend behind memsweep's other requests."""
        if (lane := self._lane) is None:
            return Search(*await self.call(lambda: timed(self.backend.search(scope, query, top_k))))
        queue = search_queue(lane, self._line)

        async def send(permit: Permit) -> Search:
            hits, latency_ms = await timed(self.backend.search(scope, query, top_k))
            queue.concurrency.observe(latency_ms, permit.place, permit.in_flight)
            return Search(hits, latency_ms, permit.in_flight)

        async def attempt() -> Search:
            async with queue.turn(lane, again=again):
                permit = await lane.acquire(self._line, self._settings.access)
                return await self._job.send(permit, send(permit))

        return await with_retries(attempt)

    async def save_notes(self, scope: str) -> None:
        """Stores the backend's notes and warnings with the scope."""
        if self.backend.notes or self.backend.warnings:
            await self._job.write(scopes.note, scope, self.backend.notes, self.backend.warnings)

    def queued(self, searches: Mapping[int, Search]) -> list[int]:
        """Those to time again next, as they went among more requests than the backend serves at once."""
        measured = {id: (each.latency_ms, each.in_flight or 1) for id, each in searches.items()}
        return search_queue(self._lane, self._line).concurrency.queued(measured) if self._lane else []


def _backend(job: Job) -> Backend:
    settings = job.settings.ingest
    if settings.embedder is None:
        backend = backend_class(settings.backend.name)(settings.backend, job.services)
        if (meter := settings.backend.meter) and not meter.port and job.services.private_meter:
            access = job.services.private_meter(str(job.id))
            backend.meter = access.url, access.key
        if settings.backend.name not in BACKENDS:  # Shipped backends time each of their requests.
            for name in _REQUESTS:
                setattr(backend, name, partial(_within_timeout, backend, getattr(backend, name)))
        return backend
    from worker.memory.backends.builtin.embedded import EmbeddedBuiltin

    return EmbeddedBuiltin(job, settings.embedder)


async def _within_timeout(
    backend: Backend, request: Callable[..., Awaitable[R]], *args: object, **kwargs: object
) -> R:
    seconds = backend.settings.access.timeout
    try:
        async with asyncio.timeout(seconds) as limit:
            return await request(*args, **kwargs)
    except TimeoutError:
        if not limit.expired():  # The plug-in's own.
            raise
        cause = f"backend {backend.settings.url or backend.settings.name}: no reply within {seconds:g} s"
        raise Transient(cause, "unknown", timeout=True) from None


def lane_of(backend: Backend) -> Lane | None:
    if not backend.traits.outside:
        return None
    address = backend.settings.url or backend.settings.name
    return backend.services.limiter.lane(address, api_key(backend.settings.access, address), None)
