"""The meter's HTTP server: who may call it, on which routes, and who pays."""

import asyncio
import hmac
import logging
import socket
from collections import Counter
from collections.abc import Mapping, Sequence

from aiohttp import web

from models.settings import Meter
from models.store.content import metered, turns
from models.store.content.metered import Payer
from worker.calls.api_keys import METER_KEY, private_key
from worker.execution.services import Services
from worker.faults import Blocked
from worker.meter.calls import Calls
from worker.meter.formats import APIS, Request
from worker.meter.provider import error

_LARGEST_BODY = 64 * 2**20
_BEAT_SECONDS = 0.25
log = logging.getLogger(__name__)


class Server:
    def __init__(self, services: Services, token: str, meters: Mapping[int, Meter], sweep: str) -> None:
        """`meters` are by port, for calls that come while no sweep is at work.

        With none, it is a worker's private meter, and a caller's key is one that `private_key` made.
        """
        self._token, self._meters, self._sweep = token, meters, sweep
        self._database, self._calls = services.database, Calls(services)
        self._in_flight: Counter[int] = Counter()  # By port.
        self._called: set[int] = set()  # Since the last beat.
        self.closing = False

    async def serve(self, sockets: Sequence[socket.socket]) -> None:
        """Until `closing` is set, and the calls and turns that are under way have ended."""
        app, ports = web.Application(client_max_size=_LARGEST_BODY), list(self._meters)
        app.router.add_route("*", "/{route:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        for port in ports:  # The server's calls had nowhere to go in a turn that is still open.
            await self._database.run(turns.spoil, port)
        for each in sockets:
            await web.SockSite(runner, each, backlog=socket.SOMAXCONN).start()
        while True:
            called, self._called, closing = {*self._called, *+self._in_flight}, set(), self.closing
            if ports:
                await self._database.run_statement(turns.beat, ports, called, closing)
            is_held = closing and ports and await self._database.run(turns.are_held, ports)
            if closing and not (is_held or self._in_flight.total()):
                break
            await asyncio.sleep(_BEAT_SECONDS)
        await runner.cleanup()
        await self._calls.http.aclose()
        if ports:
            await self._database.run(turns.retire, ports)

    async def _handle(self, caller: web.Request) -> web.StreamResponse:
        key = caller.headers.get("api-key") or caller.headers.get("authorization", "").partition(" ")[2]
        name = "" if self._meters else key.partition(".")[0]
        wanted = self._token if self._meters else private_key(self._token, name)
        port = caller.transport.get_extra_info("sockname")[1] if caller.transport and self._meters else 0
        if not hmac.compare_digest(key.strip().encode(errors="replace"), wanted.encode(errors="replace")):
            payer = await self._payer(port, "") if self._meters and caller.method == "POST" else None
            return await self._refuse(payer, 401, f"its API key is not the token in {METER_KEY}")
        self._in_flight[port] += 1
        self._called.add(port)
        try:
            return await self._answer(caller, port, name)
        finally:
            self._in_flight[port] -= 1
            self._called.add(port)

    async def _answer(self, caller: web.Request, port: int, name: str) -> web.StreamResponse:
        route = caller.match_info["route"].strip("/").removeprefix("v1/")
        if route == "waited" and name:
            return web.json_response(self._calls.of_agents.waited(name.partition("-")[2]))
        content, payer = await caller.read(), await self._payer(port, name)
        if (caller.method, route) not in [("GET", "models"), *(("POST", each) for each in APIS)]:
            cause = f"the meter forwards only POST to {', '.join(f'/v1/{each}' for each in APIS)}"
            return await self._refuse(payer if caller.method == "POST" else None, 404, cause)
        if (meter := payer.meter if payer else self._meters.get(port)) is None:
            return error(410, "The sweep that this call is for has been changed or deleted.")
        try:
            if route == "models":
                provider = self._calls.provider("the meter", meter.chat)
                return await provider.list_models(meter.chat.access.timeout)
            request = Request.parse(route, content)
        except (ValueError, Blocked) as cause:
            return await self._refuse(payer, 400, str(cause))
        if payer is None:
            log.info("A call to %r is charged to no sweep, since none is at work.", request.body["model"])
        return await self._calls.forward(meter, payer, request, caller)

    async def _refuse(self, payer: Payer | None, status: int, cause: str) -> web.Response:
        await self._calls.note_unforwarded(payer, cause)
        return error(status, f"The call was not forwarded: {cause}.")

    async def _payer(self, port: int, name: str) -> Payer | None:
        if self._meters:
            return await self._database.run(metered.at_port, port, self._sweep)
        shard, _, attempt = name.partition("-")
        return await self._database.run(metered.of_shard, int(shard), attempt)
