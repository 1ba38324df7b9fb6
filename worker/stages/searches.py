"""Searching a scope for a shard's questions, and refusing results that a broken scope gave."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from models.benchmark import Question
from models.memory import Hit, Listing, Memory
from models.results import Answer, Retrieval
from models.store.content import metered, outputs, scopes
from models.store.content.scopes import Scope
from models.sweep_file import HANDED
from worker.execution.job import Job, gather_or_cancel
from worker.faults import Failure
from worker.memory import lost_writes, search_checks
from worker.memory.backend_calls import BackendCalls, Search
from worker.meter.turns import turn
from worker.stages import audit, context

_SHORT = 500  # Characters.
_KEPT = 0.9  # A backend may drop a few memories in its own time.
_LOST = "the scope lost its memories before its last search"


async def search_all(
    job: Job, scope: Scope, questions: Mapping[int, Question], cache: dict[str, Memory]
) -> dict[int, Retrieval | Answer]:
    """A committed retrieval for each question or, where its search failed, the failed answer.

    Short memories are left in `cache`. Long ones are read again when their prompt's turn comes.
    """
    if scope.released:
        raise await _abandon_scope(job, scope, _LOST)
    calls, settings = BackendCalls(job), job.settings.answer
    backend = calls.backend
    known = await job.read(scopes.refs, scope.name)
    if (most := backend.traits.max_top_k) and settings.top_k > most:
        backend.notes.add(f"The backend gives at most {most} results, and top_k is {settings.top_k}.")

    everything = await backend.listing(scope.name) if settings.control in ("full", "oracle") else None
    searches = _Searches(job, calls, scope, questions)
    if job.settings.ingest.backend.meter and len(questions) == job.work.total:
        await job.write(metered.discard, job.id)
    async with turn(job):
        await searches.make()
        if backend.traits.outside:
            await searches.check()

    retrievals: dict[int, Retrieval] = {}
    new: dict[str, Memory] = {}
    for id, search in searches.made.items():
        found, latency_ms = search.hits, search.latency_ms
        if settings.control in HANDED:
            found = context.handed(settings, questions[id], found, everything.memories if everything else ())
            latency_ms = 0
        retrievals[id] = Retrieval(
            context.select(found, settings), latency_ms, in_flight=search.in_flight, times=searches.times[id]
        )
        by_ref = {kept.ref: hit.memory for hit, kept in zip(found, retrievals[id].hits, strict=True)}
        cache.update((ref, memory) for ref, memory in by_ref.items() if len(memory.text) < _SHORT)
        new |= {ref: memory for ref, memory in by_ref.items() if ref not in known}
        await asyncio.sleep(0)  # Many long hits would hold up the loop's other shards.
    if new:
        await job.write(scopes.record, scope.name, list(new.values()), stored=False)
    if backend.traits.outside:  # Its hit may differ from the record, which is what a resumed shard reads.
        cache |= await job.read(scopes.by_ref, scope.name, cache)
    empty = len(retrievals) == job.work.total and not any(each.hits for each in retrievals.values())
    if empty and settings.control is None:  # A control may find nothing, and that is its result.
        await _report_empty(job, scope, backend.notes, stored=bool(known) or scope.listed is None)
    await calls.save_notes(scope.name)
    if not await job.write(outputs.commit_searches, job.id, scope.name, retrievals):
        raise Failure(_LOST)
    return {**retrievals, **{id: Answer(None, cause) for id, cause in searches.failed.items()}}


class _Searches:
    """Each question's search is in `made`, or its cause in `failed`."""

    def __init__(
        self, job: Job, calls: BackendCalls, scope: Scope, questions: Mapping[int, Question]
    ) -> None:
        self._job, self._calls, self._backend, self._scope = job, calls, calls.backend, scope
        self._questions, self._settings = questions, job.settings.answer
        self.made: dict[int, Search] = {}
        self.times: Counter[int] = Counter()
        self.failed: dict[int, str] = {}

    async def make(self) -> None:
        # A described server may not know a scope that holds nothing, which is then no sign of a wrong path.
        is_empty = self._backend.settings.api and (not self._scope.written or self._scope.listed == 0)
        async with nullcontext() if is_empty else self._backend.searchable(self._scope.name):
            await gather_or_cancel(map(self._search, self._questions))
            timed_once = dict(self.made)
            while queued := self._calls.queued(timed_once):
                await gather_or_cancel(self._search(id, again=True) for id in queued)
                timed_once = {id: search for id, search in timed_once.items() if id not in queued}

    async def _search(self, id: int, *, again: bool = False) -> None:
        query, depth = self._questions[id].text, context.depth(self._settings)
        try:
            self.made[id] = search = await self._calls.search(self._scope.name, query, depth, again=again)
            self.times[id] += 1
            if self._settings.min_score is not None and any(hit.score is None for hit in search.hits):
                raise Failure("min_score is set, and the backend gives no scores")
        except Failure as failure:
            self._fail(id, str(failure))

    def _fail(self, id: int, cause: str) -> None:
        self.made.pop(id, None)
        self.failed[id] = cause

    async def check(self) -> None:
        """Of an outside backend: repairs what can be repaired, and fails or warns of the rest."""
        stored = await self._job.read(scopes.stored, self._scope.name)
        origins = await self._job.read(scopes.origins, self._scope.name)
        for search in self.made.values():
            search.hits = [_traced(hit, origins) for hit in search.hits]
        await self._fail_foreign_hits(stored)
        self._put_in_order()
        await self._drop_repeats(stored)
        if self._scope.listed is None:
            await self._check_by_searching()
        elif listing := await self._calls.call(partial(self._backend.listing, self._scope.name)):
            await self._check_listing(listing, stored)

    async def _fail_foreign_hits(self, stored: Sequence[Memory]) -> None:
        ours = {memory.ref for memory in stored}
        written = {memory.ref for memory in stored if memory.chunk is not None}
        unscoped = {hit.memory.ref for each in self.made.values() for hit in each.hits if hit.scope is None}
        elsewhere = await self._job.read(scopes.elsewhere, self._scope.name, unscoped - written)
        foreign = {
            ref
            for ref, was_written in elsewhere.items()
            if was_written or (self._scope.listing_complete and ref not in ours)
        }
        for id, search in list(self.made.items()):
            named = any(search_checks.names_another_scope(hit, self._scope.name, ours) for hit in search.hits)
            if named or (foreign and any(hit.memory.ref in foreign for hit in search.hits)):
                self._fail(id, search_checks.FOREIGN)

    def _put_in_order(self) -> None:
        if search_checks.are_distances(search.hits for search in self.made.values()):
            self._backend.warnings.add(search_checks.DISTANCES)
            if self._settings.min_score is not None:
                for id in list(self.made):
                    self._fail(id, "min_score is set, and the backend's scores are distances")
        elif self._backend.traits.unsorted:
            for search in self.made.values():
                search.hits = search_checks.by_score(search.hits)

    async def _drop_repeats(self, stored: Sequence[Memory]) -> None:
        if with_repeats := [
            search for search in self.made.values() if search_checks.has_equal_texts(search.hits)
        ]:
            copies = search_checks.AllowedCopies(await audit.sent(self._job, self._backend), stored)
            for search in with_repeats:
                kept = await asyncio.to_thread(search_checks.without_repeats, search.hits, copies.of)
                if len(kept) < len(search.hits):
                    self._backend.warnings.add(search_checks.REPEATS)
                    search.hits = kept

    async def _check_by_searching(self) -> None:
        """With no listing, a scope that was emptied meanwhile shows by no longer finding what it found."""
        with_hits = [id for id, search in self.made.items() if search.hits]
        if 0 < len(with_hits) < len(self.made):
            query, depth = self._questions[with_hits[0]].text, context.depth(self._settings)
            search = partial(self._backend.search, self._scope.name, query, depth)
            async with self._backend.searchable(self._scope.name):
                found = await self._calls.call(search)
            if not found:
                raise await _abandon_scope(self._job, self._scope, _LOST)

    async def _check_listing(self, listing: Listing, stored: Sequence[Memory]) -> None:
        before, now = self._scope.listed or 0, listing.memories
        if not (listing.complete and self._scope.listing_complete):  # Only its length can be compared.
            if len(now) < _KEPT * before:
                await self._check_kept(now, stored)
            return
        await self._check_kept(now, stored)
        chunks = {None, *(memory.chunk for memory in stored)}
        unmarked = chunks == {None} and self._scope.chunks_without_memories
        if len(now) > before and (unmarked or any(memory.chunk not in chunks for memory in now)):
            self._backend.warnings.add(
                "Writes were still showing up after the searches had begun. Have the backend reply to a "
                "write once it can be found, or raise the arm's timeout."
            )
        ids = {memory.id for memory in (*stored, *now)}
        unlisted = [h.memory for each in self.made.values() for h in each.hits if h.memory.id not in ids]
        if unlisted and self._job.settings.ingest.strategy != "native":
            drafts = await audit.sent(self._job, self._backend)
            if await asyncio.to_thread(search_checks.any_unwritten, unlisted, drafts):
                self._backend.warnings.add(search_checks.UNLISTED)

    async def _check_kept(self, now: Sequence[Memory], stored: Sequence[Memory]) -> None:
        writes = [lost_writes.Write(memory.chunk, memory.text, memory.id) for memory in stored]
        native = self._job.settings.ingest.strategy == "native"
        found = await asyncio.to_thread(lost_writes.examine, writes, now, native=native)
        if found.lost > (1 - _KEPT) * found.checked:
            raise await _abandon_scope(self._job, self._scope, _LOST)
        if found.lost:
            self._backend.warnings.add(
                f"{found.lost} of {found.checked} memories were gone from the backend by the last search."
            )
        elif len(now) < (self._scope.listed or 0):
            self._backend.notes.add("The backend merged or dropped some memories during the searches.")


async def _report_empty(job: Job, scope: Scope, notes: set[str], *, stored: bool) -> None:
    what = "every search of a conversation came back empty" if stored else "a conversation stored nothing"
    extracted = (await job.read(outputs.extractions, job.work.ingest_id)).values()
    no_facts = job.settings.ingest.strategy == "facts" and all(each.facts == () for each in extracted)
    # That is the arm's own result. Leaving its questions out would overstate its score.
    if no_facts or not scope.written:
        notes.add("Nothing was stored, as the filters or the extractor kept nothing.")
        return
    if job.settings.answer.allow_empty:
        notes.add(f"{what.capitalize()}.")
        return
    cause = f"{what}, so no answer was asked for; if that is expected, set allow_empty = true on the arm"
    raise Failure(cause) if stored else await _abandon_scope(job, scope, cause)


async def _abandon_scope(job: Job, scope: Scope, cause: str) -> Failure:
    if await job.write(scopes.give_up, scope.name):
        return Failure(cause)
    return Failure(f"{cause}; other answers depend on this scope, so only `run --revise` ingests it again")


def _traced(hit: Hit, origins: Mapping[str, Memory]) -> Hit:
    origin = origins.get(hit.memory.id)
    if origin is None:
        return hit
    # A later write that repeats a memory adds to its sources, which only the hit can tell.
    later = tuple(at for at in hit.memory.sources or () if at not in (origin.sources or ()))
    sources = (*(origin.sources or ()), *later) if later else origin.sources
    return replace(hit, memory=replace(origin, text=hit.memory.text, sources=sources))
