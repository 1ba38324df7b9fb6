"""An AutoMem server, with the real one's traps. A test holds it to exchanges recorded from the real one."""

import asyncio
import json
import re
import time
import uuid
from collections import deque
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes.memory_server import Action, Request
from tests.fakes.server import Server


class Refused(Exception):
    pass


class AutoMemServer(Server):
    """Background work is counted in looks at `/health`, not in seconds: it takes `lag` of them."""

    def __init__(self, token=None, has_model=True, has_qdrant=True, lag=0):
        self.token, self.has_model, self.has_qdrant, self.lag = token, has_model, has_qdrant, lag
        self.memories, self.vectors = {}, {}  # By id. A vector carries its own copy of the memory.
        self.unembedded, self.unenriched = deque(), deque()
        self.defers_vectors = self.keeps_vectors = False
        self.soft_limit = 500
        self.requests, self.script = [], None
        self.edit = lambda path, reply: reply
        self.classified = self._enriched = self._looks = 0

    def plant(self, content, *tags, **more):
        """Someone else's memory, which has settled."""
        memory = self._store({"content": content, "tags": list(tags), "type": "Context", **more})
        self.unenriched.pop()
        self.vectors[memory["id"]] = memory
        return memory

    def catch_up(self):
        while self.unembedded:
            if memory := self.memories.get(self.unembedded.popleft()):
                self.vectors[memory["id"]] = memory
        while self.unenriched:
            self._enriched += 1
            if memory := self.memories.get(self.unenriched.popleft()):
                neighbours = [next(iter(self.memories.values()))["content"]]  # Of any scope.
                found = {"forced": False, "last_run": _now(), "patterns_detected": [], "temporal_links": 0}
                enrichment = found | {"semantic_neighbors": neighbours if len(self.memories) > 1 else []}
                memory["metadata"] = memory["metadata"] | {"entities": {}, "enrichment": enrichment}
                memory |= {"summary": memory["content"][:240], "processed": True}

    async def handle(self, request):
        data = await request.read()
        body = json.loads(data) if data else dict(request.query)
        self.requests.append(record := Request(request.method, request.path, body, time.monotonic()))
        action = (self.script and self.script(record)) or Action()
        await asyncio.sleep(action.before)
        try:
            if self.token and request.path != "/health":  # noqa: SIM102
                if request.headers.get("Authorization") != f"Bearer {self.token}":
                    raise Refused(401, "Unauthorized")
            reply = self._route(record, request.query.getall("tags", [])) if action.effect else None
            await asyncio.sleep(action.after)
            if action.status:
                raise Refused(action.status, "Scripted failure")
            record.status, reply = 201 if request.method == "POST" else 200, self.edit(request.path, reply)
        except Refused as refused:
            record.status, message = refused.args
            reply = {"status": "error", "code": record.status, "message": message}
        headers = {"retry-after-ms": "1"} if record.status == 429 else None
        return web.json_response(reply, status=record.status, headers=headers)

    def _route(self, request, tags):
        match request.method, request.path.split("/")[1:]:
            case "GET", ["health"]:
                return self._health()
            case "GET", ["enrichment", "status"]:
                return self._enrichment()
            case "GET", ["recall"]:
                reply = self._recall(request.body, [tag.lower() for tag in tags])
            case "POST", ["memory"]:
                reply = self._add(request.body)
            case "POST", ["memory", "batch"]:
                reply = self._add_batch(request.body["memories"])
            case "GET", ["memory", "by-tag"]:
                reply = self._page(request.body, tags)
            case "DELETE", ["memory", "by-tag"]:
                reply = {
                    "tags": tags,
                    "deleted_count": len([self._drop(m["id"]) for m in self._tagged(tags)]),
                }
            case "DELETE", ["memory", id]:
                reply = {"memory_id": self._drop(id)}
            case _:
                raise Refused(404, "Not Found")
        return {"status": "success"} | reply

    def _store(self, item):
        content, when = item["content"].strip(), _iso(item.get("timestamp")) or _now()
        if self.has_model and len(content) > self.soft_limit:
            content = f"In short: {content[: min(290, self.soft_limit // 2)]}"
        self.classified += "type" not in item
        tags = item.get("tags", [])
        parts = [re.split("[:/]", tag.lower()) for tag in tags]
        memory = {
            "id": str(uuid.uuid4()),
            "content": content,
            "tags": tags,
            "tag_prefixes": [":".join(each[: n + 1]) for each in parts for n in range(len(each))],
            "metadata": item.get("metadata", {}),
            "type": item.get("type", "Context"),
            "confidence": 0.9,
            "importance": 0.5,
            "processed": False,
        } | dict.fromkeys(("timestamp", "updated_at", "last_accessed", "t_valid"), when)
        self.memories[memory["id"]] = memory
        self.unenriched.append(memory["id"])
        self._looks = 0
        return memory

    def _add(self, item):
        _check([item])
        if "timestamp" in item and not _iso(item["timestamp"]):
            raise Refused(400, "Timestamp must be a non-empty ISO formatted string")
        memory = self._store(item)
        self.unembedded.append(memory["id"])
        echoed = ("confidence", "last_accessed", "metadata", "timestamp", "type", "updated_at")
        return (
            {key: memory[key] for key in echoed}
            | dict.fromkeys(("embedding_status", "enrichment", "qdrant"), "queued")
            | {"memory_id": memory["id"], "stored_at": memory["timestamp"], "query_time_ms": 1.0}
        )

    def _add_batch(self, items):
        _check(items)
        made = {memory["id"]: memory for memory in map(self._store, items)}
        if not self.has_qdrant:
            qdrant = "unconfigured"
        elif self.defers_vectors:
            qdrant = "queued (fallback)"
            self.unembedded += made
        else:
            qdrant = f"stored ({len(made)})"
            self.vectors |= made
        said = {"stored": len(made), "qdrant": qdrant, "enrichment": "queued", "query_time_ms": 1.0}
        return said | {"memory_ids": list(made)}

    def _tagged(self, tags):
        if not (wanted := {tag.lower() for tag in tags}):
            raise Refused(400, "'tags' query parameter is required")
        return [m for m in self.memories.values() if any(tag.lower() in wanted for tag in m["tags"])]

    def _page(self, asked, tags):
        limit, offset = min(int(asked.get("limit", 20)), 200), int(asked.get("offset", 0))
        found = sorted(self._tagged(tags), key=lambda memory: memory["id"])
        found.sort(key=lambda memory: memory["timestamp"], reverse=True)
        page = found[offset : offset + limit]
        paging = {"limit": limit, "offset": offset, "has_more": offset + limit < len(found)}
        return paging | {"tags": tags, "count": len(page), "memories": page}

    def _drop(self, id):
        if not re.fullmatch("[0-9a-f-]{36}", id):
            raise Refused(400, "memory_id must be a valid UUID")
        if not self.memories.pop(id, None):
            raise Refused(404, "Memory not found")
        if not self.keeps_vectors:
            self.vectors.pop(id, None)
        return id

    def _recall(self, asked, tags):
        query, match = asked.get("query", ""), asked.get("tag_match", "prefix")
        words, current = sorted(set(re.findall(r"\w+", query.lower()))), asked.get("current_only") != "false"
        now, scored = _now(), []
        for id, memory in (self.memories | self.vectors).items():
            own = memory["tag_prefixes" if match == "prefix" else "tags"]
            if tags and not any(tag.lower() in tags for tag in own):
                continue
            by_vector = id in self.vectors and (not tags or any(tag in tags for tag in own))
            text = memory["content"].lower()
            share = sum(word in text for word in words) / (len(words) or 1)
            if by_vector or (share and not (current and memory["timestamp"] > now)):
                scored.append((0.2 + share, memory["timestamp"], id, by_vector, memory))
        scored.sort(key=lambda each: each[:2], reverse=True)
        if scored and asked.get("adaptive_floor") != "false":
            scored = [each for each in scored if each[0] >= scored[0][0] / 2]
        results = {}
        for score, _, id, by_vector, memory in scored[: min(int(asked.get("limit", 5)), 100)]:
            key = " ".join(re.sub(r"[^a-z0-9\s]", "", memory["content"].lower()).split())[:320]
            if key in results:
                results[key].setdefault("deduped_from", []).append(id)
            else:
                results[key] = _result(id, memory, score, by_vector, query)
        return {
            "results": list(results.values()),
            "count": len(results),
            "dedup_removed": 0,
            "query": query,
            "keywords": words,
            "query_time_ms": 1.0,
            "sort": "score",
            "state_filter": {"current_only": current, "replacement_count": 0, "suppressed_count": 0},
            "state_mode": "current" if current else "history",
            "tags": tags,
            "tag_match": match,
            "tag_mode": "any",
            "tag_scope": {"filtered": bool(tags), "gated_low_evidence": 0, "pool_size_hint": len(scored)},
            "vector_search": {"enabled": self.has_qdrant, "matched": any(each[3] for each in scored)},
        }

    def _health(self):
        if self._looks >= self.lag:
            self.catch_up()
        self._looks += 1
        surplus, waiting = len(self.vectors) - len(self.memories), len(self.unenriched)
        sync = "synced" if not surplus else "orphaned_vectors" if surplus > 0 else "drift_detected"
        return {
            "status": "healthy" if self.has_qdrant and surplus >= 0 else "degraded",
            "falkordb": "connected",
            "qdrant": "connected" if self.has_qdrant else "disconnected",
            "graph": "a",
            "memory_count": len(self.memories),
            "vector_count": len(self.vectors) if self.has_qdrant else None,
            "sync_status": sync if self.has_qdrant else "unknown",
            "timestamp": _now(),
            "vector_dimensions": dict.fromkeys(("collection", "configured", "effective"), 1536)
            | {"mismatch": False},
            "enrichment": {"status": "running", "processed": self._enriched, "failed": 0}
            | dict.fromkeys(("queue_depth", "pending"), max(0, waiting - 1))
            | {"inflight": min(1, waiting)},
        }

    def _enrichment(self):
        done, waiting = self._enriched, len(self.unenriched)
        no_error = {"last_error": None, "last_error_at": None}
        last = {"last_success_at": _now(), "last_success_id": str(uuid.uuid4())}
        return {
            "status": "running",
            "max_attempts": 3,
            "inflight": min(1, waiting),
            "stats": no_error | last | {"failures": 0, "processed_total": done, "successes": done},
            "classification": no_error
            | {"fallbacks": 0, "llm_attempts": done, "llm_successes": done, "pattern_classifications": 0},
        } | dict.fromkeys(("queue_size", "pending"), max(0, waiting - 1))


def _result(id, memory, score, by_vector, query):
    hidden = ("id", "processed", "t_valid") if by_vector else ()
    parts = (
        "confidence context evidence exact importance keyword metadata recency relation relevance tag vector"
    )
    enrichment = memory["metadata"].get("enrichment", {})
    return dict.fromkeys(("score", "final_score", "match_score", "original_score"), score) | {
        "id": id,
        "_query": query,
        "match_type": "vector" if by_vector else "keyword",
        "source": "qdrant" if by_vector else "graph",
        "memory": {k: v for k, v in memory.items() if k not in hidden} | {"relevance_score": None},
        "relations": [{"memory": {"summary": text}} for text in enrichment.get("semantic_neighbors", ())],
        "score_components": dict.fromkeys(parts.split(), 0.0) | {"relevance_gated": False},
    }


def _check(items):
    if not 0 < len(items) <= 500:
        raise Refused(400, "A batch holds from 1 to 500 memories")
    if not all(0 < len(item.get("content", "").strip()) <= 2000 for item in items):
        raise Refused(400, "Content is missing or exceeds the limit")


def _iso(value):
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC).isoformat()


def _now():
    return datetime.now(UTC).isoformat()
