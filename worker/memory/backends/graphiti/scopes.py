"""A backend's calls to Graphiti. Each is one attempt on one graph."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from models.memory import Draft, Hit, Memory
from worker.memory.backend import Backend
from worker.memory.backends.graphiti.attempt import Attempt
from worker.memory.backends.graphiti.graph import Graph
from worker.memory.backends.graphiti.models import CutOff, Models, Unreadable
from worker.memory.backends.graphiti.options import Frozen
from worker.memory.backends.graphiti.store import Driver, Store

R = TypeVar("R")


class Scopes:
    def __init__(self, options: Frozen, backend: Backend) -> None:
        self._store = Store(options.falkordb_env, backend.settings.access.timeout)
        self._models = Models(options, backend)
        self._indexed: set[str] = set()

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        """Graphiti saves after its last model call, so a write that met a failing model can be sent again."""

        async def write(graph: Graph) -> list[Memory]:
            if scope not in self._indexed or not await self._store.exists(scope):
                await graph.driver.make_indexes()
                self._indexed.add(scope)
            return await (graph.extract(*drafts) if drafts[0].kind == "native" else graph.store(drafts))

        try:
            made = await self._attempt(scope, write)
        except (Unreadable, CutOff):
            if not self._models.options.skip_unreadable:
                raise
            made = []
            self._models.warnings.add(
                "Graphiti's model gave an unreadable or unfinished reply for some chunks, "
                "and it stored nothing of them."
            )
        self._models.replies.clear()
        return made

    async def listing(self, scope: str) -> list[Memory]:
        return await self._read(scope, Graph.listing)

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        return await self._read(scope, lambda graph: graph.search(query, top_k))

    async def remove(self, scope: str) -> None:
        await self._store.remove(scope)

    @asynccontextmanager
    async def ready(self) -> AsyncIterator[None]:
        async with self._store.connected():
            yield

    async def _read(self, scope: str, read: Callable[[Graph], Awaitable[list[R]]]) -> list[R]:
        async with self._store.connected():
            return await self._attempt(scope, read) if await self._store.exists(scope) else []

    async def _attempt(self, scope: str, act: Callable[[Graph], Awaitable[R]]) -> R:
        async with self._store.connected() as client:
            attempt = Attempt()
            try:
                # Only a save's queries bypass the driver, and so only their errors are left to sort here.
                with self._store.faults("unknown"):
                    driver = Driver(self._store, client, scope, attempt)
                    result = await act(Graph(driver, self._models, attempt))
                attempt.check()
                return result
            finally:
                await attempt.end()
