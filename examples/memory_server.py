"""A memory server for memsweep's `http` backend. Run it with: python examples/memory_server.py [PORT]"""

import json
import re
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

scopes: dict[str, dict[str, dict[str, Any]]] = {}  # user_id -> memory id -> memory
lock = threading.Lock()


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def respond(method: str, path: str, asked: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    match method, path.split("/")[1:]:
        case "POST", ["memories"]:
            origin = {"metadata": asked.get("metadata"), "timestamp": asked.get("timestamp", 0)}
            made = [{"id": uuid.uuid4().hex, "memory": m["content"], **origin} for m in asked["messages"]]
            scopes.setdefault(asked["user_id"], {}).update((memory["id"], memory) for memory in made)
            return 200, {"results": made}
        case "POST", ["search"]:
            query, stored = words(asked["query"]), scopes.get(asked["user_id"], {}).values()
            hits = [m | {"score": len(query & words(m["memory"])) / (len(query) or 1)} for m in stored]
            hits.sort(
                key=lambda hit: (hit["score"], hit["timestamp"])
            )  # Reversed below: the newer wins ties.
            return 200, {
                "results": [hit for hit in reversed(hits) if hit["score"]][: asked.get("top_k", 100)]
            }
        case "GET", ["memories"]:
            return 200, {"results": list(scopes.get(asked["user_id"], {}).values())}
        case "DELETE", ["memories"]:
            scopes.pop(asked["user_id"], None)
            return 200, {}
        case "DELETE", ["memories", id] if any(scope.pop(id, None) for scope in scopes.values()):
            return 200, {}
    return 404, {"detail": "not found"}


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        url = urlsplit(self.path)
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked = json.loads(body) if body else dict(parse_qsl(url.query))
            with lock:
                status, reply = respond(self.command, url.path, asked)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            status, reply = 400, {"detail": repr(error)}
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = serve


def main() -> None:
    ThreadingHTTPServer.request_queue_size = 1024  # Many requests come at once.
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8888), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
