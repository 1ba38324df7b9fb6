"""The Graphiti backend. It imports the library, which takes seconds, only at its first call."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from models.errors import BadInput
from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings
from worker.faults import Blocked, Fault
from worker.memory.backend import Backend, Traits
from worker.memory.backends.graphiti import options as graphiti_options
from worker.memory.backends.graphiti import package
from worker.memory.backends.graphiti.package import WHO
from worker.memory.library_models.clients import EMBEDDED_CHARS
from worker.memory.library_models.options import own_models

if TYPE_CHECKING:
    from worker.execution.services import Services
    from worker.memory.backends.graphiti.scopes import Scopes

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Graphiti(Backend):
    traits = Traits(native=True, dates=True, source_ids=True, scope_delete=True, max_chars=EMBEDDED_CHARS)
    Options = graphiti_options.Options
    own_models = staticmethod(own_models)
    freeze = staticmethod(graphiti_options.freeze)

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        self._options = graphiti_options.Frozen.model_validate(settings.options)
        try:
            self._installed = package.version()
        except BadInput as missing:
            raise Blocked(f"{WHO}: {missing}") from None
        self._loaded: Scopes | None = None
        self._loading = asyncio.Lock()

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        if any(_UNSTORABLE.search(draft.text) for draft in drafts):
            self.notes.add("Graphiti cannot store NUL or half of a surrogate pair, so each became U+FFFD.")
            drafts = [replace(draft, text=_storable(draft.text)) for draft in drafts]
        return await (await self._measured()).add(scope, drafts)

    async def listing(self, scope: str) -> Listing:
        return Listing(tuple(await (await self._scopes()).listing(scope)), complete=True)

    @asynccontextmanager
    async def searchable(self, scope: str) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            with suppress(Fault):  # The searches will meet it too, and they have retries.
                await held.enter_async_context((await self._scopes()).ready())
            yield

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        return await (await self._measured()).search(scope, _storable(query), top_k)

    async def delete_scope(self, scope: str) -> None:
        await (await self._scopes()).remove(scope)

    async def _measured(self) -> "Scopes":
        """For what a score depends on. Any version may list a scope and delete it."""
        if self._installed != (wanted := self._options.package):
            raise Blocked(
                f"{WHO}: the sweep measures {wanted}, and a worker has {self._installed}; install it"
            )
        return await self._scopes()

    async def _scopes(self) -> "Scopes":
        async with self._loading:
            if self._loaded is None:
                await asyncio.to_thread(package.load)
                from worker.memory.backends.graphiti.scopes import Scopes

                self._loaded = Scopes(self._options, self)
        return self._loaded


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
