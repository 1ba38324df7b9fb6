"""The mem0-style REST contract. Each request suits both the benchmark fork's server and the official one."""

import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar

from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings, digest
from worker.faults import Blocked, Failure, Transient, api_key, classify, redact
from worker.memory.backend import Traits

if TYPE_CHECKING:
    from worker.services import Services

_MOST = 1000  # Results that either server will give.
_SILENT_CAPS = (20, 100, _MOST)  # Neither pages, so a listing of just this length may have been cut.
_MARK = "memsweep"


class _NoRoute(Blocked):
    pass


class Http:
    traits: ClassVar[Traits] = Traits(outside=True, native=True, safe_retries=False)

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        self._url, self._timeout, self._http = settings.url, settings.access.timeout, services.http
        self._who = f"backend {settings.url}"
        self._key = api_key(settings.access, self._who)

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        first = drafts[0]
        native = first.kind == "native"
        said = [(m.role, m.content) for m in first.messages] if native else [("user", d.text) for d in drafts]
        # Neither server keeps a timestamp, so the date goes into the text as well.
        date = f"[{first.time:%Y-%m-%d}] " if first.time else ""
        # The mark lets a listing show whether a write whose reply was lost took effect.
        mark = [first.chunk, first.sources, first.time and first.time.isoformat()]
        body: dict[str, Any] = {
            "messages": [
                {"role": role, "content": text if native and index else date + text}
                for index, (role, text) in enumerate(said)
            ],
            "user_id": scope,
            "metadata": {_MARK: json.dumps(mark)},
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
        except _NoRoute:
            return None
        found = tuple(map(_memory, self._results(reply)))
        return Listing(found, complete=len(found) not in _SILENT_CAPS)

    def searchable(self, scope: str) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        count = min(top_k, _MOST)
        body = {"query": query, "user_id": scope, "limit": count, "top_k": count, "threshold": 0}
        items = self._results(await self._request("POST", "/search", json=body))
        hits = [Hit(_memory(item), _score(item)) for item in items]
        scored = all(hit.score is not None for hit in hits)
        return sorted(hits, key=lambda hit: -(hit.score or 0)) if scored else hits

    def _results(self, reply: Any, text_needed: bool = True) -> list[dict[str, Any]]:
        items = reply.get("results") if isinstance(reply, dict) else reply
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise Failure(f"{self._who}: its reply has no list of results")
        if text_needed and not all(isinstance(item.get("memory", item.get("data")), str) for item in items):
            raise Failure(f"{self._who}: a result has no text under 'memory'")
        return items

    async def _request(self, method: str, path: str, **options: Any) -> Any:
        import aiohttp

        options["timeout"] = aiohttp.ClientTimeout(total=self._timeout)
        options["headers"] = {"X-API-Key": self._key} if self._key else {}
        try:
            async with self._http.request(
                method, f"{self._url}{path}", allow_redirects=False, **options
            ) as reply:
                text = redact(await reply.text(errors="replace"), self._key)
        except aiohttp.ClientConnectorError:
            raise Transient(f"{self._who}: cannot connect", "unsent") from None
        except TimeoutError:
            raise Transient(f"{self._who}: no reply within {self._timeout:g} s", "unknown", True) from None
        except aiohttp.ClientError:
            raise Transient(f"{self._who}: the connection was dropped", "unknown") from None
        if reply.status in (404, 405, 501) or 300 <= reply.status < 400:
            raise _NoRoute(f"{self._who}: HTTP {reply.status} for {method} {path}; check url")
        if reply.status >= 400:
            raise classify(self._who, reply.status, {k.lower(): v for k, v in reply.headers.items()}, text)
        try:
            return json.loads(text) if text else None
        except ValueError:
            raise Transient(f"{self._who}: its reply is not JSON", "ended") from None


def _memory(item: dict[str, Any]) -> Memory:
    text = str(item.get("memory", item.get("data")) or "")
    id = digest(text) if item.get("id") is None else str(item["id"])
    try:
        chunk, sources, time = json.loads(item["metadata"][_MARK])
        return Memory(id, text, None, time and datetime.fromisoformat(time), chunk, 0, tuple(sources))
    except (LookupError, TypeError, ValueError):
        return Memory(id, text)


def _score(item: dict[str, Any]) -> float | None:
    score = item.get("score")
    return float(score) if isinstance(score, int | float) and abs(score) < float("inf") else None
