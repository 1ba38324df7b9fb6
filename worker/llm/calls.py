"""Asking a model in its role, and checking its reply."""

import json
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel

import prompts
from models.results import Usage
from models.settings import Model, digest
from models.store.ledger import Reply
from worker.faults import Adapted, Exhausted, Invalid
from worker.job import Job
from worker.llm import cost
from worker.llm.client import Completion, Endpoint, Request, size
from worker.llm.paid import Order, PaidCall
from worker.llm.retry import persist

Shape = TypeVar("Shape", bound=BaseModel)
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


class _Call(PaidCall):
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
        self.shape, self.who = shape, f"{role} {model.name}"
        messages, schema = prompts.render(model.prompt.text, fields), schema_of(shape) if shape else None
        self.request = Request(model, messages, schema, cost.OUTPUT_CAPS[role])
        key = digest(endpoint.facts, messages, model.params, schema, job.work.run.repeat)
        super().__init__(job, model, endpoint, key, portable)

    def tokens(self) -> tuple[int, int]:
        return round(size(self.request) * self.endpoint.tokens_per_char), self.endpoint.output_cap(
            self.request
        )

    def order(self) -> Order:
        body = self.endpoint.body(self.request)
        sent = {name: value for name, value in body.items() if name not in ("messages", "response_format")}
        sent |= {
            "roles": [m["role"] for m in body["messages"]],
            "json": body.get("response_format", {}).get("type"),
        }
        texts = [*(message["content"] for message in body["messages"]), str(body.get("response_format", ""))]
        reserved = cost.ceiling(self.model.price, texts, self.endpoint.output_cap(self.request))
        return Order(sent, reserved, partial(self.endpoint.send, self.who, self.request, body))

    def check(self, completion: Completion) -> None:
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
