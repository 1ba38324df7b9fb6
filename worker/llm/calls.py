"""A model call from end to end: claim its key, wait for the limiter, enter the ledger, send, settle."""

import asyncio
import json
import random
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from pydantic import BaseModel

import prompts
from models.results import Usage
from models.settings import Model, digest
from models.store import ledger
from models.store.ledger import Attempt, Claim, Reply, Settlement
from worker.faults import Adapted, Exhausted, Failure, Fault, Invalid, Transient
from worker.job import Job, Paused
from worker.llm import cost
from worker.llm.client import Completion, Endpoint, Request, size
from worker.llm.limiter import Permit
from worker.llm.retry import persist

Shape = TypeVar("Shape", bound=BaseModel)
OUTPUT_CAPS = {"extractor": 2048, "answerer": 2048, "judge": 1024}
_RAISED_CAP = 4


async def ask_text(job: Job, role: str, model: Model, fields: dict[str, str]) -> Reply:
    return await _Call(job, role, model, await reach(job, role, model), fields, None).reply()


async def ask(
    job: Job, role: str, model: Model, fields: dict[str, str], shape: type[Shape], portable: bool = False
) -> tuple[Shape, Usage]:
    """With `portable`, any sweep's reply to the same call will do."""
    reply = await _Call(job, role, model, await reach(job, role, model), fields, shape, portable).reply()
    return parse(reply.text, shape), reply.usage


async def reach(job: Job, role: str, model: Model) -> Endpoint:
    """One endpoint a role for the whole shard, so that its replies have one fingerprint."""
    if role not in job.endpoints:
        async with job.services.lock(job.work.lease, role):
            who = f"{role} {model.name}"
            job.endpoints[role] = job.endpoints.get(role) or await persist(
                lambda: job.services.endpoints.get(who, model)
            )
    return job.endpoints[role]


class _Call:
    def __init__(
        self,
        job: Job,
        role: str,
        model: Model,
        endpoint: Endpoint,
        fields: dict[str, str],
        shape: type[BaseModel] | None,
        portable: bool = False,
    ) -> None:
        assert model.prompt is not None
        self.job, self.shape, self.who = job, shape, f"{role} {model.name}"
        messages, schema = prompts.render(model.prompt.text, fields), schema_of(shape) if shape else None
        self.request = Request(model, messages, schema, OUTPUT_CAPS[role])
        key = digest(endpoint.facts, messages, model.params, schema, job.work.run.repeat)
        self.claim = Claim(job.work.sweep_id, key, job.work.lease.shard_id, job.work.lease.token, portable)
        self.endpoint = endpoint
        # A local model's key is this process's own secret, so its lane is too.
        self.lane = job.services.limiter.lane(endpoint.address, endpoint.key, model.name)
        self.usage = Usage()  # Of every reply that was paid for on the way to a valid one.

    async def reply(self) -> Reply:
        services = self.job.services
        async with services.lock(self.claim.sweep_id, self.claim.key):
            wait = 0.1
            while not (found := await services.claim(self.claim)):  # Another worker is asking for it.
                await asyncio.sleep(wait := min(wait * 1.5, 2))
            if isinstance(found, Reply):
                return found
            try:
                return await persist(self._attempt)
            except Failure as failure:
                await services.database.run(ledger.release, self.claim)
                failure.usage = self.usage
                raise

    async def _attempt(self) -> Reply:
        tokens = round(size(self.request) * self.endpoint.tokens_per_char)
        access, cap = self.request.model.access, self.endpoint.output_cap(self.request)
        return await self.job.under(await self.lane.acquire(self.job.line, access, tokens, cap), self._send)

    async def _send(self, permit: Permit) -> Reply:
        body = self.endpoint.body(self.request)
        attempt = await self._enter(body)
        headers: dict[str, str] = {}
        permit.headers, usage = headers, Usage()
        try:
            completion = await self.endpoint.send(self.who, self.request, body, headers)
            usage = completion.usage
            if usage.input_tokens is not None and usage.output_tokens is not None:
                permit.used = (usage.input_tokens, usage.output_tokens)
            self._check(completion)
        except Fault as fault:
            usage += fault.usage
            if not isinstance(fault, Transient):
                self.usage += usage
            await self.job.services.settle(
                Settlement(attempt, type(fault).__name__.lower(), usage, str(fault))
            )
            raise
        reply = Reply(completion.text, replace(self.usage + usage, latency_ms=usage.latency_ms))
        return await self.job.services.settle(Settlement(attempt, "valid", usage, reply=reply)) or reply

    async def _enter(self, body: dict[str, Any]) -> Attempt:
        model = self.request.model
        sent = {name: value for name, value in body.items() if name not in ("messages", "response_format")}
        sent |= {
            "roles": [m["role"] for m in body["messages"]],
            "json": body.get("response_format", {}).get("type"),
        }
        texts = [*(message["content"] for message in body["messages"]), str(body.get("response_format", ""))]
        reserved = cost.ceiling(model.price, texts, self.endpoint.output_cap(self.request))
        attempt = Attempt(
            UUID(int=random.getrandbits(128)), self.claim, self.job.work.stage, model.name, sent, reserved
        )
        while not self.job.stopping:
            if (admission := await self.job.services.admit(attempt)) == "go":
                return attempt
            if admission == "stop":
                break
            await asyncio.sleep(0.2)
        raise Paused

    def _check(self, completion: Completion) -> None:
        if (flaw := _flaw(completion.text, self.shape)) is None:
            return
        if not completion.truncated:
            raise (Exhausted if self.endpoint.deterministic else Invalid)(f"{self.who}: {flaw}")
        cause = f"{self.who}: it used up its output tokens before it had replied"
        if self.request.cap_factor > 1:
            raise Exhausted(f"{cause}; raise params.max_tokens")
        self.request = replace(self.request, cap_factor=_RAISED_CAP)
        raise Adapted(cause)


def _flaw(text: str, shape: type[BaseModel] | None) -> str | None:
    if not text:
        return "the reply is empty"
    try:
        if shape:
            parse(text, shape)
    except (ValueError, RecursionError):
        return "the reply is not the JSON that was asked for"
    return None


@cache
def schema_of(shape: type[BaseModel]) -> dict[str, Any]:
    return shape.model_json_schema() | {"additionalProperties": False}


def parse(text: str, shape: type[Shape]) -> Shape:
    """The whole reply must be the object, bare or in one code fence: nothing is fished out of prose."""
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    return shape.model_validate(json.loads(text))
