"""The mem0 library, inside the worker. Its calls block, so each scope in use has threads of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from models.errors import BadInput
from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings
from worker.calls.limiter import DEFAULT_CONCURRENCY
from worker.faults import Blocked, Fault
from worker.memory.backend import Backend, Traits
from worker.memory.backends.mem0 import options as mem0_options
from worker.memory.backends.mem0 import package
from worker.memory.backends.mem0.client import Client, Models, faults
from worker.memory.backends.mem0.stores import WHO, Folders, Store, Tables
from worker.memory.library_models.clients import EMBEDDED_CHARS
from worker.memory.library_models.options import own_models

if TYPE_CHECKING:
    from worker.execution.services import Services

R = TypeVar("R")
_IDLE = 0.5  # Seconds. Opening a folder reads all of it, so it stays open from one call to the next.


class _OpenScope:
    """A scope that is open, until it has been idle for a moment."""

    def __init__(self, open_scope: Callable[[ExitStack], Client]) -> None:
        self.users, self.uses, self.closed = 0, 0, False
        self._threads, self._stack = ThreadPoolExecutor(DEFAULT_CONCURRENCY, "mem0"), ExitStack()
        self._opening = self._threads.submit(open_scope, self._stack)
        self.closer = asyncio.create_task(self._close_when_idle())

    async def call(self, act: Callable[[Client], R]) -> R:
        try:
            return await asyncio.wrap_future(self._threads.submit(lambda: act(self._opening.result())))
        finally:
            self.closed |= self._opening.done() and self._opening.exception() is not None

    async def _close_when_idle(self) -> None:
        try:
            seen = -1
            while self.users or seen != self.uses:
                seen = self.uses
                await asyncio.sleep(_IDLE)
        finally:
            self.closed = True
            await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._threads.shutdown()
        with suppress(Exception):  # Every write is committed, and nobody is waiting to hear.
            self._stack.close()


class Mem0(Backend):
    traits = Traits(native=True, source_ids=True, scope_delete=True, max_chars=EMBEDDED_CHARS)
    Options = mem0_options.Options
    freeze = staticmethod(mem0_options.freeze)
    own_models = staticmethod(own_models)
    kept_defaults = staticmethod(mem0_options.kept_defaults)

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        self._options = options = mem0_options.Frozen.model_validate(settings.options)
        try:
            self._installed = package.version()
        except BadInput as missing:
            raise Blocked(f"{WHO}: {missing}") from None
        self._store: Store = (
            Tables(options.pgvector_env)
            if options.pgvector_env
            else Folders(options.folder_id, settings.access.timeout)
        )
        self._open_scopes: dict[str, _OpenScope] = {}

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        return await self._call(scope, lambda client: client.add(drafts))

    async def listing(self, scope: str) -> Listing:
        found = await self._call(scope, Client.listing) if await self._exists(scope) else ()
        return Listing(found, complete=True)

    @asynccontextmanager
    async def searchable(self, scope: str) -> AsyncIterator[None]:
        with ExitStack() as held:
            with suppress(Fault):  # The searches will meet it too, and they have retries.
                if await self._exists(scope):
                    await held.enter_context(self._using(scope)).call(Client.note_ranking)
            yield

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        if not await self._exists(scope):
            return []
        return await self._call(scope, lambda client: client.search(query, top_k))

    async def delete(self, scope: str, id: str) -> None:
        if await self._exists(scope):
            await self._call(scope, lambda client: client.delete(id))

    async def delete_scope(self, scope: str) -> None:
        if opened := self._open_scopes.pop(scope, None):
            await asyncio.wait([opened.closer])
        await self._on_own_thread(self._store.remove, scope)

    async def _exists(self, scope: str) -> bool:
        """Opening a scope would make it."""
        opened = self._open_scopes.get(scope)
        return bool(opened and not opened.closed) or await self._on_own_thread(self._store.exists, scope)

    async def _on_own_thread(self, act: Callable[[str], R], scope: str) -> R:
        # It may wait for a folder, whose holder needs one of the loop's own threads to let go.
        thread = ThreadPoolExecutor(1, "mem0")
        try:
            with faults(self._store):
                return await asyncio.wrap_future(thread.submit(act, scope))
        finally:
            thread.shutdown(wait=False)

    async def _call(self, scope: str, act: Callable[[Client], R]) -> R:
        with self._using(scope) as opened:
            return await opened.call(act)

    @contextmanager
    def _using(self, scope: str) -> Iterator[_OpenScope]:
        if scope not in self._open_scopes or self._open_scopes[scope].closed:
            self._open_scopes = {k: v for k, v in self._open_scopes.items() if not v.closer.done()}
            self._open_scopes[scope] = _OpenScope(lambda stack: self._open(scope, stack))
        opened = self._open_scopes[scope]
        opened.users += 1
        try:
            yield opened
        finally:
            opened.users, opened.uses = opened.users - 1, opened.uses + 1

    def _open(self, scope: str, stack: ExitStack) -> Client:
        if self._installed != (wanted := self._options.package):
            raise Blocked(
                f"{WHO}: the sweep measures {wanted}, and a worker has {self._installed}; install it"
            )
        with faults(self._store), ExitStack() as opening:
            models = self._models
            memory = opening.enter_context(self._store.opened(scope, models.config, models.dimensions()))
            client = Client(memory, scope, self._store, models)
            stack.push(opening.pop_all())
            return client

    @cached_property
    def _models(self) -> Models:
        return Models(self._options, self)
