"""Checking a scope against what was written to it: after ingest, and again after the searches."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from models.memory import Draft, Hit, Listing, Memory
from models.store.content import conversations, outputs, scopes
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job, gather_or_cancel
from worker.faults import Failure, Outage
from worker.memory import lost_writes, strategies
from worker.memory.backend import Backend
from worker.memory.backend_calls import BackendCalls
from worker.memory.fit_to_backend import fit
from worker.memory.lost_writes import Findings, Write

R = TypeVar("R")
_PROBES = 12  # Writes that are searched for, where no listing shows the whole scope.
_PROBE_SIZES = ((1000, 100), (200, 10))  # Characters and hits: as wanted, and for a server that refuses that.
_PATIENCE = 0.1  # Of the arm's timeout: how long a scope that lacks a write may stay unchanged.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4


@dataclass(frozen=True, slots=True)
class Audit:
    listing: Listing | None
    findings: Findings
    held: frozenset[str]  # The texts of the memories that were seen.
    sampled: bool

    @property
    def chunks_without_memories(self) -> int | None:
        return None if self.sampled else self.findings.without_memories

    @property
    def warning(self) -> str | None:
        found, where = self.findings, "found by a search for their own text" if self.sampled else "listed"
        if found.lost:
            return (
                f"{found.lost} of {found.checked} writes that the backend acknowledged were not {where} "
                "after ingest. Look in its log for a restart, or for writes that failed or came late."
            )
        if self.sampled and not found.checked:
            return "The backend refused every search for a write's own text, so no write was checked."
        if found.too_few_memories:
            return (
                f"{found.without_memories} of {found.checked} writes made no memory. Unless they were small "
                "talk, look in the backend's log for an extractor that fails or runs late."
            )
        return None


async def sent(job: Job, backend: Backend) -> list[Draft]:
    """All that the conversation's ingest writes."""
    settings, conversation = job.settings.ingest, job.work.conversation_id
    filtered = await job.read(conversations.filtered, conversation, settings.filters, settings.unit)
    chunks = await job.read(conversations.chunks, conversation, 0, filtered.spans) if filtered.spans else []
    extractions = await job.read(outputs.extractions, job.work.ingest_id)
    made = (strategies.drafts(settings.strategy, chunk, extractions.get(chunk.position)) for chunk in chunks)
    return [draft for drafts in made for draft in fit(drafts, backend.traits)]


class Auditor:
    """Of a scope whose writes have all been sent."""

    def __init__(self, job: Job, calls: BackendCalls, scope: str) -> None:
        self._job, self._calls, self._backend, self._scope = job, calls, calls.backend, scope
        self._patience = _PATIENCE * self._backend.settings.access.timeout
        self._native = job.settings.ingest.strategy == "native"
        self._writes: list[Write] = []
        self._listing_fault: str | None = None
        self._found: dict[str, list[Hit] | None] = {}  # By text, the last sample's hits.

    async def audit(self) -> Audit:
        """Waits for writes that are late, for as long as more of them keep showing."""
        acknowledged = await self._job.read(scopes.stored, self._scope)
        self._writes = _writes(await sent(self._job, self._backend), acknowledged)
        audit = await self._look(await self._list())
        while self._is_in_doubt(audit):
            # The last write shows that the backend has caught up, unless it works through them unordered.
            behind = audit.findings.last_is_gone or self._backend.unconfirmed
            patience = self._patience if behind else self._patience / 10
            if not (changed := await _wait_for(partial(self._look_for_change, audit), patience)):
                break
            audit = changed
        while self._native and self._backend.unconfirmed:  # The last write may make more memories yet.
            if not (changed := await _wait_for(partial(self._look_for_change, audit), self._patience / 30)):
                break
            audit = changed
        if self._listing_fault:
            self._backend.warnings.add(
                f"The listing failed ({self._listing_fault}), so only a sample of the writes was checked. "
                "Fix that route, or have it answer 404."
            )
        # A backend with a `settle` of its own has said that its writes can be found.
        may_lag = self._backend.traits.may_lag or type(self._backend).settle is Backend.settle
        if self._backend.traits.url and may_lag and not audit.warning:
            await self._check_search(audit)
        return audit

    def _is_in_doubt(self, audit: Audit) -> bool:
        found = audit.findings
        owed = found.last_is_gone and self._writes[-1].promised
        return bool(found.lost or owed or (found.without_memories and self._backend.unconfirmed))

    async def _look_for_change(self, earlier: Audit) -> Audit | None:
        listing = await self._list()
        if listing == earlier.listing and not earlier.sampled:
            return None
        audit = await self._look(listing)
        # What searches find may vary by chance, so they have changed only if they find more.
        changed = len(audit.held) > len(earlier.held) if audit.sampled else audit.held != earlier.held
        return audit if changed else None

    async def _look(self, listing: Listing | None) -> Audit:
        audit = await self._examine(listing)
        lacks_writes = audit.findings.lost or audit.findings.too_few_memories
        if listing and listing.complete and lacks_writes and await self._is_cut_short(listing):
            return await self._examine(replace(listing, complete=False))
        return audit

    async def _is_cut_short(self, listing: Listing) -> bool:
        """Whether searches find writes that the listing lacks, as when it gives only its first page."""
        listed = {memory.text for memory in listing.memories}
        unlisted = [write for write in self._writes if write.text not in listed]
        probed = [unlisted[at] for at in _spread(len(unlisted))]
        found = {
            hit.memory.text
            for write, hits in zip(probed, await self._search([each.text for each in probed]), strict=True)
            for hit in hits or ()
            if hit.memory.text == write.text or (write.chunk is not None and hit.memory.chunk == write.chunk)
        }
        if not found - listed:
            return False
        again = await self._list()  # They may only have come late.
        return again is not None and bool(found - {memory.text for memory in again.memories})

    async def _examine(self, listing: Listing | None) -> Audit:
        held, sample, writes = list(listing.memories if listing else ()), None, self._writes
        if writes and not (listing and listing.complete):
            spread = _spread(len(writes))
            found = dict(zip(spread, await self._search([writes[at].text for at in spread]), strict=True))
            self._found = {writes[at].text: hits for at, hits in found.items()}
            sample = [at for at, hits in found.items() if hits is not None]
            held += {hit.memory.ref: hit.memory for hits in found.values() for hit in hits or ()}.values()
        findings = await asyncio.to_thread(
            lost_writes.examine, writes, held, self._backend.revised, native=self._native, sample=sample
        )
        return Audit(listing, findings, frozenset(memory.text for memory in held), sample is not None)

    async def _list(self) -> Listing | None:
        if self._listing_fault is None:
            try:
                return await self._calls.call(partial(self._backend.listing, self._scope))
            except (Failure, Outage) as fault:  # If the whole server is down, the searches will say so.
                self._listing_fault = str(fault)
        return None

    async def _search(self, texts: Sequence[str]) -> list[list[Hit] | None]:
        """None for a search that was refused."""

        async def search(text: str) -> list[Hit] | None:
            for characters, depth in _PROBE_SIZES:
                with suppress(Failure):
                    request = partial(self._backend.search, self._scope, text[:characters], depth)
                    return await self._calls.call(request)
            return None

        async with self._backend.searchable(self._scope):
            return await gather_or_cancel(map(search, texts))

    async def _check_search(self, audit: Audit) -> None:
        """An index may lag behind the listing, and its scores may run the wrong way."""
        listed = audit.listing.memories if audit.listing else ()
        texts = [write.text for write in self._writes if write.text in audit.held]
        texts = texts or [memory.text for memory in sorted(listed, key=lambda each: each.chunk or 0)]
        if not texts or await _wait_for(partial(self._finds, texts[-1]), self._patience, first_pause=0):
            return
        # A search that finds nothing at all is no sign of lateness. That is the backend's result.
        if await self._finds(texts[0]):
            self._backend.warnings.add(
                "A search for the last write's own text did not find it, though one for the first write did. "
                "If the backend's index lags, raise the arm's timeout."
            )

    async def _finds(self, text: str) -> bool:
        try:
            hits = self._found.pop(text, None) or (await self._search([text]))[0]
        except Outage:
            hits = None
        if hits is None:
            return True  # The questions' searches will meet the fault, and report it.
        wanted = lost_writes.words(text)
        own = [hit for hit in hits if hit.memory.text in text or wanted <= lost_writes.words(hit.memory.text)]
        if own and _scored_lowest(own, hits):
            self._backend.warnings.add(
                "A search for a memory's own text ranks it last, so the backend may be sorting distances "
                "as if they were similarities."
            )
        return bool(own)


def _spread(count: int) -> list[int]:
    """The places to probe among `count`, evenly from the first to the last."""
    return sorted({step * (count - 1) // (_PROBES - 1) for step in range(_PROBES)}) if count else []


def _scored_lowest(own: Sequence[Hit], hits: Sequence[Hit]) -> bool:
    """Whether, in a list from the highest score down, the best match is below every other hit."""
    scores = [hit.score for hit in hits if hit.score is not None]
    falling = len(scores) == len(hits) and scores == sorted(scores, reverse=True)
    others = len(hits) - len(own)
    return falling and others >= 3 and hits[others:] == own and scores[others] < scores[others - 1]


async def _wait_for(
    look: Callable[[], Awaitable[R]], seconds: float, first_pause: float = _FIRST_PAUSE
) -> R | None:
    deadline, pause = time.monotonic() + seconds, first_pause
    while (left := deadline - time.monotonic()) > 0:
        with waiting("the backend to show all the writes that it acknowledged", Kind.REPLY, seconds):
            await asyncio.sleep(min(pause, left))
        if found := await look():
            return found
        pause = min(_LONGEST_PAUSE, max(_FIRST_PAUSE, 2 * pause))
    return None


def _writes(drafts: Sequence[Draft], acknowledged: Sequence[Memory]) -> list[Write]:
    """A `native` write owes the memories that its reply named. Any other owes its own text."""
    made: dict[tuple[int | None, int], list[Memory]] = {}
    for memory in acknowledged:
        made.setdefault((memory.chunk, memory.index), []).append(memory)
    writes = []
    for draft in drafts:
        named = made.get((draft.chunk, draft.index), ())
        owed = [Write(draft.chunk, memory.text or draft.text, memory.id) for memory in named]
        writes += owed or [Write(draft.chunk, draft.text, promised=draft.kind != "native")]
    return writes
