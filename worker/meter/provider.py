"""One attempt at a metered call: sending it to the provider, and passing the reply on without the key."""

import asyncio
import contextlib
import json
import ssl
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import httpx2
from aiohttp import web

from models.results import Usage
from models.settings import Model
from worker.faults import Blocked, Fault, Transient
from worker.llm.client import Endpoint, status_in
from worker.meter import formats
from worker.meter.formats import APIS, Request
from worker.redaction import redact, redact_reply

_PASSED_ON = ("content-type", "retry-after", "retry-after-ms")


@dataclass(slots=True)
class Result:
    """`reply` is for the caller. If it is a stream, all but its end has been sent."""

    reply: web.StreamResponse
    usage: Usage = field(default_factory=Usage)
    fault: Fault | None = None
    headers: dict[str, str] = field(default_factory=dict)
    text: str = ""  # Of a valid reply.
    ending: bytes = b""


def error(status: int, cause: str) -> web.Response:
    return web.json_response({"error": {"message": cause, "type": "memsweep_meter"}}, status=status)


class Provider(Endpoint):
    async def list_models(self, timeout: float) -> web.Response:
        try:
            reply = await self.http.get(
                self.route("models"), headers=self._headers, timeout=timeout, follow_redirects=False
            )
        except (httpx2.RequestError, ssl.SSLError):
            return error(503, f"the meter cannot connect to {self.address}")
        return self._passed_on(reply, redact(reply.text, self.key))

    async def forward(self, who: str, model: Model, request: Request, caller: web.Request) -> Result:
        """Reads the whole reply even if the caller has gone, since the provider bills for it."""
        timeout, started, stream = model.access.timeout, time.perf_counter(), web.StreamResponse()
        content = json.dumps(request.sent, separators=(",", ":"))
        options: dict[str, Any] = {"headers": self._headers, "timeout": timeout, "follow_redirects": False}
        try:
            async with (
                asyncio.timeout(timeout),
                self.http.stream("POST", self.route(request.route), content=content, **options) as response,
            ):
                if response.is_success and "text/event-stream" in response.headers.get("content-type", ""):
                    return await self._relay(who, model, request, response, caller, stream)
                await response.aread()
        except (TimeoutError, httpx2.TimeoutException) as late:
            fault = self._no_reply(who, late, f"no reply within {timeout:g} s", timeout=True)
        except (httpx2.RequestError, ssl.SSLError) as dropped:
            fault = self._no_reply(who, dropped, "the connection was dropped", timeout=False)
        else:
            return self._whole(who, model, request, response, (time.perf_counter() - started) * 1000)
        if stream.prepared and caller.transport:  # The caller must not take a part for the whole.
            caller.transport.close()
        status = 402 if not isinstance(fault, Transient) else 503 if fault.fate == "unsent" else 504
        return Result(stream if stream.prepared else error(status, str(fault)), fault.usage, fault)

    def _whole(
        self, who: str, model: Model, request: Request, response: httpx2.Response, latency_ms: float
    ) -> Result:
        api, status, headers = APIS[request.route], response.status_code, dict(response.headers)
        if response.is_success:
            reply = formats.parsed(text := redact_reply(response.text, self.key))
            if (hidden := status_in(reply, api)) is None:
                usage = formats.usage_of(reply, api, model, latency_ms)
                is_empty = not (reply.get(api.result) or usage.input_tokens)
                fault = Transient(f"{who}: the reply is not {api.description}", "ended") if is_empty else None
                return Result(self._passed_on(response, text), usage, fault, headers, text)
            status = hidden
        if status < 400:
            moved = Blocked(f"{who}: HTTP {status}, and the meter follows no redirect; check base_url")
            return Result(error(502, str(moved)), fault=moved)
        rejection = self._rejection(api, who, status, response, latency_ms)
        if isinstance(rejection, Blocked):  # No client tries a 402 again.
            return Result(error(402 if status == 429 else status, str(rejection)), fault=rejection)
        passed = self._passed_on(response, redact(response.text, self.key))
        return Result(passed, rejection.usage, rejection, headers)

    def _passed_on(self, response: httpx2.Response, text: str) -> web.Response:
        headers = {
            name: redact(response.headers[name], self.key) for name in _PASSED_ON if name in response.headers
        }
        return web.Response(status=response.status_code, body=text.encode(), headers=headers)

    async def _relay(
        self,
        who: str,
        model: Model,
        request: Request,
        response: httpx2.Response,
        caller: web.Request,
        stream: web.StreamResponse,
    ) -> Result:
        result, started = Result(stream, formats.UNKNOWN, None, dict(response.headers)), time.perf_counter()
        stream.content_type = "text/event-stream"
        with contextlib.suppress(ConnectionError):
            await stream.prepare(caller)
        async for line in _lines(response):
            text = redact_reply(line.decode(errors="replace"), self.key)
            event = formats.parsed(text.removeprefix("data:"))
            if event.get("error") or event.get("type") == "error":
                result.fault = Transient(f"{who}: the reply broke off with an error", "ended")
            if event.get("usage"):
                latency_ms = (time.perf_counter() - started) * 1000
                result.usage = formats.usage_of(event, APIS[request.route], model, latency_ms)
                if request.hides_usage and not event.get("choices"):
                    continue
            result.text += text
            # A caller goes on at once after the last event, so that one waits until the cost is stored.
            is_last = text.strip() == "data: [DONE]" or (event.get("usage") and "output" in event)
            if result.ending or is_last:
                result.ending += text.encode()
            else:
                with contextlib.suppress(ConnectionError):
                    await stream.write(text.encode())
        return result


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """httpx's own would also split at U+2028, which a reply's text may hold."""
    rest = b""
    async for part in response.aiter_bytes():
        *whole, rest = (rest + part).split(b"\n")
        for line in whole:
            yield line + b"\n"
    if rest:
        yield rest
