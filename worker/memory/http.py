"""The mem0-style REST contract. Each request suits both the benchmark fork's server and the official one."""

from collections.abc import Sequence
from datetime import UTC
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings, digest
from worker.faults import Failure
from worker.memory.backend import BY_SCOPE, Backend, Traits
from worker.memory.marks import mark, marked
from worker.memory.rest import NoRoute, Rest

if TYPE_CHECKING:
    from worker.services import Services

_MOST = 1000  # Results that either server will give.
_SILENT_CAPS = (20, 100, _MOST)  # Neither pages, so a listing of just this length may have been cut.


class Http(Backend):
    # One real server's scope delete wipes every user, so that is the user's choice: `delete_scope`.
    traits = Traits(url=True, native=True, max_top_k=_MOST)

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        rest = Rest(settings, services, lambda key: {"X-API-Key": key})
        self._request, self._who = rest.request, rest.who

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        first = drafts[0]
        native = first.kind == "native"
        said = [(m.role, m.content) for m in first.messages] if native else [("user", d.text) for d in drafts]
        body: dict[str, Any] = {
            "messages": [{"role": role, "content": text} for role, text in said],
            "user_id": scope,
            "metadata": mark(first),
        }
        if first.time:
            body["timestamp"] = int(first.time.replace(tzinfo=UTC).timestamp())
        if not native:
            body["infer"] = False
        reply = await self._request("POST", "/memories", json=body)
        if not isinstance(reply, list) and not (isinstance(reply, dict) and "results" in reply):
            return []  # A shim may only acknowledge. The listing then tells what it kept.
        made = [
            _memory(item) for item in self._results(reply, text_needed=False) if item.get("event") != "DELETE"
        ]
        origins = drafts if len(made) == len(drafts) else [first] * len(made)
        return [Memory.of(draft, memory.id, memory.text) for draft, memory in zip(origins, made, strict=True)]

    async def listing(self, scope: str) -> Listing | None:
        try:
            reply = await self._request("GET", "/memories", params={"user_id": scope, "top_k": _MOST})
        except NoRoute:
            return None
        found = tuple(map(_memory, self._results(reply)))
        return Listing(found, complete=len(found) not in _SILENT_CAPS)

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        count = min(top_k, _MOST)
        body = {"query": query, "user_id": scope, "limit": count, "top_k": count, "threshold": 0}
        items = self._results(await self._request("POST", "/search", json=body))
        hits = [Hit(_memory(item), _score(item)) for item in items]
        scored = all(hit.score is not None for hit in hits)
        return sorted(hits, key=lambda hit: -(hit.score or 0)) if scored else hits

    async def delete(self, scope: str, id: str) -> None:
        if not id.strip("."):  # The path would be that of every memory.
            raise Failure(f"{self._who}: it gave a memory no id to delete it by")
        try:
            await self._request("DELETE", f"/memories/{quote(id, safe='', errors='replace')}")
        except NoRoute as missing:
            if missing.status != 404:
                raise Failure(f"{self._who}: it cannot delete by id; {BY_SCOPE}") from None

    async def delete_scope(self, scope: str) -> None:
        await self._request("DELETE", "/memories", params={"user_id": scope})

    def _results(self, reply: Any, text_needed: bool = True) -> list[dict[str, Any]]:
        items = reply.get("results") if isinstance(reply, dict) else reply
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise Failure(f"{self._who}: its reply has no list of results")
        if text_needed and not all(isinstance(item.get("memory", item.get("data")), str) for item in items):
            raise Failure(f"{self._who}: a result has no text under 'memory'")
        return items


def _memory(item: dict[str, Any]) -> Memory:
    text = str(item.get("memory", item.get("data")) or "")
    return marked(digest(text) if item.get("id") is None else str(item["id"]), text, item.get("metadata"))


def _score(item: dict[str, Any]) -> float | None:
    score = item.get("score")
    return float(score) if isinstance(score, int | float) and abs(score) < float("inf") else None
