"""What the fake servers share: a thread, a loopback port and a token bucket."""

import asyncio
import threading
import time

from aiohttp import web


class Server:
    """Serves `handle` for the length of a `with` block."""

    prefix = ""
    port = 0  # Any that is free.
    tls = None

    async def handle(self, request):
        raise NotImplementedError

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_route("*", r"/{path:[\s\S]*}", self._serve)
        # A real server finishes its work even when the client has gone, so handlers are not cancelled.
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=False, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096, ssl_context=self.tls).start()
        self.url = f"http{'s' * bool(self.tls)}://127.0.0.1:{self._runner.addresses[0][1]}{self.prefix}"

    async def _serve(self, request):
        try:
            return await self.handle(request)
        except ConnectionError:  # Tests kill clients in mid-request.
            return web.Response(status=400)

    async def _stop(self):
        await self._runner.cleanup()
        left = asyncio.all_tasks() - {asyncio.current_task()}
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)


class Bucket:
    """Starts full. It is told its limit at each use, since a test may change that."""

    def __init__(self):
        self.level, self._at = float("inf"), time.monotonic()

    def refill(self, per_minute, burst):
        now = time.monotonic()
        self.rate = per_minute / 60
        self.size = self.rate * burst
        self.level = min(self.size, self.level + (now - self._at) * self.rate)
        self._at = now

    def wait(self, amount):
        """Seconds until `amount` is admitted. More than the bucket holds needs a full one."""
        return max(0, min(amount, self.size) - self.level) / self.rate
