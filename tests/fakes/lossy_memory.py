"""Memory servers that lose things in silence: every request is answered as if all were well."""

import json

from aiohttp import web

from tests.fakes.memory_server import MemoryServer


class Dropping(MemoryServer):
    """Acknowledges every write, and keeps none whose text `drops` picks."""

    def __init__(self, drops, **more):
        super().__init__(**{"flavour": "official"} | more)
        self.drops = drops

    def _add(self, body):
        reply, scope = super()._add(body), self.scopes[body["user_id"]]
        new = -len(body["messages"])
        scope[new:] = [memory for memory in scope[new:] if not self.drops(memory["memory"])]
        return reply


class Hiding(MemoryServer):
    """Keeps and lists everything, and its search passes over what `hides` picks by query and text."""

    def __init__(self, hides, **more):
        super().__init__(**{"flavour": "official"} | more)
        self.hides = hides

    def _search(self, body):
        scope = body["user_id"]
        kept = self.scopes.get(scope, [])
        self.scopes[scope] = [memory for memory in kept if not self.hides(body["query"], memory["memory"])]
        try:
            return super()._search(body)
        finally:
            self.scopes[scope] = kept


class Halving(MemoryServer):
    """Its search leaves out every second hit, starting with the best."""

    def _search(self, body):
        return web.json_response({"results": json.loads(super()._search(body).body)["results"][1::2]})


class Untraceable(MemoryServer):
    """Keeps no metadata and returns no ids for a write, so nothing tells where a memory came from."""

    def _add(self, body):
        super()._add(body | {"metadata": None})
        return web.json_response({"status": "ok"})
