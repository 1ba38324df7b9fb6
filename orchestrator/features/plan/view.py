"""A plan, for people and programs."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from models.settings import Model, RateLimits
from orchestrator.analysis.replies import guessed_price
from orchestrator.features.plan.run import PlannedSweep
from orchestrator.planning import estimate
from orchestrator.rendering.document import Blocks, Heading, Pairs, Table
from orchestrator.rendering.text import ABSENT, counted, dollars, span, whole
from orchestrator.sections import census
from worker.scoring import threshold


def as_json(sweep: PlannedSweep) -> dict[str, Any]:
    more: dict[str, Any] = {"revise": sweep.is_revision, "assumptions": list(_assumptions(sweep))}
    more["logs"] = asdict(sweep.logs) if sweep.logs else None
    return asdict(sweep.plan.total) | asdict(sweep.plan) | more


def document(sweep: PlannedSweep) -> Blocks:
    plan, arms = sweep.plan, sweep.arms
    size = f"{counted(plan.conversations, 'conversation')}, {counted(plan.questions, 'question')}"
    yield Heading(sweep.name, size + (", as a new revision" if sweep.is_revision else ""))
    if sweep.logs:
        yield sweep.logs.found
        if left_out := sweep.logs.left_out:
            yield Table(["left out", "count"], [[what, whole(count)] for what, count in left_out.items()])
    if sweep.has_stored:
        stages = ", ".join(f"{s.stored_calls:,} {name}" for name, s in plan.stages.items() if s.stored_calls)
        free = f"{counted(plan.total.stored_calls, 'model call')} ({stages})" if stages else "no model call"
        yield f"Stored already: {free}. This is left:"
    headers = ["stage", "model calls", "backend calls", "tokens in", "tokens out", "cost", "time"]
    yield Table(headers, [_row(name, stage) for name, stage in (plan.stages | {"total": plan.total}).items()])
    yield Heading("Context", "estimated tokens per question, including the memories' dates")
    sizes = [[arm, *(whole(by_arm[arm]) for by_arm in plan.context_tokens.values())] for arm in arms]
    yield Table(["arm", *(f'tier "{tier}"' for tier in plan.context_tokens)], sizes)
    for arm, found in plan.census.items():
        alike = [other for other, each in plan.census.items() if each == found]
        if arm == alike[0]:
            yield from census.section(found, arms[arm], ", ".join(alike))
    if plan.seconds_per_verdict is not None:
        yield f"The local judge took {plan.seconds_per_verdict:.1f} s per verdict on this machine."
    yield Heading("Assumptions")
    yield Pairs([("-", assumption) for assumption in _assumptions(sweep)])


def _row(name: str, stage: estimate.StagePlan) -> list[str]:
    counts = map(whole, (stage.calls, stage.backend_calls, stage.input_tokens, stage.output_tokens))
    return [name, *counts, dollars(stage.cost_usd), span(stage.seconds) if stage.seconds else ABSENT]


def _assumptions(sweep: PlannedSweep) -> Iterator[str]:
    """Only those that this sweep's estimate depends on."""
    plan, arms = sweep.plan, sweep.arms
    hosted = [model for arm in arms.values() for model in arm.models.values() if model.base_url]
    yield from dict.fromkeys(map(_limits, hosted))
    yield from dict.fromkeys(filter(None, map(guessed_price, hosted)))
    called = {role for arm in arms.values() for role, model in arm.models.items() if not model.is_model_free}
    if (judge := next(iter(arms.values())).judge.judge).method == "choice":
        called.remove("judge")
        if judge.threshold is None:
            yield f"The {len(threshold.cases())} calls that first set the judge's threshold are left out."
    replies = [f"{tokens} for the {role}" for role, tokens in estimate.REPLY_TOKENS.items() if role in called]
    if replies:
        yield f"Tokens in a reply: {', '.join(replies)}. A model that thinks spends far more."
    if any(arm.ingest.strategy != "raw" for arm in arms.values()):
        yield f"A fact has {estimate.FACT_TOKENS} tokens, and a chunk {estimate.FACTS_PER_CHUNK} facts."
    if plan.total.seconds:
        yield (
            f"A model call takes {estimate.MODEL_SECONDS} s, and a backend {estimate.BACKEND_SECONDS} s for "
            "each chunk or search. Stages overlap, so the total time is on the long side."
        )
    if agent := next(iter(arms.values())).answer.agent:
        each = (
            "The agent's own model calls are not included."
            if agent.command
            else "Each task is priced for one attempt."
        )
        yield f"{each} A task may take up to {agent.repairs + 1}, and the time of its tests is not included."
    if plan.total.backend_calls:
        yield "What a backend spends on its own models is not included. If metered, it counts in the budget."
    yield "Each search returns top_k memories of average size, if that many are stored."
    if sweep.has_stored and (plan.stages["answer"].calls or plan.stages["judge"].calls):
        yield (
            "A question whose memories may differ is priced in full. If its prompt or its answer turns out "
            "the same as before, the stored reply is used, and the cost is lower."
        )


def _limits(model: Model) -> str:
    limits = RateLimits(model.access.rpm, model.access.tpm)
    if limits == RateLimits():
        return (
            f"{model.name} has no rate limit, since none is known. A new account's limit can make the sweep "
            "many times longer. Run `memsweep doctor` on this file to learn it, or set rpm and tpm."
        )
    caps = ", and output caps count as tokens" if limits.tpm else ""
    return f"{model.name} is limited to {limits}{caps}."
