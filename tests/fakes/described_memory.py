"""The systems of the shipped descriptions that cannot run here. Each keeps a memory for each text.

Zep follows the raw clients and types of zep-cloud 4.0.1, and Supermemory those of supermemory 5.0.1. The
leaderboard's contract follows the documentation of two entrants, total-agent-memory and Agent-memory-leader.
"""

import inspect
import json
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes.server import Server
from tests.harness import KEY

_NOW = "2026-01-01T00:00:00Z"
_PAGE = 3


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object


class Recording(Server):
    """`before(request)` and `after(request)` may return a status and a body, in place of the real reply."""

    authorization = f"Bearer {KEY}"

    def __init__(self):
        self.requests, self.scopes = [], {}
        self.before = self.after = lambda request: None

    async def handle(self, request):
        data = await request.read()
        path = request.rel_url.raw_path.removeprefix(self.prefix)
        headers = {name.lower(): value for name, value in request.headers.items()}
        asked = Request(request.method, path, dict(request.query), headers, json.loads(data or "null"))
        self.requests.append(asked)
        if headers.get("authorization") != self.authorization:
            return web.json_response({"error": f"{headers.get('authorization')} is refused"}, status=401)
        if not (reply := await _result(self.before(asked))):
            reply = self.respond(asked, path.split("/")[1:]) or (404, {"error": "not found"})
            reply = await _result(self.after(asked)) or reply
        return web.json_response(reply[1], status=reply[0], headers={"Retry-After": "0"})

    def respond(self, request, path):
        return 200, {}

    def sent(self, ending):
        return [each for each in self.requests if each.path.endswith(ending)]


async def _result(value):
    return await value if inspect.isawaitable(value) else value


def _best(query, items, text, score, count):
    wanted = set(re.findall(r"\w+", query.lower()))
    shares = [len(wanted & set(re.findall(r"\w+", each[text].lower()))) / len(wanted) for each in items]
    scored = [each | {score: share} for each, share in zip(items, shares, strict=True) if share]
    return sorted(scored, key=lambda each: each[score])[::-1][:count]  # The newer wins a tie.


class Leaderboard(Recording):
    """As strict as the strictest entrants: it refuses a field that the contract does not have."""

    def __init__(self, add="/add", search="/search"):
        super().__init__()
        self._add, self._search, self._seen = add, search, set()

    def respond(self, request, path):
        body = request.body
        if request.path == self._add:
            fields = {name for message in body["messages"] for name in message} - {"timestamp"}
            if {*body, *fields} != {"request_id", "user_id", "session_id", "messages", "role", "content"}:
                return 422, {"detail": "unknown or missing fields"}
            if body["request_id"] not in self._seen:
                self._seen.add(body["request_id"])
                self.scopes.setdefault(body["user_id"], []).extend(map(self._memory, body["messages"]))
            return 200, {"success": True} | {key: body[key] for key in body if key != "messages"}
        if request.path == self._search and set(body) == {"query", "user_id", "top_k"}:
            held = self.scopes.get(body["user_id"], [])
            return 200, {"data": _best(body["query"], held, "content", "score", body["top_k"])}
        return None

    def _memory(self, message):
        memory = {"id": uuid.uuid4().hex, "content": message["content"]}
        if "timestamp" in message:
            memory["created_at"] = datetime.fromtimestamp(message["timestamp"] / 1000, UTC).isoformat()
        return memory


class Zep(Recording):
    """A task takes effect at the second time that it is polled. `scopes` has the graphs, by uuid."""

    prefix, authorization = "/api/v4", f"Api-Key {KEY}"

    def __init__(self):
        super().__init__()
        self.ending, self._tasks, self._replies = "succeeded", {}, {}

    def respond(self, request, path):
        if not (key := request.headers.get("idempotency-key")):
            return self._respond(request, path)
        if key not in self._replies:
            self._replies[key] = self._respond(request, path)
        return self._replies[key]

    def _respond(self, request, path):
        body = request.body
        match request.method, path:
            case "POST", ["graphs"]:
                self.scopes[id := str(uuid.uuid4())] = {"name": body["name"], "edges": []}
                return 201, {"uuid": id, "name": body["name"]}
            case "POST", ["graphs", "list"]:
                graphs = [{"uuid": id, "name": each["name"]} for id, each in self.scopes.items()]
                return self._page(request, [each for each in graphs if body["search"] in each["name"]])
            case "GET", ["tasks", id] if id in self._tasks:
                return 200, {"uuid": id, "status": next(self._tasks[id])}
            case _, ["graphs", id, *rest] if id in self.scopes:
                return self._of_graph(request, id, rest)
        return None

    def _of_graph(self, request, id, path):
        edges, body = self.scopes[id]["edges"], request.body
        match request.method, path:
            case "POST", ["episodes"]:
                edge = {"uuid": str(uuid.uuid4()), "fact": body["data"]}
                edge["valid_at"] = body.get("reference_time", _NOW)
                episode = {"uuid": str(uuid.uuid4()), "processed": False}
                return 202, {"episode": episode, "task": self._task(lambda: edges.append(edge), self.ending)}
            case "POST", ["search", "edges"]:
                return 200, {"items": _best(body["query"], edges, "fact", "score", self._size(request))}
            case "POST", ["edges", "list"]:
                return self._page(request, edges)
            case "DELETE", []:
                return 202, {"task": self._task(lambda: self.scopes.pop(id, None), "succeeded")}
        return None

    def _size(self, request):
        return int(request.query.get("page_size", 50))

    def _task(self, effect, ending):
        def states():
            yield "processing"
            if ending != "failed":
                effect()
            while True:
                yield ending

        self._tasks[id := str(uuid.uuid4())] = states()
        return {"uuid": id, "status": "pending"}

    def _page(self, request, items):
        end = int(request.query.get("cursor", 0)) + _PAGE
        return 200, {"items": items[end - _PAGE : end]} | ({"next_cursor": str(end)} if items[end:] else {})


class Supermemory(Recording):
    """A document's memory forms once a listing has shown it `dreaming`. `scopes` has the documents."""

    ending = "done"

    def respond(self, request, path):
        if path[0] != "ns":
            return None
        documents, body = self.scopes.get(path[1], {}), request.body
        memories = [each["memory"] for each in documents.values() if each["dreaming"] == "done"]
        match request.method, path[2:]:
            case "POST", ["document"]:
                memory = {"id": uuid.uuid4().hex, "memory": body["content"], "metadata": body["metadata"]}
                memory |= {"isLatest": True, "isInference": False, "system": {"updatedAt": _NOW}}
                document = {"id": body["id"], "memory": memory, "dreaming": "dreaming"}
                self.scopes.setdefault(path[1], {}).setdefault(body["id"], document)
                return 200, {"id": body["id"], "status": "queued"}
            case "POST", ["list", "documents"]:
                return self._page(request, "documents", list(documents.values()), self._listed)
            case "POST", ["list", "memories"]:
                return self._page(request, "memories", memories, dict)
            case "POST", ["search"]:
                found = _best(body["query"], memories, "memory", "similarity", body["limit"])
                return 200, {"results": found, "searchTime": 1}
            case "DELETE", [] if self.scopes.pop(path[1], None):
                counts = {"deletedDocumentsCount": len(documents), "deletedMemoriesCount": len(memories)}
                return 200, {"status": "deleted", "namespace": path[1]} | counts
        return None

    def _listed(self, document):
        system = {"status": self.ending, "dreamingStatus": document["dreaming"]}
        document["dreaming"] = "done"
        return {"id": document["id"], "system": system | {"createdAt": _NOW, "updatedAt": _NOW}}

    def _page(self, request, kind, items, shown):
        page = int(request.query.get("page", 1))
        pagination = {"currentPage": page, "totalItems": len(items), "totalPages": -(-len(items) // _PAGE)}
        lists = {"documents": [], "chunks": [], "memories": []}
        lists[kind] = list(map(shown, items[(page - 1) * _PAGE : page * _PAGE]))
        return 200, lists | {"pagination": pagination}
