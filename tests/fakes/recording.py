"""Recording what a real server replies, and replaying it to a client that asks just the same."""

import aiohttp
from aiohttp import web

from tests.fakes.server import Server


async def _asked(request):
    return [request.method, request.path_qs, await request.json() if request.can_read_body else None]


class Recorder(Server):
    def __init__(self, upstream):
        self._upstream, self.exchanges = upstream, []

    async def handle(self, request):
        method, path, body = asked = await _asked(request)
        async with aiohttp.request(method, self._upstream + path, json=body) as reply:
            exchange = {"request": asked, "status": reply.status, "reply": await reply.json()}
        if self.exchanges[-1:] != [exchange] or method != "GET":  # Polling says the same many times.
            self.exchanges.append(exchange)
        return web.json_response(exchange["reply"], status=exchange["status"])


class Replay(Server):
    def __init__(self, exchanges):
        self.left = list(exchanges)

    async def handle(self, request):
        asked = await _asked(request)
        if not self.left or asked != self.left[0]["request"]:
            return web.json_response({"detail": f"Not in the recording: {asked}"}, status=400)
        exchange = self.left.pop(0)
        return web.json_response(exchange["reply"], status=exchange["status"])
