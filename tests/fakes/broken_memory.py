"""A memory server that is right in everything but the one fault that it is given."""

from aiohttp import web

from tests.fakes.memory_server import MemoryServer


class BrokenMemory(MemoryServer):
    def __init__(self, fault=None, **more):
        super().__init__(flavour="official", **more)
        self.fault = fault
        self.stale_index = {}

    @property
    def stored(self):
        return sum(map(len, self.scopes.values()))

    @property
    def scope_deletes(self):
        return [each for each in self.requests if (each.method, each.path) == ("DELETE", "/memories")]

    def _route(self, method, path, body):
        match self.fault, method, path:
            case "a scope delete wipes everyone", "DELETE", "/memories":
                self.scopes.clear()
            case "a scope delete goes by prefix", "DELETE", "/memories":
                self.scopes = {k: v for k, v in self.scopes.items() if not k.startswith(body["user_id"])}
            case "a scope delete takes one page", "DELETE", "/memories":
                del self.scopes.get(body["user_id"], [])[:100]
                return web.json_response({})
            case "deletes nothing", "DELETE", _:
                return web.json_response({})
        return super()._route(method, path, body)

    def _add(self, body):
        rewrite = {
            "drops dates": lambda text: text.partition("] ")[2],
            "drops non-ASCII": lambda text: text.encode("ascii", "ignore").decode(),
            "escapes markup": lambda text: text.replace("<", "&lt;"),
            "folds white space": lambda text: " ".join(text.split()),
            "cuts long text": lambda text: text[:500],
        }.get(self.fault, str)
        messages = [message | {"content": rewrite(message["content"])} for message in body["messages"]]
        reply = super()._add(body | {"messages": messages})
        self.stale_index[body["user_id"]] = list(self.scopes[body["user_id"]])
        return reply

    def _search(self, body):
        scope, asked = body["user_id"], self._words(body["query"])
        memories = self.scopes.get(scope, [])
        match self.fault:
            case "finds nothing":
                memories = []
            case "indexes late" if scope not in self.searched:
                memories = []
            case "searches every scope":
                memories = [memory for each in self.scopes.values() for memory in each]
            case "searches by prefix":
                memories = [m for name, each in self.scopes.items() if name.startswith(scope) for m in each]
            case "searches what was deleted":
                memories = self.stale_index.get(scope, [])
        self.searched.add(scope)
        ordered = memories if self.fault == "prefers the older" else memories[::-1]
        hits = [memory | {"score": len(asked & self._words(memory["memory"]))} for memory in ordered]
        hits.sort(key=lambda hit: -hit["score"])
        return web.json_response({"results": [hit for hit in hits if hit["score"]][: body["top_k"]]})
