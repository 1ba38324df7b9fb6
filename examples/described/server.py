"""A memory server with routes of its own. Run it with: python examples/described/server.py [PORT]"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from uuid import uuid4

shelves: dict[str, list[dict[str, Any]]] = {}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def respond(method: str, path: str, asked: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    match method, path.split("/")[1:]:
        case "POST", ["shelves", shelf, "notes"]:
            note = {"ref": uuid4().hex[:8], "note": asked["note"]}
            shelves.setdefault(shelf, []).insert(0, note)  # So the newer wins a tie.
            return 201, {"saved": note}
        case "POST", ["shelves", shelf, "lookup"]:
            wanted = words(asked["about"])
            found = [each | {"fit": len(wanted & words(each["note"]))} for each in shelves.get(shelf, [])]
            best = sorted((each for each in found if each["fit"]), key=lambda each: -each["fit"])
            return 200, {"found": {"notes": best[: asked["most"]]}}
        case "GET", ["shelves", shelf, "notes"]:
            return 200, {"notes": shelves.get(shelf, [])}
        case "DELETE", ["shelves", shelf]:
            return 200, {"removed": len(shelves.pop(shelf, []))}
    return 404, {"detail": "no such route"}


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = respond(self.command, self.path, json.loads(body or "{}"))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            status, reply = 400, {"detail": repr(error)}
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_DELETE = serve


if __name__ == "__main__":
    HTTPServer.request_queue_size = 1024  # Many requests come at once.
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8890), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
