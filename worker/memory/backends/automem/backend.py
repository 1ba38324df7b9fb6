"""AutoMem 0.16.1, over its REST interface. A scope is a tag."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import quote

from pydantic import BaseModel, FiniteFloat

from models.memory import Draft, Hit, Kind, Listing, Memory
from models.settings import BackendSettings
from worker.calls.retry import polling, with_retries
from worker.calls.waits import backlog
from worker.faults import Failure, Fault, Transient
from worker.memory.backend import Backend, Traits
from worker.memory.backends.automem.options import MOST_HITS, VERBATIM, Options
from worker.memory.provenance import mark, marked
from worker.memory.rest import NotFound, Rest
from worker.memory.search_checks import by_score

if TYPE_CHECKING:
    from worker.execution.services import Services

_BATCH, _PAGE = 500, 200
_EXPANDED = ("relation", "entity_expansion")
_PIECE = "memsweep_piece"
_RANKED = 256  # Characters. The server ranks by the words of any string in metadata that is no longer.
# A placeholder is uniform from 0 to 1, so its cosine with (1, 1, ...) is 0.866. A real vector's is near 0.
_PLACEHOLDER_COSINES = (0.82, 0.91)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # One of these fails a whole batch, as a 500.
_KINDS = get_args(Kind)
_STILL_ENRICHING = (
    "AutoMem had not finished enriching when the searches began. Raise settle_seconds, then use `run --new`."
)
_NEVER_ENRICHED = (
    "AutoMem never enriched some memories: it restarted, which loses its queue, or its enrichment failed. "
    "Check its log, then use `run --new`."
)


class _Stored(BaseModel):
    """Leaves out summaries, relations and enrichment, which quote other scopes."""

    id: str = ""  # A vector hit has none here.
    content: str
    tags: list[str]
    timestamp: datetime | None = None
    metadata: dict[str, Any] | None = None
    processed: bool | None = None  # Whether enrichment is done. A vector hit does not tell.


class _Batch(BaseModel):
    memory_ids: list[str]
    qdrant: str | None = None


class _Page(BaseModel):
    memories: list[_Stored]
    has_more: bool


class _Result(BaseModel):
    id: str
    memory: _Stored
    score: FiniteFloat | None = None
    match_type: str | None = None
    match_score: FiniteFloat | None = None  # Of a vector hit, its cosine.
    deduped_from: list[Any] = []  # With its own id, which is alone if it was only found in two ways.


class _Recall(BaseModel):
    results: list[_Result]
    vector_search: dict[str, Any] = {}
    score_filter: dict[str, Any] = {}
    state_filter: dict[str, Any] = {}

    def count_if_short(self, limit: int) -> int | None:
        """How many memories the results stand for, if that is under the limit and no filter explains it."""
        filtered = self.score_filter.get("filtered_count") or self.state_filter.get("suppressed_count")
        # The server's RECALL_MIN_SCORE drops results without counting them.
        filtered = filtered or (self.score_filter.get("min_score") and limit <= MOST_HITS)
        count = sum(len(each.deduped_from) or 1 for each in self.results if each.match_type not in _EXPANDED)
        return count if count < limit and self.vector_search.get("matched") and not filtered else None


class _Enrichment(BaseModel):
    status: str
    queue_depth: int
    pending: int
    inflight: int


class _Health(BaseModel):
    falkordb: str
    qdrant: str
    memory_count: int | None
    vector_count: int | None
    sync_status: str
    enrichment: _Enrichment
    vector_dimensions: dict[str, Any] = {}

    @property
    def enriching(self) -> bool:
        queue = self.enrichment
        return queue.status == "running" and any((queue.queue_depth, queue.pending, queue.inflight))

    @property
    def backlog(self) -> tuple[int, str]:
        to_enrich = max(self.enrichment.queue_depth, self.enrichment.pending) + self.enrichment.inflight
        to_embed = max(0, (self.memory_count or 0) - (self.vector_count or 0))
        return to_enrich + to_embed, f"enrichment: {to_enrich:,} queued; sync_status: {self.sync_status}"


class AutoMem(Backend):
    traits = Traits(
        url=True,
        dates=True,
        source_ids=True,
        scope_delete=True,
        max_chars=VERBATIM,
        max_top_k=MOST_HITS,
        chunks_per_write=16,
        undeletable="Pattern nodes with frequent words of the data, and MetaPattern memories that quote it",
    )
    Options = Options
    search_options = ("adaptive_floor", "recall", "recall_max_limit")

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        self._options = Options.model_validate(settings.options)
        self._settle_seconds = (
            self._options.settle_seconds if settings.settle_seconds is None else settings.settle_seconds
        )
        self.traits = self.traits_for(settings)
        self._rest = Rest(settings, services)
        self._who = self._rest.who
        self._embedded: Counter[str] = Counter()  # By scope, the vectors that a reply said were stored.
        self._queued: set[str] = set()  # Scopes with vectors that were queued.
        self._has_expanded = False
        self._fewest: dict[str, int] = {}  # By scope, the fewest memories of a search that came back short.

    @classmethod
    def freeze(cls, settings: BackendSettings) -> BackendSettings:
        seconds = Options.model_validate(settings.options).settle_seconds
        options = {name: value for name, value in settings.options.items() if name != "settle_seconds"}
        return settings.model_copy(update={"options": options, "settle_seconds": seconds})

    @classmethod
    def traits_for(cls, settings: BackendSettings) -> Traits:
        options = Options.model_validate(settings.options)
        return replace(cls.traits, max_chars=options.max_chars, max_top_k=options.recall_max_limit)

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        if any(len(draft.text) > VERBATIM for draft in drafts):
            self.notes.add(f"AutoMem may summarise the memories of over {VERBATIM} characters.")
        if any(_UNSTORABLE.search(draft.text) for draft in drafts):
            self.notes.add("AutoMem cannot store NUL or half of a surrogate pair, so each became U+FFFD.")
            drafts = [replace(draft, text=_storable(draft.text)) for draft in drafts]
        written: list[Memory] = []
        for start in range(0, len(drafts), _BATCH):
            try:
                written += await self._add_batch(scope, drafts[start : start + _BATCH])
            except Fault as fault:
                if written:  # Whatever became of this request, sending the write again doubles the others.
                    raise Transient(f"{fault}, part-way through a write", "unknown") from None
                raise
        return written

    async def _add_batch(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        items = [_item(scope, draft, self._options.type) for draft in drafts]
        reply = await self._rest.request("POST", "/memory/batch", json={"memories": items})
        try:
            batch = _Batch.model_validate(reply)
            made = [Memory.of(d, id, d.text) for d, id in zip(drafts, batch.memory_ids, strict=True)]
        except ValueError:
            raise Transient(f"{self._who}: its reply has no id for each memory", "unknown") from None
        if batch.qdrant == f"stored ({len(drafts)})":
            self._embedded[scope] += len(drafts)
        elif "queued" in (batch.qdrant or ""):
            self._queued.add(scope)
        return made

    async def settle(self, scope: str) -> None:
        health = await self._wait_for_queues(scope)
        # The queue dies with the server's process, so only the memories tell whether they were enriched.
        stored, _ = await self._stored(scope)
        if any(each.processed is False for each in stored):
            self.warnings.add(_STILL_ENRICHING if health.enriching else _NEVER_ENRICHED)
        if health.sync_status == "orphaned_vectors" and self._embedded[scope] < len(stored):
            # With no reply that queued vectors, this is only an ingest that another worker began.
            remarks = self.warnings if scope in self._queued else self.notes
            remarks.add("AutoMem holds orphaned vectors, so it is not known that every memory had one.")
        if health.vector_dimensions.get("mismatch"):
            self.notes.add("AutoMem took its vectors' size from its collection, and not from VECTOR_SIZE.")
        if stored and (size := health.vector_dimensions.get("collection")):
            await self._look_for_placeholders(scope, size)

    async def _wait_for_queues(self, scope: str) -> _Health:
        """Waits for the server's queues. It shows them only as a whole, so others' work counts too."""
        all_embedded = None
        with backlog(self._who) as report:
            async for _ in polling(self._settle_seconds, 0.05, 2):
                health = await self._health()
                if health.sync_status == "drift_detected" and all_embedded is None:
                    all_embedded = self._embedded[scope] >= len((await self.listing(scope)).memories)
                embedding = health.sync_status == "drift_detected" and not all_embedded
                if not (embedding or health.enriching):
                    break
                report(*health.backlog)
        if embedding:
            raise Failure(
                f"{self._who}: vectors are still missing after {self._settle_seconds:g} s; "
                "check its embedder and Qdrant, then rerun"
            )
        return health

    async def _health(self) -> _Health:
        """A store that was reached once is "connected" for ever. One that is down has no count."""
        health = await self._rest.read(_Health, "GET", "/health")
        if health.falkordb != "connected" or health.memory_count is None:
            raise Transient(f"{self._who}: its graph store is down; check its FalkorDB", "unsent")
        if health.qdrant == "connected" and health.vector_count is None:
            raise Transient(f"{self._who}: its vector store is down; check its Qdrant", "unsent")
        return health

    async def _look_for_placeholders(self, scope: str, size: int) -> None:
        """When its embedder fails, the server stores random vectors and replies as if all were well."""
        try:
            reply = await self._recall(scope, 5, {"embedding": ",".join("1" * size)})
        except Failure:  # A proxy may refuse so long an address.
            self.notes.add("AutoMem refused a search by vector, so its embedder could not be checked.")
            return
        least, most = _PLACEHOLDER_COSINES
        if any(least < (each.match_score or 0) < most for each in reply.results):
            self.warnings.add(
                "AutoMem stored random vectors for some memories, as it does when its embedder fails. "
                "Check its log, then use `run --new`."
            )

    async def listing(self, scope: str) -> Listing:
        stored, complete = await self._stored(scope)
        return Listing(tuple(self._memory(each.id, each, scope) for each in stored), complete)

    async def _stored(self, scope: str) -> tuple[list[_Stored], bool]:
        """The scope's memories, and whether they are surely all."""
        found: dict[str, _Stored] = {}
        offset = 0
        while True:
            page = await self._page(scope, offset, _PAGE)
            before, offset = len(found), offset + len(page.memories)
            found |= {each.id: each for each in page.memories}
            if not page.has_more or len(found) == before:
                # A memory met twice shows that the pages shifted, and another may have been missed.
                return list(found.values()), not page.has_more and len(found) == offset

    async def _page(self, scope: str, offset: int, limit: int) -> _Page:
        params = {"tags": _tag(scope), "limit": limit, "offset": offset}
        return await self._rest.read(_Page, "GET", "/memory/by-tag", params=params)

    @asynccontextmanager
    async def searchable(self, scope: str) -> AsyncIterator[None]:
        """The server cuts a limit silently. That shows as a short reply from a scope that holds more."""
        yield
        recall = self._options.recall
        if (recall.expand_relations or recall.expand_entities) and not self._has_expanded:
            self.notes.add("AutoMem's expansion added nothing to any search of a conversation.")
        if (fewest := self._fewest.pop(scope, None)) is None:
            return
        if (await with_retries(partial(self._page, scope, fewest, 1))).memories:
            self.warnings.add(
                f"AutoMem gave as few as {fewest} results where more were asked for and stored. Raise the "
                "server's RECALL_MAX_LIMIT, or lower options.recall_max_limit, then use `run --new`."
            )

    async def search_all(self, query: str, top_k: int) -> list[Hit]:
        return await self.search(None, query, top_k)

    async def search(self, scope: str | None, query: str, top_k: int) -> list[Hit]:
        limit, recall = min(top_k, self._options.recall_max_limit), self._options.recall
        for name in recall.model_extra or ():
            self.notes.add(f"AutoMem was sent the recall parameter {name}, which version 0.16.1 ignores.")
        reply = await self._search(scope, limit, {**recall.as_query(), "query": _storable(query)})
        if scope is not None and (count := reply.count_if_short(limit)) is not None:
            self._fewest[scope] = min(count, self._fewest.get(scope, count))
        hits = [Hit(self._memory(each.id, each.memory, scope), each.score) for each in reply.results]
        if not any(each.match_type in _EXPANDED for each in reply.results):
            return hits
        self._has_expanded = True
        if len(hits) > top_k:
            self.notes.add("AutoMem's expansion went beyond top_k, so the lowest scores were left out.")
        return by_score(
            hits
        )  # They come after the limit's worth of other results, where top_k cuts them all.

    async def _search(self, scope: str | None, limit: int, sought: Mapping[str, Any]) -> _Recall:
        reply, query = await self._recall(scope, limit, sought), sought["query"]
        if reply.vector_search.get("enabled") is False:
            self.warnings.add("AutoMem had no vector store, and searched by keyword only. Check its Qdrant.")
        elif reply.vector_search.get("matched") is False and query.strip() not in ("", "*"):
            # A vector search has no threshold, so it matches unless the scope is empty or the search failed.
            if reply.results:
                raise Transient(f"{self._who}: its vector search failed; check its Qdrant", "ended")
            await self._health()
        if any(len(result.deduped_from) > 1 for result in reply.results):  # Not counted in dedup_removed.
            self.notes.add("AutoMem merged results that begin alike; it ignores all but ASCII in comparing.")
        return reply

    async def _recall(self, scope: str | None, limit: int, sought: Mapping[str, Any]) -> _Recall:
        params = {
            "limit": limit,
            "current_only": "false",  # Or a date after the server's today hides a memory from keyword search.
            "adaptive_floor": str(self._options.adaptive_floor).lower(),
            **sought,
        }
        if scope is not None:
            params |= {"tags": _tag(scope), "tag_match": "exact", "expand_respect_tags": "true"}
        return await self._rest.read(_Recall, "GET", "/recall", params=params)

    async def delete(self, scope: str, id: str) -> None:
        with suppress(NotFound):
            await self._rest.request("DELETE", f"/memory/{quote(id, safe='')}")

    async def delete_scope(self, scope: str) -> None:
        # The server only logs a failure to delete vectors, which hold the text too and are in no listing.
        # No later delete reaches them, so none is sent while Qdrant is down.
        await self._health()
        await self._rest.request("DELETE", "/memory/by-tag", params={"tags": _tag(scope)})
        if (await self._search(scope, 1, {"query": "memory"})).results:
            raise Failure(f"{self._who}: a search still finds memories after their delete; check its Qdrant")

    def _memory(self, id: str, stored: _Stored, scope: str | None) -> Memory:
        if scope is not None and _tag(scope) not in stored.tags:
            raise Failure(f"{self._who}: it gave a memory from outside the scope")
        memory = marked(id, stored.content, stored.metadata)
        # With no date given, the server's is only the hour of the ingest.
        if memory.time and (kept := stored.timestamp and _naive(stored.timestamp)) != memory.time:
            self.warnings.add("AutoMem changed the dates of some memories, so the answerer saw wrong ones.")
            memory = replace(memory, time=kept)
        match (stored.metadata or {}).get(_PIECE):
            case [int(index), int(kind), int(length)] if 0 <= kind < len(_KINDS):
                if len(stored.content) != length:  # A batch's reply gives no sign of it.
                    self.notes.add(
                        "AutoMem replaced some memories by summaries; a lower max_chars avoids it."
                    )
                return replace(memory, kind=_KINDS[kind], index=index)
        return memory


def _tag(scope: str) -> str:
    """The server reads capitals, commas, colons and slashes in a tag in ways of its own."""
    return scope if re.fullmatch("[a-z0-9-]+", scope) else f"memsweep-x{scope.encode().hex()}"


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def _item(scope: str, draft: Draft, type: str) -> dict[str, Any]:
    piece = [draft.index, _KINDS.index(draft.kind), len(draft.text.strip())]
    # Padded, or a question with a number in it would favour the chunk and the message of that number.
    origin = {key: value[0] + " " * _RANKED + value[1:] for key, value in mark(draft).items()}
    item = {
        "content": draft.text,
        "tags": [_tag(scope)],
        "metadata": {**origin, _PIECE: piece},
    }
    if type != "auto":  # Without one, the write may wait for a model to classify it.
        item["type"] = type
    if draft.time:  # Anything but an ISO string silently becomes now.
        item["timestamp"] = draft.time.replace(tzinfo=UTC).isoformat()
    return item


def _naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
