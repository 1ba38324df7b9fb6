"""A report's figures, under the keys of `--json`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from models.results import RunResults
from models.revisions import number_of
from models.settings import essentials
from orchestrator.analysis import harms, replies, validity
from orchestrator.analysis.comparison import Side, own_flags, sides_of
from orchestrator.analysis.costs import costs, injection
from orchestrator.analysis.ingest import ingest_figures
from orchestrator.analysis.noise import noise
from orchestrator.analysis.price import price
from orchestrator.analysis.retrieval import RetrievalMetrics, retrieval_metrics
from orchestrator.analysis.summary import Summary, by_category, failure_causes, summarise
from orchestrator.benchmarks import published_view
from orchestrator.sections import tasks
from orchestrator.sections.caveats import model_free


def of_run(results: RunResults) -> dict[str, Any]:
    run, outcomes, spent = results.run, results.outcomes, costs(results)
    paid = price([results], {outcome.question.key for outcome in outcomes})
    prompts = {role: model.prompt for role, model in run.settings.models.items() if model.prompt}
    return {
        "run": run.name,
        "validity": validity.warnings([Side(run.name, (results,))]),
        "flags": own_flags([Side(run.name, (results,))]),
        "control": run.settings.answer.control,
        "sweep": run.sweep,
        "revision": number_of(run.sweep),
        "retrieval_only": run.settings.retrieval_only,
        "arm": run.arm,
        "tier": run.tier,
        "repeat": run.repeat,
        "protocol": run.settings.judge.protocol,
        "baselines": list(model_free(run.settings).values()),
        **_summary(summarise(outcomes)),
        "mean_score_rounded_down": published_view.rounded_down([results]),
        "fingerprints": [asdict(fingerprint) for fingerprint in results.fingerprints],
        "replies": {role: asdict(found) for role, found in replies.by_role(results).items()},
        "categories": {name: _summary(summary) for name, summary in by_category(outcomes).items()},
        "official": (published_view.as_json({run.name: [results]}) or {}).get(run.name),
        "failures": [{"cause": cause, "count": count} for cause, count in failure_causes(outcomes).items()],
        "retrieval": _retrieval(retrieval_metrics(outcomes, run.settings.answer.top_k))
        | {"latency_ms": asdict(spent.retrieval_latency_ms), "in_flight": asdict(spent.in_flight)},
        "tasks": tasks.as_json(results),
        "stale": harms.stale(results),
        "poisoned": harms.poisoned(results),
        "injected": asdict(injection(outcomes)),
        "ingest": asdict(ingest_figures(results)),
        "cost_usd": spent.total.cost_usd,
        "backend_cost_usd": spent.backend.cost_usd,
        "whole_cost_usd": spent.whole_usd,
        "cost_includes_backend": spent.backend.is_whole,
        "backend_calls": list(map(asdict, spent.backend.calls)),
        "ingest_usd_per_million_tokens": paid.ingest_usd_per_million_tokens,
        "usd_per_question": paid.usd_per_question,
        "stages": {stage: asdict(cost) for stage, cost in spent.stages.items()},
        "settings": essentials(run.settings),
        "prompts": {role: {"name": prompt.name, "hash": prompt.hash} for role, prompt in prompts.items()},
    }


def of_sweep(results: Sequence[RunResults]) -> dict[str, Any]:
    sides = sides_of(results)
    return {
        "validity": validity.warnings(sides),
        "flags": own_flags(sides),
        "runs": [of_run(each) for each in results],
        "standings": [asdict(each) for each in validity.standings(sides)],
        "noise": {side.name: asdict(found) for side in sides if (found := noise(side.runs))},
    }


def _summary(summary: Summary) -> dict[str, Any]:
    return asdict(summary) | {"pass_rate_ci": list(summary.pass_rate_ci) if summary.pass_rate_ci else None}


def _retrieval(metrics: RetrievalMetrics) -> dict[str, Any]:
    return {
        "questions": metrics.questions,
        "untraced": metrics.untraced,
        **{f"recall@{k}": value for k, value in metrics.recall.items()},
        **{f"ndcg@{k}": value for k, value in metrics.ndcg.items()},
        "mrr": metrics.mrr,
        "injected_recall": metrics.injected_recall,
    }
