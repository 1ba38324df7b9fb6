"""Estimating a sweep from its file, with what can be known of its providers without a paid call."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from sqlalchemy import Connection

from models.errors import BadInput
from models.settings import STAGES, Model, RunSettings
from models.store.queue import limits, status
from models.sweep_file import Section, SweepFile
from orchestrator.benchmarks import catalog
from orchestrator.benchmarks.custom.summary import Summary
from orchestrator.features.judge_check.run import seconds_per_verdict
from orchestrator.infrastructure import connections
from orchestrator.planning import freeze
from orchestrator.planning.earlier import frozen_arms
from orchestrator.planning.estimate import Plan, estimate
from orchestrator.planning.request import Request
from orchestrator.planning.stored_work import StoredWork
from orchestrator.rendering.console import say
from orchestrator.rendering.text import counted
from worker.faults import Fault
from worker.llm import cost
from worker.llm.endpoints import Endpoints

_PROBE_SECONDS = 3
S = TypeVar("S", bound=Section)


@dataclass(frozen=True, slots=True)
class PlannedSweep:
    name: str
    arms: dict[str, RunSettings]
    plan: Plan
    is_revision: bool
    has_stored: bool
    logs: Summary | None  # For the benchmark `custom`.


def plan_sweep(request: Request) -> PlannedSweep:
    file = request.read()
    with _database() as db:
        if db is None:
            whole = _planned(file, request, freeze.arms(file, retrieval_only=request.retrieval_only), None)
            if connections.has_database():
                whole.plan.warnings.append("The database cannot be reached, so this ignores stored results.")
            return whole
        arms = frozen_arms(db, file, request)
        stored = StoredWork(db, file, arms, revise=request.revise)
        planned = None if stored.is_altered else _planned(file, request, arms, stored)
        if planned and not stored.is_altered:
            if stored.sweep and (failed := status.shard_ids(db, stored.sweep.id, ["failed"])):
                advice = f"`memsweep rerun {planned.name}` queues those again"
                planned.plan.warnings.append(
                    f"This leaves out {counted(len(failed), 'failed shard')}: {advice}."
                )
            return planned
    planned = plan_sweep(replace(request, revise=True))
    refusal = "`run` would refuse this file, since it alters stored results"
    planned.plan.warnings.insert(0, f"{refusal}. This is the price of `run --revise`.")
    return planned


def _database() -> AbstractContextManager[Connection | None]:
    with suppress(BadInput):  # A plan needs no database.
        if connections.has_database():
            return connections.snapshot()
    return nullcontext()


def _planned(
    sweep: SweepFile, request: Request, frozen: Mapping[str, RunSettings], stored: StoredWork | None
) -> PlannedSweep:
    arms, resumed = _as_known(frozen), stored.sweep if stored else None
    judging, speed = next(iter(arms.values())).judge, None
    if (judge := judging.judge).is_local and not request.retrieval_only:
        freeze.fetch_local([judge])
        say(f"Measuring the speed of {judge.name} on this machine.")
        speed = asyncio.run(seconds_per_verdict(judging))
    read: list[Summary] = []
    chosen = catalog.load(sweep.benchmark, lambda _, summary: read.append(summary))
    plan = estimate(arms, chosen, sweep.repeats, speed, stored)
    plan.warnings.extend(freeze.retirements(arms))
    budget, cost_left = sweep.budget_usd, plan.total.cost_usd
    if budget is not None and cost_left and cost_left + (resumed.charged_usd if resumed else 0) > budget:
        plan.warnings.append(f"This costs more than budget_usd = {budget:g}, so the sweep will pause.")
    name = resumed.name if resumed else sweep.name
    return PlannedSweep(name, arms, plan, request.revise, bool(stored), read[0] if read else None)


def _as_known(arms: Mapping[str, RunSettings]) -> dict[str, RunSettings]:
    """The arms, their models with the limits and the prices that a run would meet."""
    hosted = {m.model_dump_json(): m for arm in arms.values() for m in arm.models.values() if m.base_url}
    known = dict(zip(hosted, map(_with_limits, asyncio.run(_priced(list(hosted.values())))), strict=True))

    def updated(section: S) -> S:
        parts = {name: known.get(m.model_dump_json(), m) for name, m in section if isinstance(m, Model)}
        return section.model_copy(update=parts)

    return {
        name: arm.model_copy(update={stage: updated(getattr(arm, stage)) for stage in STAGES})
        for name, arm in arms.items()
    }


async def _priced(models: list[Model]) -> list[Model]:
    """Asks an address that the price table does not know whether it is the user's own server."""
    endpoints = Endpoints()

    async def priced(model: Model) -> Model:
        if model.price is None or (model.listed and model.listed.guessed):
            with suppress(Fault, TimeoutError):
                endpoint = await asyncio.wait_for(endpoints.get(model.name, model), _PROBE_SECONDS)
                return cost.at_server(model, endpoint.facts)
        return model

    try:
        return await asyncio.gather(*map(priced, models))
    finally:
        await endpoints.close()


def _with_limits(model: Model) -> Model:
    """The lower of the file's limit and the one that the provider last stated, as in the limiter."""
    with _database() as db:
        stated = limits.find(db, model) if db else None
    if stated is None:
        return model
    lowest = {
        kind: min(filter(None, (getattr(model.access, kind), getattr(stated, kind))), default=None)
        for kind in ("rpm", "tpm")
    }
    return model.model_copy(update={"access": model.access.model_copy(update=lowest)})
