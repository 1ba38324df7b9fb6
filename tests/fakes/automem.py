"""An AutoMem server, with the real one's traps. A test holds it to exchanges recorded from the real one.

It follows verygoodplugins/automem 0.16.1, at commit 8ff266e. Under `automem/` there, the files are
`api/{memory,recall,health,enrichment}.py`, `enrichment/runtime_{worker,orchestration,helpers}.py`,
`search/runtime_recall_helpers.py`, `embedding/runtime_helpers.py` and `utils/scoring.py`.
Its scores are its own: the share of the query's words that a memory has.
"""

import asyncio
import json
import re
import time
import uuid
from collections import Counter, deque
from datetime import UTC, datetime
from itertools import islice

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
        self.down = set()  # Any of "falkordb" (which only `/health` shows here), "qdrant" and "embedder".
        self.placeholders = set()  # The ids of memories whose vectors are random.
        self.patterns = {}  # By type, a text made from memories. No request deletes one.
        self.associations = []  # Pairs of texts, as if from `POST /associate`.
        self.soft_limit, self.recall_max_limit = 500, 100
        self.requests, self.script = [], None
        self.edit = lambda path, reply: reply
        self.classified = self._enriched = self._looks = 0

    def plant(self, content, *tags, **more):
        """Someone else's memory, which has settled."""
        memory = self._store({"content": content, "tags": list(tags), "type": "Context", **more})
        self.unenriched.pop()
        memory["processed"] = True
        self.vectors[memory["id"]] = memory
        return memory

    def restart(self):
        """The stores outlive the process. Its queues and counters do not, and nothing refills them."""
        self.unembedded.clear()
        self.unenriched.clear()
        self._enriched = 0

    def catch_up(self):
        while self.unembedded and "qdrant" not in self.down:
            if memory := self.memories.get(self.unembedded.popleft()):
                self.vectors[memory["id"]] = memory
        while self.unenriched:
            self._enriched += 1
            if memory := self.memories.get(self.unenriched.popleft()):
                self._enrich(memory)

    def _enrich(self, memory):
        others = [each for each in islice(self.memories.values(), 11) if each is not memory]  # Of any scope.
        patterns = []
        if len(others) >= 3:
            words = Counter(
                re.findall("[a-z]{4,}", " ".join(m["content"] for m in (memory, *others)).lower())
            )
            terms = [word for word, _ in words.most_common(5)]
            self.patterns.setdefault(memory["type"], f"Pattern highlighting {', '.join(terms)}")
            patterns = [{"type": memory["type"], "similar_memories": len(others), "key_terms": terms}]
        enrichment = {"forced": False, "last_run": _now(), "patterns_detected": patterns, "temporal_links": 0}
        enrichment["semantic_neighbors"] = [{"id": each["id"], "score": 0.8} for each in others[:1]]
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
        if "embedder" in self.down:
            self.placeholders.add(memory["id"])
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
        elif self.defers_vectors or "qdrant" in self.down:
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
        if not self.keeps_vectors and "qdrant" not in self.down:
            self.vectors.pop(id, None)
        return id

    def _recall(self, asked, tags):
        query, match = asked.get("query", "").strip(), asked.get("tag_match", "prefix")
        words, current = sorted(set(re.findall(r"\w+", query.lower()))), asked.get("current_only") != "false"
        embeds = "qdrant" not in self.down and ("embedding" in asked or query not in ("", "*"))
        vectors, now, found = self.vectors if embeds else {}, _now(), []
        for id, memory in (self.memories | vectors).items():
            own = memory["tag_prefixes" if match == "prefix" else "tags"]
            if tags and not any(tag.lower() in tags for tag in own):
                continue
            by_vector = id in vectors and (not tags or any(tag in tags for tag in own))
            score = sum(word in memory["content"].lower() for word in words) / (len(words) or 1)
            if by_vector or ((score or not words) and not (current and memory["timestamp"] > now)):
                if "embedding" in asked:  # Taken to be all ones.
                    score = 0.866 if id in self.placeholders else 0.01
                found.append(_result(id, memory, score, by_vector, query))
        results = _merged(found)[: max(1, min(int(asked.get("limit", 5)), self.recall_max_limit))]
        if asked.get("expand_relations") == "true":
            results += self._related(
                results, tags if asked.get("expand_respect_tags") == "true" else [], query
            )
        unfiltered, floor = len(results), {}
        if asked.get("adaptive_floor") != "false" and len(results := _above_floor(results)) < unfiltered:
            floor["score_filter"] = {"min_score": None, "adaptive_floor": results[-1]["score"]}
            floor["score_filter"]["filtered_count"] = unfiltered - len(results)
        for result in results:
            neighbours = result["memory"]["metadata"].get("enrichment", {}).get("semantic_neighbors", ())
            related = filter(None, (self.memories.get(each["id"]) for each in neighbours))
            result["relations"] = [{"memory": {"summary": each["content"][:240]}} for each in related]
        matched = any(each["match_type"] == "vector" for each in found)
        return floor | {
            "results": results,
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
            "tag_scope": {"filtered": bool(tags), "gated_low_evidence": 0, "pool_size_hint": len(found)},
            "vector_search": {"enabled": self.has_qdrant, "matched": matched},
        }

    def _related(self, seeds, tags, query):
        """They come after the results, whatever their scores. Enrichment's own links are not followed."""
        found = {seed["memory"]["content"] for seed in seeds}
        texts = {other for one, other in self.associations if one in found} - found
        related = (memory for memory in self.memories.values() if memory["content"] in texts)
        return [
            _result(memory["id"], memory, 0.8, False, query) | {"match_type": "relation"}
            for memory in related
            if not tags or set(tags) & set(memory["tags"])
        ]

    def _health(self):
        if self._looks >= self.lag:
            self.catch_up()
        self._looks += 1
        surplus, waiting = len(self.vectors) - len(self.memories), len(self.unenriched)
        sync = "synced" if not surplus else "orphaned_vectors" if surplus > 0 else "drift_detected"
        memories = None if "falkordb" in self.down else len(self.memories)
        vectors = len(self.vectors) if self.has_qdrant and "qdrant" not in self.down else None
        sync = "unknown" if None in (memories, vectors) else sync
        return {
            "status": "healthy" if self.has_qdrant and sync != "drift_detected" else "degraded",
            "falkordb": "connected",
            "qdrant": "connected" if self.has_qdrant else "disconnected",
            "graph": "a",
            "memory_count": memories,
            "vector_count": vectors,
            "sync_status": sync,
            "timestamp": _now(),
            "vector_dimensions": {"configured": 1536, "effective": 1536, "mismatch": False}
            | {"collection": None if vectors is None else 1536},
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


def _result(id, memory, match, by_vector, query):
    hidden = ("id", "processed", "t_valid") if by_vector else ()
    parts = (
        "confidence context evidence exact importance keyword metadata recency relation relevance tag vector"
    )
    terms, words = _terms(memory["metadata"]), re.findall(r"[a-z0-9_-]{3,}", query.lower())
    score = 0.2 + match + 0.2 * sum(word in terms for word in words) / (len(words) or 1)
    return dict.fromkeys(("score", "final_score"), score) | {
        "match_score": match,
        "original_score": match,
        "id": id,
        "_query": query,
        "match_type": "vector" if by_vector else "keyword",
        "source": "qdrant" if by_vector else "graph",
        "memory": {k: v for k, v in memory.items() if k not in hidden} | {"relevance_score": None},
        "score_components": dict.fromkeys(parts.split(), 0.0) | {"relevance_gated": False},
    }


def _terms(metadata):
    """The words of its short strings, which count in a memory's score."""
    match metadata:
        case str() if len(metadata.strip()) <= 256:
            return set(re.findall(r"[a-z0-9_-]+", metadata.lower()))
        case dict():
            return _terms([value for key, value in metadata.items() if key != "entities"])
        case list():
            return set().union(*map(_terms, metadata))
    return set()


def _merged(results):
    """Best first, and of those that begin alike only the best. A text with no ASCII word is like no other."""
    alike = {}
    for result in sorted(
        results, key=lambda each: (each["score"], each["memory"]["timestamp"]), reverse=True
    ):
        text = result["memory"]["content"].lower().encode("ascii", "ignore").decode()
        key = " ".join(re.findall("[a-z0-9]+", text))[:320]
        alike.setdefault(key or result["id"], []).append(result)
    return [
        group[0] | ({"deduped_from": sorted(each["id"] for each in group)} if group[1:] else {})
        for group in alike.values()
    ]


def _above_floor(results):
    """Cuts below the first result after a wide gap in the upper half, if at least half are kept."""
    scores = [each["score"] for each in results]
    if len(scores) <= 3:
        return results
    at = max(range(1, max(3, len(scores) // 2)), key=lambda at: scores[at - 1] - scores[at])
    kept = [each for each in results if each["score"] >= scores[at]]
    return kept if scores[at - 1] - scores[at] > scores[0] / 4 and 2 * len(kept) >= len(results) else results


def _check(items):
    if not 0 < len(items) <= 500:
        raise Refused(400, "A batch holds from 1 to 500 memories")
    if not all(0 < len(item.get("content", "").strip()) <= 2000 for item in items):
        raise Refused(400, "Content is missing or exceeds the limit")
    if any(re.search("[\0\ud800-\udfff]", item["content"]) for item in items):
        raise Refused(500, "Failed to store memories in FalkorDB")


def _iso(value):
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC).isoformat()


def _now():
    return datetime.now(UTC).isoformat()
