"""The HTTP side of `view`: who may ask, and the headers. It loads the pages only when one is asked for."""

import base64
import hmac
import logging
from concurrent.futures import ThreadPoolExecutor

from tornado import httpserver, netutil, web
from tornado.ioloop import IOLoop

from models.errors import BadInput
from orchestrator.operations.listening import is_loopback

_THREADS = 2  # As many as a command has connections.
_HEADERS = {
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class _Handler(web.RequestHandler):
    def initialize(self, on_loopback: bool, login: str | None, threads: ThreadPoolExecutor) -> None:
        self._on_loopback, self._login, self._threads = on_loopback, login, threads

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    async def get(self) -> None:
        # Any site can point a name of its own at loopback. Beyond loopback, the login keeps it out.
        if self._on_loopback and not is_loopback(self.request.host_name):
            self._refuse(403, "This server answers only to 127.0.0.1 and localhost.")
        elif not self._is_logged_in():
            self.set_header("WWW-Authenticate", 'Basic realm="memsweep", charset="UTF-8"')
            self._refuse(401, "This server needs a login.")
        else:
            asked = self.request.path, self.request.query
            status, page = await IOLoop.current().run_in_executor(self._threads, _respond, *asked)
            self.set_status(status)
            self.write(page)

    head = get

    def _is_logged_in(self) -> bool:
        wanted = b"Basic " + base64.b64encode((self._login or "").encode())
        given = self.request.headers.get("Authorization", "").encode()
        return self._login is None or hmac.compare_digest(given, wanted)

    def _refuse(self, status: int, cause: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(cause)


def _respond(path: str, query: str) -> tuple[int, str]:
    from orchestrator.features.view.routes import respond

    return respond(path, query)


def listen(address: str, port: int, login: str | None) -> int:
    """Serves once this thread's loop runs. Returns the port."""
    logging.getLogger("tornado.access").disabled = True
    try:
        sockets = netutil.bind_sockets(port, address)
    except OSError as error:
        cause = f"Cannot listen on {address}:{port}: {error.strerror}"
        raise BadInput(f"{cause}. Choose another port with --port.") from None
    options = {"on_loopback": is_loopback(address), "login": login, "threads": ThreadPoolExecutor(_THREADS)}
    httpserver.HTTPServer(web.Application([(r".*", _Handler, options)]), max_body_size=1024).add_sockets(
        sockets
    )
    return int(sockets[0].getsockname()[1])
