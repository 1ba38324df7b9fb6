"""Checking each thing that a sweep depends on, with one cheap call."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping
from dataclasses import dataclass

from models.database import SCHEMA
from models.errors import BadInput
from models.settings import BackendSettings, Embedder, Model, RunSettings
from models.store import dispatch
from models.store.scopes import fresh_name
from orchestrator import reach, stack
from worker.faults import Fault
from worker.llm import direct, embeddings
from worker.llm.client import Request
from worker.memory.catalog import backend_class
from worker.memory.gateway import timed
from worker.services import Services

_PATIENCE = 60


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    ok: bool
    detail: str


def servers() -> Iterator[Check]:
    try:
        with stack.snapshot() as db:
            pools = dispatch.capacity(db)
        yield Check("database", True, f"schema {SCHEMA}")
    except BadInput as error:
        pools = None
        yield Check("database", False, str(error))
    try:
        stack.broker()
        yield Check("broker", True, "it answers")
    except BadInput as error:
        yield Check("broker", False, str(error))
    if pools is not None:
        slots = ", ".join(f"{pool.address} ({slots} slots)" for pool, slots in pools.items())
        yield Check(
            "workers", True, slots or "none; `memsweep run` starts its own, `submit` needs `memsweep worker`"
        )


async def endpoints(arms: Mapping[str, RunSettings]) -> list[Check]:
    """With this environment's keys, which are the workers' only if they run here."""

    models = {
        (model.base_url, model.name, model.access.api_key_env): (f"{role} {model.name}", model)
        for settings in arms.values()
        for role, model in settings.models.items()
        if not model.is_baseline
    }
    used = [arm.ingest.backend for arm in arms.values()]
    backends = {each.url or each.name: each for each in used if backend_class(each.name).traits.outside}
    async with reach.services() as services:
        return await asyncio.gather(
            *(_check(who, _ask(services, who, model)) for who, model in models.values()),
            *(_check(f"backend {url}", _search(services, backend)) for url, backend in backends.items()),
        )


async def _check(name: str, call: Awaitable[object]) -> Check:
    try:
        _, latency_ms = await timed(asyncio.wait_for(call, _PATIENCE))
    except Fault as fault:
        return Check(name, False, str(fault).removeprefix(f"{name}: "))
    except TimeoutError:
        return Check(name, False, f"no reply within {_PATIENCE} s")
    return Check(name, True, f"replied in {latency_ms:,.0f} ms")


async def _ask(services: Services, who: str, model: Model) -> None:
    if isinstance(model, Embedder):
        await _embed(services, who, model)
        return
    endpoint = await services.endpoints.get(who, model)
    request = Request(model, [{"role": "user", "content": "Reply with the word OK."}], None, 16)
    await direct.complete(who, endpoint, request, attempts=1)


async def _embed(services: Services, who: str, model: Embedder) -> None:
    if model.is_local:
        await services.endpoints.embedder(who, model)  # Loading it embeds a full window.
    else:
        endpoint = await services.endpoints.get(who, model)
        embeddings.check(who, await embeddings.send(who, model, endpoint, ["hello"], {}))


async def _search(services: Services, settings: BackendSettings) -> None:
    await backend_class(settings.name)(settings, services).search(fresh_name(), "hello", 1)
