"""Scopes that last as long as a command. Each is known before it is written to, and emptied at the end."""

import asyncio
import signal
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypeVar

from rich.progress import Progress

from models.errors import BadInput
from models.memory import Draft, Memory
from orchestrator.infrastructure import connections
from orchestrator.operations import direct_calls, meters
from orchestrator.operations.backend_targets import Target
from orchestrator.rendering.console import err, say
from orchestrator.rendering.text import visible
from worker.execution.services import Services
from worker.faults import Blocked, Failure, Fault, Throttled, Transient
from worker.memory.backend import Backend
from worker.memory.catalog import backend_class
from worker.memory.fit_to_backend import fit
from worker.memory.removal import empty

R = TypeVar("R")
_TOP_K = 20
_THREADS = 4
_EXCHANGES = 4
_BULK = 1000  # Memories in one write to memsweep's own store: a third of the CPU of an ingest's batches.


@dataclass(slots=True)
class UsedScope:
    """A scope that may hold memories."""

    sample: str
    ids: list[str] = field(default_factory=list)
    doubt: str | None = None  # Why an empty listing would not prove it empty.
    cause: str = "the clean-up was cut short"


@dataclass(frozen=True, slots=True)
class Exchange:
    """A write or a search, and the texts that came back."""

    scope: str
    kind: Literal["write", "search"]
    sent: Sequence[str]
    returned: Sequence[str] | None  # None where the call failed.


class Scratch:
    def __init__(self, target: Target, services: Services, bar: Progress, disposable: bool) -> None:
        # One real server's scope delete wipes every user, so the arm's setting alone does not allow it.
        by_scope = target.settings.delete_scope and disposable
        settings = target.settings.model_copy(update={"delete_scope": by_scope})
        self.new_backend: Callable[[], Backend] = partial(backend_class(settings.name), settings, services)
        try:
            self.backend = self.new_backend()
        except Fault as fault:
            raise BadInput(f"Cannot open {target.title}: {fault}.") from None
        self.target, self.disposable = target, disposable
        self.call = direct_calls.caller(self.backend)
        self.by_scope = by_scope or self.backend.traits.scope_delete
        if target.settings.delete_scope and not self.by_scope:
            target.notes.add("Memories are deleted by id here: delete_scope counts only with --disposable.")
        self._bar, self._task = bar, bar.add_task("Starting")
        self.exchanges: deque[Exchange] = deque(maxlen=_EXCHANGES)  # The latest.
        self._used: dict[str, UsedScope] = {}
        self._writes: set[asyncio.Task[None]] = set()

    def show_progress(self, doing: str, done: int, total: int) -> None:
        self._bar.update(self._task, description=doing, completed=done, total=total)

    def show_instead(self, earlier: Sequence[Exchange]) -> None:
        """For a failure that the latest exchanges do not show."""
        self.exchanges = deque(earlier, _EXCHANGES)
        self.backend.exchanged.clear()

    async def write(self, scope: str, drafts: Sequence[Draft]) -> list[Draft]:
        """As an ingest does it, with one chunk per draft. Returns the drafts as they were sent."""
        traits = self.backend.traits
        chunks = [fit([draft], traits) for draft in drafts]
        step = traits.chunks_per_write if traits.outside else _BULK
        for start in range(0, len(chunks), step):
            batch = [draft for chunk in chunks[start : start + step] for draft in chunk]
            await self.call(partial(self._add_uninterrupted, scope, batch))
        await self.call(partial(self.backend.settle, scope))
        return [draft for chunk in chunks for draft in chunk]

    async def search(self, scope: str, query: str) -> list[Memory]:
        self.exchanges.append(asked := Exchange(scope, "search", [query], None))
        async with self.backend.searchable(scope):
            found = [
                hit.memory for hit in await self.call(partial(self.backend.search, scope, query, _TOP_K))
            ]
        self.exchanges[-1] = replace(asked, returned=[memory.text for memory in found])
        return found

    async def listed(self, scope: str) -> tuple[Memory, ...]:
        listing = await self.call(partial(self.backend.listing, scope))
        return listing.memories if listing else ()

    async def empty(self, scope: str) -> None:
        """As a sweep's clean-up does it."""
        used = self._used[scope]
        await empty(self.backend, self.call, scope, used.ids, used.sample)
        if used.doubt:
            used.cause = used.doubt
        else:
            del self._used[scope]

    def mark_not_empty(self, scope: str, doubt: str) -> None:
        """For a scope that was emptied and is listed as empty, but is not."""
        self._used[scope] = UsedScope("memory", doubt=doubt)

    async def run(self, work: Callable[["Scratch"], Awaitable[R]]) -> R:
        """Does the work, then empties its scopes. Those that cannot be emptied go into `target.left`."""
        try:
            result = await work(self)
            self.target.notes |= self.backend.notes | self.backend.warnings
            await self._clean_up()
            return result
        except BaseException:  # The first Ctrl-C during a clean-up only starts it again.
            if self._used:
                say("Deleting what was written. Ctrl-C now leaves it there.")
            await self._clean_up()
            raise
        finally:
            for scope, used in self._used.items():
                self.target.left[scope] = used.cause
                if not self.backend.traits.no_delete:  # Then the closing lines say it once, of all scopes.
                    say(visible(f"Could not empty the scope {scope} of {self.target.title}: {used.cause}."))

    async def _clean_up(self) -> None:
        self.show_progress("Deleting", 0, 1)
        await asyncio.gather(*self._writes, return_exceptions=True)
        for scope in list(self._used):
            try:
                await self.empty(scope)
            except Failure as failure:
                self._used[scope].cause = str(failure)
            except Fault as fault:  # The backend is down, so skip its other scopes.
                for used in self._used.values():
                    used.cause = str(fault)
                return

    async def _add_uninterrupted(self, scope: str, drafts: Sequence[Draft]) -> None:
        # A write that was given up half way could land after the clean-up.
        write = asyncio.create_task(self._add(scope, drafts))
        self._writes.add(write)
        write.add_done_callback(self._writes.discard)
        await asyncio.shield(write)

    async def _add(self, scope: str, drafts: Sequence[Draft]) -> None:
        first = scope not in self._used
        used = self._used.setdefault(scope, UsedScope(drafts[0].text))
        self.exchanges.append(sent := Exchange(scope, "write", [draft.text for draft in drafts], None))
        try:
            written = await self.backend.add(scope, drafts)
        except Fault as fault:
            delivery = fault.fate if isinstance(fault, Transient) else None
            if delivery == "unknown":
                used.doubt = "it is listed as empty, but a write that got no reply may still land"
            was_refused = delivery == "unsent" or isinstance(fault, Blocked | Throttled)
            if first and was_refused and scope not in self.backend.touched:
                del self._used[scope]
            raise
        self.exchanges[-1] = replace(sent, returned=[memory.text for memory in written])
        if not self.by_scope:
            used.ids += [memory.id for memory in written]


def with_scratch(target: Target, work: Callable[[Scratch], Awaitable[R]], disposable: bool) -> R:
    async def run() -> R:
        async with direct_calls.services(_THREADS) as services:
            return await Scratch(target, services, bar, disposable).run(work)

    connections.broker()
    # asyncio turns the first SIGINT into a cancellation, and `kill` or a CI's timeout needs the same.
    earlier = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with (
            meters.served([target.settings.meter]),
            Progress(console=err, transient=True, refresh_per_second=2, disable=not err.is_terminal) as bar,
        ):
            return asyncio.run(run())
    finally:
        signal.signal(signal.SIGTERM, earlier)
