"""The REST contract in docs/reference/backend-interface.md. Each request suits both servers named there."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from pydantic import ConfigDict, model_validator

from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings, digest
from models.sweep_file import Section
from worker.faults import Failure, Fault, Invalid, Transient
from worker.memory.backend import BY_SCOPE, SILENT_CAPS, Backend, Traits
from worker.memory.backends.described.backend import Described
from worker.memory.provenance import mark, marked
from worker.memory.rest import NoRoute, NotFound, Rest
from worker.memory.search_checks import are_distances, by_score

if TYPE_CHECKING:
    from worker.execution.services import Services

_MOST = 1000  # Results that either server will give.
_SCOPE = "memsweep_scope"  # In metadata, for a server whose hits have no user_id.
_PENDING = ("pending", "queued", "processing", "running", "accepted", "in_progress")


class _Server(Rest):
    def fault(self, status: int, headers: Mapping[str, str], text: str) -> Fault:
        """The official server answers 502 for any error of its own, with a `code`. It is no gateway."""
        fault = super().fault(status, headers, text)
        with suppress(ValueError):
            match json.loads(text):
                case {"code": "provider_bad_request"} if isinstance(fault, Transient):
                    return Failure(str(fault))  # Such as a text that is too long for its embedder.
                case {"code": str(), "request_id": str()} if status == 502 and isinstance(fault, Transient):
                    return Transient(str(fault), "ended")
        return fault


class Options(Section):
    model_config = ConfigDict(extra="allow")  # Changes to the description, which freezing checks.
    api: str | None = None

    @model_validator(mode="after")
    def _has_a_description_to_change(self) -> Self:
        if self.model_extra and self.api is None:
            raise ValueError(f"there is no option {min(self.model_extra)} unless api names a description")
        return self


class Http(Backend):
    """An arm with a description gets a `Described` instead."""

    # One real server's scope delete wipes every user, so that is the user's choice: `delete_scope`.
    traits = Traits(url=True, native=True, max_top_k=_MOST, unsorted=True)
    Options = Options

    def __new__(cls, settings: BackendSettings, services: "Services") -> Any:
        return Described(settings, services) if settings.api else super().__new__(cls)

    @classmethod
    def traits_for(cls, settings: BackendSettings) -> Traits:
        return Described.traits_for(settings) if settings.api else cls.traits

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        rest = _Server(settings, services, lambda key: {"X-API-Key": key})
        self._request, self._exchange, self._who = rest.request, rest.exchange, rest.who

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        first = drafts[0]
        native = first.kind == "native"
        turns = (
            [(m.role, m.content) for m in first.messages] if native else [("user", d.text) for d in drafts]
        )
        body: dict[str, Any] = {
            "messages": [{"role": role, "content": text} for role, text in turns],
            "user_id": scope,
            "metadata": mark(first) | {_SCOPE: scope},
        }
        if first.time:
            body["timestamp"] = int(first.time.replace(tzinfo=UTC).timestamp())
        if not native:
            body["infer"] = False
        status, reply = await self._exchange("POST", "/memories", json=body)
        has_results = isinstance(reply, list) or (isinstance(reply, dict) and "results" in reply)
        items = self._results(reply, text_needed=False) if has_results else []
        if not has_results or status == 202 or any(map(_is_pending, [reply, *items])):
            self.unconfirmed = True  # The listing will tell what it kept.
            items = [item for item in items if _text(item)]
        self.revised |= {_memory(item).id for item in items if _event(item) != "ADD"}
        made = [_memory(item) for item in items if _event(item) != "DELETE"]
        origins = drafts if len(made) == len(drafts) else [first] * len(made)
        return [Memory.of(draft, memory.id, memory.text) for draft, memory in zip(origins, made, strict=True)]

    async def listing(self, scope: str) -> Listing | None:
        try:
            reply = await self._request("GET", "/memories", params={"user_id": scope, "top_k": _MOST})
            found = tuple(map(_memory, self._results(reply)))
        except NoRoute:
            return None
        except Fault as fault:
            fault.args = (f"GET /memories of {fault}",)
            raise
        has_more = isinstance(reply, dict) and any(map(reply.get, ("next", "next_cursor", "has_more")))
        return Listing(found, complete=not has_more and len(found) not in SILENT_CAPS)

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        count = min(top_k, _MOST)
        body = {"query": query, "user_id": scope, "limit": count, "top_k": count, "threshold": 0}
        items = self._results(await self._request("POST", "/search", json=body))
        hits = [Hit(_memory(item), _score(item), scope=_owner(item)) for item in items]
        return hits if are_distances([hits]) else by_score(hits)

    async def delete(self, scope: str, id: str) -> None:
        if not id.strip("."):  # The path would be that of every memory.
            raise Failure(f"{self._who}: it gave a memory no id to delete it by")
        try:
            with suppress(NotFound):
                await self._request("DELETE", f"/memories/{quote(id, safe='', errors='replace')}")
        except NoRoute:
            raise Failure(f"{self._who}: it cannot delete by id; {BY_SCOPE}") from None

    async def delete_scope(self, scope: str) -> None:
        await self._request("DELETE", "/memories", params={"user_id": scope})

    def _results(self, reply: Any, text_needed: bool = True) -> list[dict[str, Any]]:
        items = reply.get("results") if isinstance(reply, dict) else reply
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise Invalid(f"{self._who}: its reply has no list of results")
        if text_needed and not all(isinstance(item.get("memory", item.get("data")), str) for item in items):
            raise Failure(f"{self._who}: a result has no text under 'memory'")
        return items


def _memory(item: dict[str, Any]) -> Memory:
    text = _text(item)
    return marked(digest(text) if item.get("id") is None else str(item["id"]), text, item.get("metadata"))


def _text(item: dict[str, Any]) -> str:
    return str(item.get("memory", item.get("data")) or "")


def _event(item: dict[str, Any]) -> str:
    return str(item.get("event") or "ADD").upper()


def _is_pending(reply: object) -> bool:
    return isinstance(reply, dict) and str(reply.get("status")).lower() in _PENDING


def _owner(item: dict[str, Any]) -> str | None:
    metadata = item.get("metadata")
    owner = (isinstance(metadata, dict) and metadata.get(_SCOPE)) or item.get("user_id")
    return owner if owner and isinstance(owner, str) else None


def _score(item: dict[str, Any]) -> float | None:
    score = item.get("score")
    return float(score) if isinstance(score, int | float) and abs(score) < float("inf") else None
