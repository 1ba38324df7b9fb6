"""AutoMem, over its REST interface. A scope is a tag."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args
from urllib.parse import quote

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeFloat, ValidationError

from models.memory import Draft, Hit, Kind, Listing, Memory
from models.settings import BackendSettings
from models.sweep_file import Section
from worker.faults import Failure, Fault, Transient
from worker.memory.backend import Backend, Traits
from worker.memory.marks import mark, marked
from worker.memory.rest import NoRoute, Rest

if TYPE_CHECKING:
    from worker.services import Services

R = TypeVar("R", bound=BaseModel)
_VERBATIM = 500  # Characters. A server with a model replaces a longer text by a summary.
_LONGEST = 2000
_BATCH, _PAGE, _MOST_HITS = 500, 200, 100
_PIECE = "memsweep_piece"  # Numbers only, since the server ranks by the words in metadata too.
_KINDS = get_args(Kind)


class _Stored(BaseModel):
    """Leaves out summaries, relations and enrichment, which quote other scopes."""

    id: str = ""  # A vector hit has none here.
    content: str
    tags: list[str]
    timestamp: datetime | None = None
    metadata: dict[str, Any] | None = None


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
    deduped_from: list[Any] | None = None


class _Recall(BaseModel):
    results: list[_Result]
    vector_search: dict[str, Any] = {}


class _Enrichment(BaseModel):
    status: str
    queue_depth: int
    pending: int
    inflight: int


class _Health(BaseModel):
    falkordb: str
    sync_status: str
    enrichment: _Enrichment
    vector_dimensions: dict[str, Any] = {}


class AutoMemOptions(Section):
    max_chars: Annotated[int, Field(ge=100, le=_LONGEST)] = _VERBATIM
    settle_seconds: NonNegativeFloat = 1800
    adaptive_floor: bool = False


class AutoMem(Backend):
    traits = Traits(
        url=True,
        dates=True,
        source_ids=True,
        scope_delete=True,
        max_chars=_VERBATIM,
        max_top_k=_MOST_HITS,
        chunks_per_write=16,
    )
    Options = AutoMemOptions

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        self._options = AutoMemOptions.model_validate(settings.options)
        self.traits = replace(self.traits, max_chars=self._options.max_chars)
        rest = Rest(settings, services)
        self._request, self._who = rest.request, rest.who
        self._embedded: Counter[str] = Counter()  # By scope, the vectors that a reply said were stored.
        self._queued: set[str] = set()  # Scopes with vectors that were put off.

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        if any(len(draft.text) > _VERBATIM for draft in drafts):
            self.notes.add(f"AutoMem may summarise the memories of over {_VERBATIM} characters.")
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
        items = [_item(scope, draft) for draft in drafts]
        reply = await self._request("POST", "/memory/batch", json={"memories": items})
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
        """The server tells of its queues only as a whole, so other people's work counts too."""
        deadline, pause, vouched = time.monotonic() + self._options.settle_seconds, 0.05, None
        while True:
            health = await self._get(_Health, "/health")  # The status is 200 whatever its health.
            if health.falkordb != "connected":
                raise Transient(f"{self._who}: its graph store is down", "unsent")
            if health.sync_status != "synced" and vouched is None:
                vouched = self._embedded[scope] >= len((await self.listing(scope)).memories)
            behind = ("drift_detected", "unknown") if scope in self._queued else ("drift_detected",)
            embedding = health.sync_status in behind and not vouched
            queue = health.enrichment
            unenriched = queue.queue_depth + queue.pending + queue.inflight
            if not (embedding or (unenriched and queue.status == "running")) or time.monotonic() >= deadline:
                break
            await asyncio.sleep(pause)
            pause = min(2 * pause, 2)
        if embedding:
            raise Failure(
                f"{self._who}: vectors are still missing after {self._options.settle_seconds:g} s; "
                "check its embedder and Qdrant, then rerun"
            )
        if unenriched:
            self.notes.add("AutoMem had not finished enriching when the searches began.")
        if health.sync_status == "orphaned_vectors" and not vouched:
            self.notes.add("AutoMem holds orphaned vectors, so it is not known that every memory had one.")
        if health.vector_dimensions.get("mismatch"):
            self.notes.add("AutoMem's embedder and its collection differ in their vectors' size.")

    async def listing(self, scope: str) -> Listing:
        found: dict[str, Memory] = {}
        offset = 0
        while True:
            page = await self._get(_Page, "/memory/by-tag", tags=_tag(scope), limit=_PAGE, offset=offset)
            before, offset = len(found), offset + len(page.memories)
            found |= {each.id: self._memory(each.id, each, scope) for each in page.memories}
            if not page.has_more or len(found) == before:
                # A memory met twice shows that the pages shifted, and another may have been missed.
                return Listing(tuple(found.values()), complete=not page.has_more and len(found) == offset)

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        return await self._recall(scope, query, top_k)

    async def search_all(self, query: str, top_k: int) -> list[Hit]:
        return await self._recall(None, query, top_k)

    async def _recall(self, scope: str | None, query: str, top_k: int) -> list[Hit]:
        reply = await self._get(
            _Recall,
            "/recall",
            query=query.encode(errors="replace").decode(),
            limit=min(top_k, _MOST_HITS),
            current_only="false",  # Or a date after the server's today hides a memory from keyword search.
            adaptive_floor=str(self._options.adaptive_floor).lower(),
            **({} if scope is None else {"tags": _tag(scope), "tag_match": "exact"}),
        )
        if reply.vector_search.get("enabled") is False:
            self.notes.add("AutoMem had no vector store, and searched by keyword only.")
        if any(result.deduped_from for result in reply.results):  # Its dedup_removed does not count these.
            self.notes.add("AutoMem merged results that begin alike; it ignores all but ASCII in comparing.")
        return [Hit(self._memory(each.id, each.memory, scope), each.score) for each in reply.results]

    async def delete(self, scope: str, id: str) -> None:
        try:
            await self._request("DELETE", f"/memory/{quote(id, safe='')}")
        except NoRoute as missing:
            if missing.status != 404:
                raise

    async def delete_scope(self, scope: str) -> None:
        await self._request("DELETE", "/memory/by-tag", params={"tags": _tag(scope)})
        # The server only logs a failure to delete vectors, which hold the text too and are in no listing.
        if await self.search(scope, "memory", 1):
            raise Failure(f"{self._who}: a search still finds memories after their delete; check its Qdrant")

    async def _get(self, shape: type[R], path: str, **params: str | int) -> R:
        try:
            return shape.model_validate(await self._request("GET", path, params=params))
        except ValidationError as invalid:
            field = ".".join(part for part in invalid.errors()[0]["loc"] if isinstance(part, str))
            raise Failure(
                f"{self._who}: its reply to {path} has no valid {field or 'object'}; check url"
            ) from None

    def _memory(self, id: str, stored: _Stored, scope: str | None) -> Memory:
        if scope is not None and _tag(scope) not in stored.tags:
            raise Failure(f"{self._who}: it gave a memory from outside the scope")
        memory = marked(id, stored.content, stored.metadata)
        # With no date given, the server's is only the hour of the ingest.
        if memory.time and (kept := stored.timestamp and _naive(stored.timestamp)) != memory.time:
            self.notes.add("AutoMem changed the dates of some memories.")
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


def _item(scope: str, draft: Draft) -> dict[str, Any]:
    piece = [draft.index, _KINDS.index(draft.kind), len(draft.text.strip())]
    item = {
        "content": draft.text,
        "tags": [_tag(scope)],
        "type": "Context",  # Or the write waits for a model to classify it.
        "metadata": {**mark(draft), _PIECE: piece},
    }
    if draft.time:  # Anything but an ISO string silently becomes now.
        item["timestamp"] = draft.time.replace(tzinfo=UTC).isoformat()
    return item


def _naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
