"""Checking each thing that a sweep depends on, with one cheap call."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from models.db import pooler, rights
from models.db.connection import SCHEMA, cause_of
from models.errors import BadInput
from models.settings import BackendSettings, Embedder, Model, RateLimits, RunSettings, digest
from models.store.content.scopes import fresh_name
from models.store.queue import dispatch, limits
from orchestrator.infrastructure import connections
from orchestrator.operations import direct_calls, meters
from orchestrator.planning import freeze, stored_method, sweep_reader
from orchestrator.rendering.document import Blocks, Text
from worker.execution import embedding_calls
from worker.execution.services import Services
from worker.faults import Fault
from worker.llm import dialect
from worker.llm.chat import Chat
from worker.llm.client import limits_in
from worker.llm.first_token import Options
from worker.memory.catalog import backend_class
from worker.memory.latency import timed
from worker.scoring import choice
from worker.tasks import sandbox

_TIMEOUT_SECONDS = 60
_GREETING = [{"role": "user", "content": "Reply with the word OK."}]
_YES_OR_NO = [{"role": "user", "content": "Is water wet? Reply Yes or No."}]
_NO_WORKERS = "none; `memsweep run` starts its own, `submit` needs `memsweep worker`"
_LOCAL_CAP, _HOSTED_CAP = 16, 512  # A hosted model may think first.


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool
    detail: str


def check_all(file: Path | None, overrides: Sequence[str]) -> tuple[list[Check], list[str], int]:
    """Returns the checks, warnings, and an exit status: 2 if a server is unusable, 1 if an endpoint is."""
    arms = freeze.arms(stored_method.kept_if_known(sweep_reader.read(file, overrides))) if file else {}
    checks, warnings = list(_servers()), freeze.retirements(arms)
    if not all(check.ok for check in checks):
        return checks, warnings, 2
    if any(each.answer.agent and each.answer.agent.sandbox != "none" for each in arms.values()):
        try:
            checks.append(Check("sandbox", True, sandbox.require()))
        except BadInput as error:
            checks.append(Check("sandbox", False, str(error)))
    if arms:
        freeze.fetch_local(model for settings in arms.values() for model in settings.models.values())
        with ExitStack() as serving:
            try:
                serving.enter_context(meters.served(each.ingest.backend.meter for each in arms.values()))
            except BadInput as error:
                checks.append(Check("meter", False, str(error)))
            checks += asyncio.run(_endpoints(arms))
    return checks, warnings, 0 if all(check.ok for check in checks) else 1


def document(checks: Sequence[Check]) -> Blocks:
    for check in checks:
        mark = Text("ok      ", "good") if check.ok else Text("FAILED  ", "bad")
        yield mark, f"{check.name}: ", Text(" ".join(check.detail.splitlines()), "code")


def _servers() -> Iterator[Check]:
    try:
        with connections.snapshot() as db:
            rights.require_writable(db)
            pools = dispatch.capacity(db)
        route = ", through a pooler" if pooler.is_pooled(connections.database()) else ""
        yield Check("database", True, f"schema {SCHEMA}{route}")
    except (BadInput, DBAPIError) as error:
        pools = None
        yield Check("database", False, cause_of(error) if isinstance(error, DBAPIError) else str(error))
    try:
        connections.broker(events=True)
        yield Check("broker", True, "it answers")
    except BadInput as error:
        yield Check("broker", False, str(error))
    if pools is not None:
        slots = ", ".join(f"{pool.address} ({slots} slots)" for pool, slots in pools.items())
        yield Check("workers", True, slots or _NO_WORKERS)


async def _endpoints(arms: Mapping[str, RunSettings]) -> list[Check]:
    """With this environment's keys, which are the workers' only if they run here."""
    models = {}
    for settings in arms.values():
        for role, model in settings.models.items():
            if not model.is_model_free:
                key = digest(model.base_url, model.name, model.access.api_key_env, model.params, model.method)
                models[key] = f"{role} {model.name}", model
    used = [arm.ingest.backend for arm in arms.values()]
    backends = {each.url or each.name: each for each in used if backend_class(each.name).traits.outside}
    async with direct_calls.services() as services:
        return await asyncio.gather(
            *(_check(who, _ask(services, who, model)) for who, model in models.values()),
            *(_check(f"backend {url}", _search(services, backend)) for url, backend in backends.items()),
        )


async def _check(name: str, call: Awaitable[list[str]]) -> Check:
    try:
        findings, latency_ms = await timed(asyncio.wait_for(call, _TIMEOUT_SECONDS))
    except Fault as fault:
        return Check(name, False, str(fault).removeprefix(f"{name}: "))
    except TimeoutError:
        return Check(name, False, f"no reply within {_TIMEOUT_SECONDS} s")
    return Check(name, True, "; ".join([f"replied in {latency_ms:,.0f} ms", *findings]))


async def _ask(services: Services, who: str, model: Model) -> list[str]:
    if isinstance(model, Embedder) and model.is_local:
        await services.endpoints.embedder(who, model)  # Loading it embeds a full window.
        return []
    endpoint, findings = await services.endpoints.get(who, model), []
    if isinstance(model, Embedder):
        headers: dict[str, str] = {}
        embedding_calls.check(who, await embedding_calls.send(who, model, endpoint, ["hello"], headers))
    else:
        if model.method == "choice":
            chat = Chat(who, endpoint, model, _YES_OR_NO, 1, options=Options(choice.WORDS))
        else:
            chat = Chat(who, endpoint, model, _GREETING, _LOCAL_CAP if model.is_local else _HOSTED_CAP)
        # A written reply shows enough even if it was cut.
        await chat.ask_directly(attempts=1, checked=model.method == "choice")
        headers = chat.headers
        findings = [dialect.describe(change, model.params) for change in chat.request.changes]
    if (stated := limits_in(headers)) != RateLimits():
        await services.database.run(limits.save, model, stated)
        findings.insert(0, f"its limit is {stated}")
    return findings


async def _search(services: Services, settings: BackendSettings) -> list[str]:
    await backend_class(settings.name)(settings, services).search(fresh_name(), "hello", 1)
    return []
