"""One run's calls, tokens, cost and latency, stage by stage."""

from dataclasses import astuple

from models.results import Metered, RunResults, Usage
from orchestrator.analysis.costs import Spread, StageCost, costs
from orchestrator.analysis.price import price
from orchestrator.rendering.document import Blocks, Heading, Pairs, Table, Text
from orchestrator.rendering.text import UNKNOWN, dollars, duration, whole
from orchestrator.sections.prices import marked

_WORK = {"answer": "search", "cleanup": "clean-up", "discarded": "redone"}


def section(results: RunResults) -> Blocks:
    found = costs(results)
    ingest, answer, judge = (found.stages[stage] for stage in ("ingest", "answer", "judge"))
    is_own_all = found.backend.is_whole and not found.backend.calls
    rows = [] if is_own_all or found.backend.calls else [["backend", *[UNKNOWN] * 4]]
    if is_own_all or ingest.calls:
        rows.append(["ingest", *_spent(ingest), *_waited(ingest.latency_ms)])
    rows += [
        ["retrieval", *[""] * 4, *_waited(found.retrieval_latency_ms)],
        ["answer", *_spent(answer), *_waited(answer.latency_ms)],
        ["judge", *_spent(judge), *_waited(judge.latency_ms)],
    ]
    total = ["total" if is_own_all else "own total", *_spent(found.total)]
    yield Heading("Cost and latency", "including calls shared with other runs")
    headers = ["stage", "calls", "tokens in", "tokens out", "cost", "median", "p95"]
    yield Table(headers, [*rows, [Text(cell, "strong") for cell in total]])
    if (busy := found.in_flight).most:
        yield f"Requests in flight during a search: median {busy.median}, at most {busy.most}."
    if found.backend.calls:
        yield Heading("The backend's own model calls")
        yield Table(
            ["work", "model", *headers[1:5]], [_metered(each) for each in found.backend.calls if each.calls]
        )
    elif not found.backend.is_whole:
        yield Text("Model costs inside the backend are unknown, and not in the total.", "warning")
    paid = price([results], {outcome.question.key for outcome in results.outcomes})
    amounts = {
        "whole cost": found.whole_usd if found.backend.calls else None,
        "to ingest a million tokens": paid.ingest_usd_per_million_tokens,
        "to answer one question": paid.usd_per_question,
    }
    if any(amounts.values()):
        yield Pairs(
            [(name, marked(usd, paid.includes_backend)) for name, usd in amounts.items() if usd is not None]
        )


def _metered(calls: Metered) -> list[str]:
    known = calls.cost_usd if calls.calls > calls.unknown_cost or not calls.calls else None
    cost = UNKNOWN if known is None else marked(known, not calls.unknown_cost)
    return [_WORK.get(calls.stage, calls.stage), calls.model, *map(whole, astuple(calls)[2:5]), cost]


def _spent(usage: Usage | StageCost) -> list[str]:
    counts = (usage.calls, usage.input_tokens, usage.output_tokens)
    return [*(whole(count, UNKNOWN) for count in counts), dollars(usage.cost_usd)]


def _waited(latency: Spread) -> list[str]:
    return [duration(latency.median), duration(latency.p95)]
