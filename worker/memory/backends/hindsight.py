"""Hindsight, by its REST interface. A scope is a bank: a filter by tag would let untagged memories in."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from typing import TYPE_CHECKING, Any, Literal, get_args
from urllib.parse import quote

from pydantic import AliasChoices, BaseModel, Field, JsonValue, PositiveFloat

from models.memory import Draft, Hit, Kind, Listing, Memory, estimate_tokens
from models.settings import BackendSettings, digest
from models.sweep_file import Section
from worker.calls.retry import polling
from worker.calls.waits import backlog
from worker.faults import Blocked, Failure
from worker.memory.backend import Backend, Traits
from worker.memory.provenance import mark, marked
from worker.memory.rest import NoRoute, NotFound, Rest, Shape

if TYPE_CHECKING:
    from worker.execution.services import Services

_AS_WRITTEN = {"retain_extraction_mode": "chunks", "enable_observations": False}
_PAGE = 100
_QUERY_TOKENS = 500
_TOKENS_PER_RESULT = 3000  # It cuts text at 3,000 characters. Recall has a token budget, and no top-k.
_KINDS = {kind: kind for kind in get_args(Kind)}


class Options(Section):
    budget: Literal["low", "mid", "high"] = "mid"
    types: list[Literal["world", "experience", "observation"]] | None = None
    bank: dict[str, JsonValue] = {}
    settle_minutes: PositiveFloat = 60


class _Scores(BaseModel):
    final: float | None = None


class _Item(BaseModel):
    id: str
    text: str
    document_id: str | None = None
    metadata: dict[str, Any] | None = None
    # An observation's facts. Recall and the listing have different names for them.
    source_fact_ids: list[str] | None = Field(
        None, validation_alias=AliasChoices("source_fact_ids", "source_memory_ids")
    )
    scores: _Scores | None = None


class _Page(BaseModel):
    items: list[_Item]
    total: int


class _Recall(BaseModel):
    results: list[_Item]
    source_facts: dict[str, _Item] | None = None


class _Retained(BaseModel):
    success: Literal[True]


class _Stats(BaseModel):
    total_documents: int
    pending_operations: int
    failed_operations: int
    pending_consolidation: int = 0
    failed_consolidation: int = 0
    operations_by_status: dict[str, int] = {}


class _Config(BaseModel):
    config: dict[str, Any]


class Hindsight(Backend):
    traits = Traits(url=True, native=True, dates=True, source_ids=True, safe_retries=True, scope_delete=True)
    Options = Options
    search_options = ("budget", "types")

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        self._rest, self._options = Rest(settings, services), Options.model_validate(settings.options)
        self._prepared: set[str] = set()
        self._acknowledged: dict[str, set[str]] = defaultdict(set)  # Document ids, by scope.

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        updates = ({} if drafts[0].kind == "native" else _AS_WRITTEN) | self._options.bank
        if updates and scope not in self._prepared:
            await self._configure(scope, updates)
            self._prepared.add(scope)
        documents = [_document(draft) for draft in drafts]
        body = {"items": documents, "async": False}
        await self._rest.read(_Retained, "POST", f"{_bank(scope)}/memories", json=body)
        self._acknowledged[scope].update(document["document_id"] for document in documents)
        return []  # It tells no ids. The listing does.

    async def settle(self, scope: str) -> None:
        """Observations are built in the background, even after a write that was waited for."""
        with backlog(self._rest.who) as report:
            stats = await self._wait_for_bank(scope, report)
        # A document is kept even where no fact was found in it, and merging facts does not remove it.
        if (stats.total_documents if stats else 0) < len(self._acknowledged[scope]):
            self.warnings.add("Hindsight lost writes: the bank holds fewer documents than it acknowledged.")

    async def _wait_for_bank(self, scope: str, report: Callable[[int, str], None]) -> _Stats | None:
        async for _ in polling(60 * self._options.settle_minutes, 0.2, 5):
            # Without `refresh`, the counts may be a minute old.
            if not (stats := await self._of_bank(_Stats, "GET", scope, "/stats", params={"refresh": "true"})):
                return None
            if stats.failed_operations or stats.failed_consolidation:
                raise Failure(
                    f"{self._rest.who}: its work in the background failed; see its log, "
                    "retry the bank's failed operations there, and rerun"
                )
            busy = stats.pending_operations or stats.operations_by_status.get("processing")
            if not busy and not (stats.pending_consolidation and await self._consolidates(scope)):
                return stats
            left = stats.pending_operations + stats.pending_consolidation
            report(left, f"pending operations and consolidations: {left:,}")
        raise Failure(f"{self._rest.who}: still at work after options.settle_minutes; rerun to wait on")

    async def listing(self, scope: str) -> Listing:
        found: dict[str, _Item] = {}
        offset = 0
        while page := await self._of_bank(
            _Page, "GET", scope, "/memories/list", params={"limit": _PAGE, "offset": offset}
        ):
            found |= {item.id: item for item in page.items}
            if not page.items or (offset := offset + len(page.items)) >= page.total:
                break
        memories = tuple(_traced(item, found) for item in found.values())
        return Listing(memories, complete=len(found) == (page.total if page else 0))

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        body = self._options.model_dump(include={"budget", "types"}, exclude_none=True) | {
            "query": query,
            "max_tokens": top_k * _TOKENS_PER_RESULT,
            "include": {"entities": None, "source_facts": {"max_tokens": -1}},
        }
        if estimate_tokens(query) > _QUERY_TOKENS:
            self.notes.add("Hindsight reads only the first 500 tokens of a question, and some are longer.")
        if not (found := await self._of_bank(_Recall, "POST", scope, "/memories/recall", json=body)):
            return []
        return [
            Hit(_traced(item, found.source_facts or {}), item.scores.final if item.scores else None)
            for item in found.results[:top_k]
        ]

    async def delete_scope(self, scope: str) -> None:
        self._prepared.discard(scope)
        self._acknowledged.pop(scope, None)
        await self._rest.request("DELETE", _bank(scope))

    async def _configure(self, scope: str, updates: Mapping[str, object]) -> None:
        await self._rest.request("PUT", _bank(scope), json={})
        try:
            await self._rest.request("PATCH", f"{_bank(scope)}/config", json={"updates": updates})
        except NoRoute:
            raise Blocked(
                f"{self._rest.who}: it does not let a bank be configured, which this arm needs; "
                "start it with HINDSIGHT_API_ENABLE_BANK_CONFIG_API=true"
            ) from None

    async def _consolidates(self, scope: str) -> bool:
        """With observations off, facts count as waiting for ever."""
        found = await self._of_bank(_Config, "GET", scope, "/config")
        switches = ("enable_observations", "enable_auto_consolidation")
        return not found or all(found.config.get(name, True) for name in switches)

    async def _of_bank(
        self, shape: type[Shape], method: str, scope: str, path: str, **options: Any
    ) -> Shape | None:
        """None if there is no such bank."""
        with suppress(NotFound):
            return await self._rest.read(shape, method, _bank(scope) + path, **options)
        # A wrong address gives 404 too, and must not pass for an empty bank.
        await self._rest.request("GET", "/v1/version")
        return None


def _bank(scope: str) -> str:
    return f"/v1/default/banks/{quote(scope, safe='')}"


def _document(draft: Draft) -> dict[str, Any]:
    return {
        "content": draft.text,
        # A write replaces all that came with the same id: so a retry is safe, and each draft needs its own.
        "document_id": f"{draft.kind}-{draft.index}-{digest(draft.chunk, draft.text)}",
        "timestamp": draft.time.replace(tzinfo=UTC).isoformat() if draft.time else "unset",  # Or it is now.
        "metadata": mark(draft),
    }


def _memory(item: _Item) -> Memory:
    memory = marked(item.id, item.text, item.metadata)
    match (item.document_id or "").split("-"):
        case [kind, index, _] if index.isdecimal():
            return replace(memory, kind=_KINDS.get(kind), index=int(index))
    return memory


def _traced(item: _Item, facts: dict[str, _Item]) -> Memory:
    """An observation comes from the messages of all its facts, and dates from the last."""
    origins = [_memory(facts[id]) for id in item.source_fact_ids or () if id in facts]
    if not origins or any(origin.sources is None for origin in origins):
        return _memory(item)
    last = max(origins, key=lambda origin: origin.chunk or 0)
    sources = sorted({source for origin in origins for source in origin.sources or ()})
    return replace(last, id=item.id, text=item.text, sources=tuple(sources))
