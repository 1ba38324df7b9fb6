"""A plan, for people and programs."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rich.console import Console

from models.settings import RunSettings
from orchestrator import estimate
from orchestrator.estimate import Plan, StagePlan
from orchestrator.reports.census import by_week, print_census
from orchestrator.reports.text import counted, dollars, heading, span, table


def total(plan: Plan) -> StagePlan:
    columns = zip(*(asdict(stage).values() for stage in plan.stages.values()), strict=True)
    sums: list[Any] = [None if None in column else sum(column) for column in columns]
    return StagePlan(*sums)


def as_json(plan: Plan) -> dict[str, Any]:
    return asdict(total(plan)) | asdict(plan)


def print_plan(console: Console, name: str, plan: Plan, arms: Mapping[str, RunSettings]) -> None:
    heading(
        console, name, f"{counted(plan.conversations, 'conversation')}, {counted(plan.questions, 'question')}"
    )
    rows = [
        [
            label,
            *(f"{n:,}" for n in (stage.calls, stage.backend_calls, stage.input_tokens, stage.output_tokens)),
            dollars(stage.cost_usd),
            span(stage.seconds) if stage.seconds else "-",
        ]
        for label, stage in (plan.stages | {"total": total(plan)}).items()
    ]
    console.print(
        table(["stage", "model calls", "backend calls", "tokens in", "tokens out", "cost", "time"], rows)
    )
    heading(console, "Context", "tokens injected for one question")
    sizes = [[arm, *(f"{by_arm[arm]:,}" for by_arm in plan.context_tokens.values())] for arm in arms]
    console.print(table(["arm", *plan.context_tokens], sizes))
    for arm, found in plan.census.items():
        if (alike := [other for other, each in plan.census.items() if each == found])[0] == arm:
            print_census(console, ", ".join(alike), found, weeks=by_week(arms[arm]))
    if plan.seconds_per_verdict is not None:
        console.print(f"\nThe local judge took {plan.seconds_per_verdict:.1f} s a verdict on this machine.")
    replies = ", ".join(f"{tokens} tokens for the {role}" for role, tokens in estimate.REPLY_TOKENS.items())
    console.print(
        f"\nThis is the whole sweep from its start. Assumed: replies of {replies} (a reasoning model spends "
        f"far more); facts of {estimate.FACT_TOKENS} tokens; {estimate.MODEL_SECONDS} s a model call and "
        f"{estimate.BACKEND_SECONDS} s a backend call; no limits but the file's rpm, tpm and concurrency. "
        "Stages overlap, so the total time is on the long side. What a backend spends on its own models is "
        "not included.",
        style="dim",
    )
