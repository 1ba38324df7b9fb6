"""A report: one run in full, or several side by side."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean

from models.results import RunResults
from models.settings import RunSettings, essentials
from orchestrator.analysis import ranking, validity
from orchestrator.analysis.backend_cost import backend_cost
from orchestrator.analysis.comparison import (
    Side,
    default_metric,
    other_data,
    other_judge,
    own_flags,
    sides_of,
)
from orchestrator.analysis.costs import costs, injection
from orchestrator.analysis.ingest import ingest_figures
from orchestrator.analysis.metrics import RECALL
from orchestrator.analysis.price import price
from orchestrator.analysis.retrieval import retrieval_metrics
from orchestrator.analysis.summary import Summary, by_category, failure_causes, summarise
from orchestrator.benchmarks import published_view
from orchestrator.features.report import cost_table
from orchestrator.rendering.document import Blocks, Conclusion, Heading, Line, Pairs, Table, Text, Title
from orchestrator.rendering.text import (
    ABSENT,
    counted,
    duration,
    fraction,
    interval,
    percent,
    whole,
)
from orchestrator.sections import caveats, census, harms, prices, rankings, scores, tasks


def document(results: Sequence[RunResults], full: bool) -> Blocks:
    if not full:
        return _first_screen(results)
    return one_run(results[0]) if len(results) == 1 else side_by_side(results)


def _first_screen(results: Sequence[RunResults]) -> Blocks:
    runs, sides = _by_short_name(results), sides_of(results)
    yield from caveats.validity(warnings := validity.warnings(sides))
    yield from conclusions(sides)
    has_scores = not all(each.run.settings.retrieval_only for each in results)
    headers = ["run", "scored", "failed", "pass", "95% CI", "mean", "recall", "tokens", "cost"]
    rows = [[name, *_figures(each)] for name, each in runs.items()]
    if not has_scores:
        headers, rows = [*headers[:1], "searched", headers[2], *headers[6:]], [[*r[:3], *r[6:]] for r in rows]
    yield Table(headers, rows, optional=("mean", "95% CI", "tokens") if has_scores else ())
    yield Text("Tokens are injected per question. The cost is of ingest and answers alone.", "soft")
    if not all(backend_cost(each).is_whole for each in results):
        yield prices.PARTIAL
    yield from tasks.section(runs)
    yield from harms.section(runs, full=False)
    failed = failure_causes([outcome for each in results for outcome in each.outcomes])
    if (
        len(results) == 1
        and has_scores
        and not (warnings or failed)
        and len(categories := by_category(results[0].outcomes)) > 1
    ):
        yield from scores.rates("category", list(categories.items()))
    if has_scores:
        yield from published_view.section({name: [each] for name, each in runs.items()})
    yield from caveats.flags(own_flags(sides))
    yield from caveats.of_runs(runs, full=False)
    if not any(cause[:200] in warning for cause in failed for warning in warnings) or len(failed) > 1:
        yield from scores.failures(results, most=2)


def _figures(results: RunResults) -> list[Line]:
    found, settings = summarise(results.outcomes), results.run.settings
    paid = price([results], {outcome.question.key for outcome in results.outcomes})
    done = sum(bool(o.retrieval) for o in results.outcomes) if settings.retrieval_only else found.scored
    recalls = [value for value in RECALL.values(results) if value is not None]
    return [
        whole(done),
        Text(whole(found.failed), "bad" if found.failed else ""),
        Text(percent(found.pass_rate), "strong"),
        interval(found.pass_rate_ci),
        fraction(found.mean_score),
        fraction(fmean(recalls) if recalls else None),
        whole(paid.injected_tokens),
        prices.marked(paid.whole_usd, paid.includes_backend),
    ]


def conclusions(sides: Sequence[Side]) -> Blocks:
    """For each tier, its best arm."""
    for tier in ranking.by_tier(sides):
        arms = [side for side in tier if not side.control] or tier
        found = ranking.rank(tier, default_metric(arms))
        if len(found.places) < 2:
            yield Conclusion(None, "; ".join(map(_rate, arms[:3])) + ".")
        elif any(other_judge(arms[0], side) or other_data(arms[0], side) for side in arms[1:]):
            yield Conclusion(None, "These arms are not ranked, since their judges or data differ.")
        else:
            yield rankings.conclusion(found, ranking.dissenting(tier, found))
            yield from rankings.unranked(found)


def _rate(side: Side) -> str:
    found = summarise(side.all_outcomes)
    if side.run.settings.retrieval_only:
        if not (recalls := side.means(RECALL)):
            return f"{side.name} has no recall, which needs evidence, and hits whose sources are known"
        return f"{side.name} has a recall of {fraction(fmean(recalls.values()))}, and no answers yet"
    if not found.scored:
        return f"{side.name} has no scored question"
    spread = f" (95% interval {interval(found.pass_rate_ci)})" if found.pass_rate_ci else ""
    return f"{side.name} passes {percent(found.pass_rate)} of its scored questions{spread}"


def one_run(results: RunResults) -> Blocks:
    name, overall = results.run.name, summarise(results.outcomes)
    side = Side(name, (results,))
    yield from _opening(name, [side], {name: results}, ())
    passed = f"{overall.passed:,} passed of {overall.scored:,} scored"
    yield Heading("Scores", passed if overall.scored else "nothing is scored")
    yield from scores.rates("category", [("overall", overall), *by_category(results.outcomes).items()])
    yield from tasks.section({name: results})
    yield from harms.section({name: results}, full=True)
    yield from scores.failures([results])
    yield from _retrieval(results)
    yield from caveats.flags(own_flags([side]))
    yield from _injection(results)
    yield from _ingest(results)
    yield from cost_table.section(results)
    yield from settings(results.run.settings)


def side_by_side(results: Sequence[RunResults], overview: Blocks = ()) -> Blocks:
    """`overview` is what a page shows before the scores."""
    runs, sides = _by_short_name(results), sides_of(results)
    yield from _opening(", ".join(dict.fromkeys(each.run.sweep for each in results)), sides, runs, overview)
    yield Heading("Scores")
    yield from scores.of_runs(runs)
    yield from tasks.section(runs)
    yield from harms.section(runs, full=True)
    yield from scores.standings(sides)
    yield from scores.noise_between_repeats(sides)
    yield from _retrieval_and_cost(runs)
    yield from caveats.flags(own_flags(sides))
    yield Heading("Pass rate by category", "with planned/scored/failed")
    for tier in dict.fromkeys(each.run.tier for each in results):
        found = {name: by_category(each.outcomes) for name, each in runs.items() if each.run.tier == tier}
        names = sorted({category for each in found.values() for category in each})
        rows = [[name, *(_rate_with_counts(each.get(name)) for each in found.values())] for name in names]
        yield Table(["category", *found], rows)
    yield from scores.failures(results)


def settings(frozen: RunSettings, note: str = "") -> Blocks:
    shown = essentials(frozen)
    for role, model in frozen.models.items():
        if model.prompt:
            shown[f"{role}.prompt"] = f"{model.prompt.name} ({model.prompt.hash})"
    if api := frozen.ingest.backend.api:
        shown["api"] = f"{api.name} ({api.hash})"
    yield Heading("Settings", note)
    yield Pairs(
        [(name, value if isinstance(value, str) else json.dumps(value)) for name, value in shown.items()]
    )


def _opening(title: str, sides: Sequence[Side], runs: Mapping[str, RunResults], overview: Blocks) -> Blocks:
    yield from caveats.validity(validity.warnings(sides))
    yield Title(title)
    yield from conclusions(sides)
    yield from overview
    yield from caveats.of_runs(runs)
    yield from published_view.section({name: [each] for name, each in runs.items()})


def _by_short_name(results: Sequence[RunResults]) -> dict[str, RunResults]:
    """Each run under its name, less the sweep and the repeat where they tell nothing."""
    start = 0 if len({each.run.sweep for each in results}) > 1 else 1
    end = 4 if any(each.run.repeat > 1 for each in results) else 3
    return {"/".join(each.run.name.split("/")[start:end]): each for each in results}


def _rate_with_counts(summary: Summary | None) -> Line:
    if summary is None:
        return ABSENT
    counts = f" {summary.planned}/{summary.scored}/{summary.failed}"
    return Text(percent(summary.pass_rate), "strong"), Text(counts, "bad" if summary.failed else "soft")


def _retrieval_and_cost(runs: Mapping[str, RunResults]) -> Blocks:
    depth = min(10, *(each.run.settings.answer.top_k for each in runs.values()))
    spent, rows = {name: costs(each) for name, each in runs.items()}, []
    for name, each in runs.items():
        metrics, tokens = retrieval_metrics(each.outcomes, depth), injection(each.outcomes).tokens.mean
        cost = prices.marked(spent[name].whole_usd, spent[name].backend.is_whole)
        rows.append(
            [name, fraction(metrics.recall[depth]), fraction(metrics.injected_recall), whole(tokens), cost]
        )
    yield Heading("Retrieval and cost", "each run is charged in full for any shared calls")
    yield Table(["run", f"recall@{depth}", "injected recall", "injected tokens", "cost"], rows)
    if not all(each.backend.is_whole for each in spent.values()):
        yield prices.PARTIAL


def _retrieval(results: RunResults) -> Blocks:
    metrics = retrieval_metrics(results.outcomes, results.run.settings.answer.top_k)
    yield Heading("Retrieval", f"{counted(metrics.questions, 'question')} with evidence")
    if metrics.untraced:
        yield f"Not measured: for {counted(metrics.untraced, 'question')}, a hit's source is unknown."
    elif not metrics.questions:
        yield "Not measured: no question with evidence has been searched."
    else:
        depths = [k for k, recall in metrics.recall.items() if recall is not None]
        measures = {"recall": metrics.recall, "nDCG": metrics.ndcg}
        rows = [[name, *(fraction(values[k]) for k in depths)] for name, values in measures.items()]
        yield Table(["", *(f"@{k}" for k in depths)], rows)
        yield f"MRR {fraction(metrics.mrr)}; recall of what was injected {fraction(metrics.injected_recall)}"


def _injection(results: RunResults) -> Blocks:
    injected = injection(results.outcomes)
    if injected.tokens.mean is None:
        return
    spreads = {"tokens": injected.tokens, "memories": injected.memories}
    rows = [[name, *map(whole, (each.mean, each.median, each.p95))] for name, each in spreads.items()]
    yield Heading("Injected", "per question")
    yield Table(["", "mean", "median", "p95"], rows)
    if results.run.settings.ingest.strategy == "hybrid":
        mix = injected.mix.items()
        yield Pairs(
            [(kind, f"{percent(s.tokens)} of tokens, {percent(s.memories)} of memories") for kind, s in mix]
        )


def _ingest(results: RunResults) -> Blocks:
    found = ingest_figures(results)
    if not found.conversations:
        return
    counts = {
        "facts found": found.facts_found,
        "chunks with no facts": found.chunks_without_facts,
        "fallbacks to raw": found.fallbacks,
        "chunks with no memory": found.chunks_without_memories,
    }
    memories = ", ".join(f"{count:,} {kind}" for kind, count in found.memories.items())
    rows = [("chunks written", whole(found.chunks)), ("memories", memories or "none listed")]
    rows += [(name, whole(count)) for name, count in counts.items() if count is not None]
    yield Heading("Ingest", f"{found.complete:,} of {found.conversations:,} conversations complete")
    yield Pairs([*rows, ("write time", duration(found.write_ms))])
    if found.census:
        yield from census.section(found.census, results.run.settings, "of the complete conversations")
