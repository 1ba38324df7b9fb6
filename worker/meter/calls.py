"""A metered call from end to end: wait for the limiter, reserve its cost, forward it, and record it."""

import asyncio
import contextlib
import json
import logging
import time
from collections import defaultdict
from dataclasses import dataclass
from uuid import uuid4

from aiohttp import web

from models.settings import Meter, Model
from models.store.content import metered, turns
from models.store.content.metered import Finished, Payer
from models.store.queue import sweeps
from models.store.queue.ledger import METERED, Attempt, Claim, Ending
from worker.calls.api_keys import api_key
from worker.execution.database import Batch
from worker.execution.services import Services
from worker.faults import Blocked, Fault, Throttled
from worker.llm import cost
from worker.llm.client import http_client
from worker.meter.agent_calls import AgentCalls, Wait
from worker.meter.formats import Request
from worker.meter.provider import Provider, Result, error

_TRIES = 20  # After a 429. Any other error is the backend's to retry, as it would without a meter.
_DELAY = 0.25  # Seconds in the meter, beyond which a call counts as delayed.
_UNCAPPED = 4096  # The output tokens reserved for a request with no cap, until a reply is longer.
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Call:
    who: str
    model: Model
    provider: Provider
    request: Request
    caller: web.Request
    payer: Payer | None
    wait: Wait
    key: str | None  # An agent's reply is kept under it, for another try at the same attempt.


class Calls:
    def __init__(self, services: Services) -> None:
        self._services, self.http = services, http_client()
        self._admit = Batch(services.database, metered.admit)
        self._finish = Batch(services.database, metered.finish)
        self._providers: dict[tuple[str | None, str | None], Provider] = {}
        self.of_agents = AgentCalls()
        self._priced: dict[str, Model] = {}
        self._longest: dict[str, int] = defaultdict(lambda: _UNCAPPED)  # By model.

    def provider(self, who: str, model: Model) -> Provider:
        name = (model.base_url, api_key(model.access, who))
        if name not in self._providers:
            self._providers[name] = Provider(self.http, model.base_url or "", name[1])
        return self._providers[name]

    async def forward(
        self, meter: Meter, payer: Payer | None, request: Request, caller: web.Request
    ) -> web.StreamResponse:
        """With no payer, the call is in no ledger."""
        is_embedding, name = request.route == "embeddings", request.body["model"]
        owner = payer.owner if payer else "the backend"
        who = f"{owner}'s {'embedder' if is_embedding else 'model'}"
        model = (meter.embeddings if is_embedding else meter.chat).model_copy(update={"name": name})
        wait = Wait()
        key = self.of_agents.add(payer, request, wait) if payer and payer.attempt else None
        kept = payer and key and await self._services.database.run(metered.kept_reply, payer.sweep_id, key)
        if isinstance(kept, str) and kept:
            wait.ended = time.monotonic()
            kind = "text/event-stream" if request.body.get("stream") else "application/json"
            return web.Response(body=kept.encode(), content_type=kind)
        try:
            provider, model = self.provider(who, model), await self._with_price(who, model)
            # A backend inside the worker ran under a budget before it had a meter, so it only gets a warning.
            if model.price is None and payer and payer.has_budget and (meter.port or payer.attempt):
                raise Blocked(
                    f"budget_usd cannot be held: {who} {name} has no known price; give its meter "
                    "price = { input = ..., output = ... }, in dollars per million tokens"
                )
            if not key:  # Finding a price takes time once, and is no rate limit.
                wait.began = time.monotonic()
            # A backend inside the worker times a search afresh after a 429, so it must see that.
            is_timed = payer and payer.stage == "answer" and not (meter.port or payer.attempt)
            call = _Call(who, model, provider, request, caller, payer, wait, key)
            result = await self._with_retries(call, 1 if is_timed else _TRIES)
        except Blocked as blocked:
            result = Result(error(402, str(blocked)), fault=blocked)
        if isinstance(result.fault, Blocked):
            log.warning("Refused a call: %s", result.fault)
            if payer:
                await self._services.database.run(sweeps.pause, payer.sweep_id, str(result.fault))
            if meter.port:
                await self._services.database.run(turns.spoil, meter.port)
        if result.ending:
            with contextlib.suppress(ConnectionError):
                await result.reply.write(result.ending)
        return result.reply

    async def note_unforwarded(self, payer: Payer | None, cause: str) -> None:
        log.warning("A call was not forwarded: %s.", cause)
        if payer and not payer.attempt:
            await self._services.database.run(metered.note_unforwarded, payer)

    async def _with_price(self, who: str, model: Model) -> Model:
        if model.price is not None:
            return model
        async with self._services.lock(name := model.model_dump_json()):
            if name not in self._priced:
                priced = await asyncio.to_thread(cost.with_list_price, model)
                with contextlib.suppress(Fault):  # The call itself meets that too.
                    priced = cost.at_server(priced, (await self._services.endpoints.get(who, model)).facts)
                self._priced[name] = priced
        return self._priced[name]

    async def _with_retries(self, call: _Call, tries: int) -> Result:
        for _ in range(tries - 1):
            result, again = await self._attempt(call, may_retry=True)
            if not again:
                return result
        return (await self._attempt(call, may_retry=False))[0]

    async def _attempt(self, call: _Call, *, may_retry: bool) -> tuple[Result, bool]:
        """Also returns whether to try again."""
        model, provider, request = call.model, call.provider, call.request
        text = json.dumps(request.body, ensure_ascii=False)
        cap = request.output_cap(self._longest[model.name])
        lane = self._services.limiter.lane(provider.address, provider.key, model.name)
        tokens = round(len(text) * provider.tokens_per_char)
        permit = await lane.acquire(call.payer and call.payer.sweep_id, model.access, tokens, cap)
        fault: BaseException | None = asyncio.CancelledError()
        try:
            if call.caller.transport is None:
                await self.note_unforwarded(call.payer, "its caller stopped waiting for a rate limit")
                return Result(error(408, "the caller gave up")), False
            attempt = call.payer and await self._enter_in_ledger(call, call.payer, text, cap)
            call.wait.ended = time.monotonic()
            result = await provider.forward(call.who, model, request, call.caller)
            fault, usage, permit.headers = result.fault, result.usage, result.headers
            if usage.input_tokens and usage.output_tokens is not None:
                permit.used = (usage.input_tokens, usage.output_tokens)
                self._longest[model.name] = max(self._longest[model.name], usage.output_tokens)
        finally:
            lane.release(permit, fault)
        complaint = result.fault.complaint if result.fault and request.hides_usage else ""
        if refuses_usage := "stream_options" in complaint or "include_usage" in complaint:
            request.hides_usage = False
        again = may_retry and (refuses_usage or isinstance(fault, Throttled))
        if again:
            call.wait.ended = None
        if attempt:
            outcome = type(fault).__name__.lower() if fault else "valid"
            ending = Ending(attempt, outcome, usage, str(fault) if fault else None)
            is_lost = bool(fault) or (call.caller.transport is None and not result.reply.prepared)
            failed = is_lost and not again and not isinstance(fault, Blocked)
            kept = (call.key, result.text) if call.key and not fault else None
            await self._finish(Finished(ending, failed, call.wait.seconds > _DELAY, kept))
        return result, again

    async def _enter_in_ledger(self, call: _Call, payer: Payer, text: str, cap: int) -> Attempt:
        claim = Claim(payer.sweep_id, METERED, payer.shard_id, 0)
        sent = {"route": call.request.route, "attempt": payer.attempt}
        reserved = cost.ceiling(call.model, [text], cap)
        attempt = Attempt(uuid4(), claim, payer.stage, call.model.name, sent, reserved)
        while (admission := await self._admit(attempt)) == "wait":
            await asyncio.sleep(0.2)
        if admission == "stop":  # The ledger has paused the sweep, with the figures.
            raise Blocked("the sweep's budget cannot cover this call; raise budget_usd")
        return attempt
