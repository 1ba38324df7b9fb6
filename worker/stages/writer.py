"""Writing to a scope exactly once, though the backend knows nothing of leases: intend, write, confirm."""

import asyncio
from collections.abc import Sequence

from models.memory import Draft, Listing, Memory
from models.store.content import scopes
from models.store.content.scopes import Scope
from worker.calls.retry import with_retries
from worker.execution.job import Job
from worker.faults import Failure, Fault, Invalid, Transient
from worker.memory.backend_calls import BackendCalls
from worker.memory.latency import timed

_LISTINGS = 3
_CONFIRM_DELAY = 0.05  # Seconds that a confirmation waits to share a statement with the next write's intent.
Confirmation = tuple[int, Sequence[Memory], float]


class Unconfirmed(Exception):
    """A write may have taken effect, or may yet. The scope cannot be trusted."""

    def __init__(self, fault: Transient) -> None:
        super().__init__(str(fault))
        self.was_dropped = fault.is_costly and fault.fate == "unknown" and not fault.timeout


class Writer:
    def __init__(self, job: Job, calls: BackendCalls, scope: Scope) -> None:
        self._job, self._calls, self._scope = job, calls, scope.name
        self._backend = calls.backend
        self._unconfirmed: Transient | None = None
        self._pending: Confirmation | None = None
        self._flushing = asyncio.Lock()
        if scope.intended > scope.written:
            self._unconfirmed = Transient("its worker stopped during a write", "unknown")

    async def write(self, drafts: Sequence[Draft], chunks: int) -> None:
        """Brings the scope up to `chunks` chunks."""
        if drafts:
            await self._calls.call(lambda: self._attempt(drafts, chunks))
        else:
            await self.flush()
            await self._confirm((chunks, [], 0))

    async def flush(self, intent: int | None = None) -> None:
        """Records the last write, and the next one's intent with it."""
        async with self._flushing:
            if self._pending:
                await self._confirm(self._pending, intent)
                self._pending = None
            elif intent is not None:
                await self._job.write(scopes.intend, self._scope, intent)

    async def settle(self) -> None:
        """A long wait: it holds no permit, and can be stopped."""
        try:
            await with_retries(lambda: self._backend.settle(self._scope))
        except Fault as fault:
            if fault.spoils_scope:
                await self._job.write(scopes.abandon, self._scope)
            raise

    async def _confirm(self, write: Confirmation, intent: int | None = None) -> None:
        database, lease = self._job.services.database, self._job.work.lease
        await database.run_statement(scopes.confirm, lease, self._scope, *write, intent)

    async def _flush_later(self, pending: Confirmation) -> None:
        await asyncio.sleep(_CONFIRM_DELAY)
        if self._pending is pending:
            await self.flush()

    async def _attempt(self, drafts: Sequence[Draft], chunks: int) -> None:
        job, scope, may_double = self._job, self._scope, not self._backend.traits.safe_retries
        if self._unconfirmed and (found := await self._find(drafts, self._unconfirmed)):
            self._unconfirmed = None
            return await self._confirm((chunks, found, 0))
        self._unconfirmed = None
        await self.flush(chunks if may_double else None)
        job.writing = True
        try:
            written, latency_ms = await timed(self._backend.add(scope, drafts))
        except Fault as fault:
            if fault.spoils_scope:
                await job.write(scopes.abandon, scope)
            elif may_double and isinstance(fault, Transient) and fault.fate != "unsent":
                self._unconfirmed, fault.is_costly = fault, True
            elif may_double and isinstance(fault, Invalid):  # The reply came, and reported an error.
                self._unconfirmed = Transient(str(fault), "ended")
            elif may_double:
                await job.write(scopes.withdraw, scope)
            raise
        finally:
            job.writing = False
        self._pending = (chunks, written, latency_ms)
        job.track(self._flush_later(self._pending))
        return None

    async def _find(self, drafts: Sequence[Draft], fault: Transient) -> list[Memory]:
        """The memories of the unconfirmed write. None at all only if it has ended and left no trace."""
        known = await self._job.read(scopes.refs, self._scope)
        native, earlier, chunks = drafts[0].kind == "native", None, {draft.chunk for draft in drafts}
        for _ in range(_LISTINGS):
            if (listing := await self._listing()) is None:
                break
            found = [memory for memory in listing.memories if memory.chunk in chunks]
            if fault.fate == "ended":
                accounted = all(
                    memory.chunk is not None or memory.ref in known for memory in listing.memories
                )
                if listing.complete and accounted and not found:
                    return []
                break  # What a write that ended in an error left behind may be a part of it.
            if self._backend.traits.in_steps:
                break
            # A native write makes any number of memories, so it is whole once it stops growing.
            if found and (found == earlier and listing.complete if native else len(found) == len(drafts)):
                return [_traced(memory, drafts) for memory in found]
            earlier = found
            await asyncio.sleep(0.5)
        raise Unconfirmed(fault)

    async def _listing(self) -> Listing | None:
        """None too where the server is up and its listing is broken."""
        try:
            return await self._backend.listing(self._scope)
        except (Failure, Transient) as fault:
            if isinstance(fault, Transient) and fault.fate != "ended":
                raise
            return None


def _traced(memory: Memory, drafts: Sequence[Draft]) -> Memory:
    drafts = [draft for draft in drafts if draft.chunk == memory.chunk]
    draft = next((draft for draft in drafts if memory.text == draft.text), drafts[0])
    return Memory.of(draft, memory.id, memory.text)
