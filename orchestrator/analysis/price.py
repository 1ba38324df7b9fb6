"""What an arm's quality costs, on the questions that it is compared on."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from models.results import Ingest, Outcome, RunResults, Usage
from models.settings import Stage
from models.sweep_file import Price as ListPrice
from orchestrator.analysis.backend_cost import backend_cost
from orchestrator.analysis.costs import InFlight, Spread, in_flight, spread


@dataclass(frozen=True, slots=True)
class Price:
    """For one run: with repeats, their mean. None is unknown."""

    retrieval_ms: Spread
    in_flight: InFlight
    answer_ms: Spread
    injected_tokens: float | None  # For one question.
    returned_share: float | None  # Of a conversation's memories, injected for one question.
    ingest_usd: float | None
    injection_usd: float | None
    answer_usd: float | None  # The rest of the answer.
    total_usd: float | None  # Of those three. Judging is the harness's cost, not the system's.
    judge_usd: float | None
    includes_backend: bool  # Whether the figures below lack nothing.
    backend_cost_usd: float | None
    whole_usd: float | None  # `total_usd` and what is known of the backend's.
    ingest_usd_per_million_tokens: float | None
    usd_per_question: float | None  # Its search and its answer.
    whole_ingest_usd: float | None  # Without the clean-up.


@dataclass(frozen=True, slots=True)
class BreakEven:
    dearer_ingest: int  # Its place in the pair.
    questions: int | None  # None if it never pays for itself.


def price(repeats: Sequence[RunResults], keys: Collection[str]) -> Price:
    asked = [(run, outcome) for run in repeats for outcome in run.outcomes if outcome.question.key in keys]
    retrievals = [outcome.retrieval for _, outcome in asked if outcome.retrieval]
    usages = [outcome.answer.usage for _, outcome in asked if outcome.answer]
    stored = {(run.run.id, i.conversation): sum(i.memories.values()) for run in repeats for i in run.ingests}
    shares = [
        len(outcome.retrieval.injected) / held
        for run, outcome in asked
        if outcome.retrieval and (held := stored.get((run.run.id, outcome.conversation)))
    ]

    def per_run(amounts: Iterable[float | None]) -> float | None:
        total = _sum(amounts)
        return None if total is None else total / len(repeats)

    imported = any(run.run.kind == "imported" for run in repeats)
    embedding = [cost for run in repeats for cost in _query_embeddings(run, keys).values()]
    answering = per_run([*(usage.cost_usd for usage in usages), *embedding])
    injection = (
        None
        if imported
        else per_run(_injection(o, run.run.settings.answer.answerer.price) for run, o in asked)
    )
    ingest = None if imported else per_run(c for run in repeats for c in _ingests(run, keys).values())
    total = answering if imported else _sum([ingest, answering])
    backends = [backend_cost(run) for run in repeats]
    writing, searching = (
        sum(sum(part(run, keys).values()) for run in repeats) / len(repeats)
        for part in (_backend_ingests, _backend_searches)
    )
    filling = per_run(c for run in repeats for c in _backend_ingests(run, keys, ["ingest"]).values())
    is_known = any(each.cost_usd is not None for each in backends)
    whole_ingest, asking = (
        _sum(each) if is_known else None for each in ([ingest, filling], [answering, searching])
    )
    tokens = per_run(each.tokens for run in repeats for each in _used(run, keys))
    served = sum(bool(outcome.answer or outcome.retrieval) for _, outcome in asked) / len(repeats)
    return Price(
        retrieval_ms=spread(retrieval.latency_ms for retrieval in retrievals),
        in_flight=in_flight(outcome for _, outcome in asked),
        answer_ms=spread(
            usage.latency_ms for usage in usages if usage.calls and usage.latency_ms is not None
        ),
        injected_tokens=spread(r.injected_tokens for r in retrievals if r.injected_tokens is not None).mean,
        returned_share=fmean(shares) if shares else None,
        ingest_usd=ingest,
        injection_usd=injection,
        answer_usd=None if answering is None or injection is None else answering - injection,
        total_usd=total,
        judge_usd=None if imported else per_run(v.usage.cost_usd for _, o in asked for v in o.verdicts),
        includes_backend=all(each.is_whole for each in backends),
        backend_cost_usd=writing + searching if is_known else None,
        whole_usd=_sum([total, writing, searching]),
        ingest_usd_per_million_tokens=whole_ingest and (1e6 * whole_ingest / tokens if tokens else None),
        usd_per_question=asking / served if served and asking is not None else None,
        whole_ingest_usd=whole_ingest,
    )


def break_even(pair: tuple[Price, Price]) -> BreakEven | None:
    """None unless both costs are whole, and one ingest is dearer."""
    known = [
        (each.whole_ingest_usd, each.usd_per_question)
        for each in pair
        if each.includes_backend and each.whole_ingest_usd is not None and each.usd_per_question is not None
    ]
    if len(known) < 2 or math.isclose(known[0][0], known[1][0]):
        return None
    (low, usual), (high, own) = sorted(known)
    saves = own < usual and not math.isclose(own, usual)
    questions = math.ceil(round((high - low) / (usual - own), 6)) if saves else None
    return BreakEven(int(known[1][0] > known[0][0]), questions)


def by_conversation(repeats: Sequence[RunResults], keys: Collection[str]) -> dict[str, float | None]:
    """What ingesting and answering each conversation cost."""
    amounts: dict[str, list[float | None]] = defaultdict(list)
    for run in repeats:
        for part in (_ingests, _query_embeddings, _backend_ingests, _backend_searches):
            for conversation, cost in part(run, keys).items():
                amounts[conversation].append(cost)
        for outcome in run.outcomes:
            if outcome.question.key in keys and outcome.answer:
                amounts[outcome.conversation].append(outcome.answer.usage.cost_usd)
    totals = {conversation: _sum(each) for conversation, each in amounts.items()}
    return {conversation: total and total / len(repeats) for conversation, total in totals.items()}


def _used(run: RunResults, keys: Collection[str]) -> list[Ingest]:
    used = {outcome.conversation for outcome in run.outcomes if outcome.question.key in keys}
    return [ingest for ingest in run.ingests if ingest.conversation in used]


def _ingests(run: RunResults, keys: Collection[str]) -> dict[str, float | None]:
    return {
        ingest.conversation: sum(
            [*(each.usage for each in ingest.extractions), *ingest.embeddings], Usage()
        ).cost_usd
        for ingest in _used(run, keys)
    }


def _backend_ingests(
    run: RunResults, keys: Collection[str], stages: Sequence[Stage] = ("ingest", "cleanup")
) -> dict[str, float]:
    """A server's calls do not say which conversation they are for, so they are shared by its chunks."""
    cost, chunks = backend_cost(run).of(*stages), sum(max(1, each.chunks) for each in run.ingests)
    return {each.conversation: cost * max(1, each.chunks) / chunks for each in _used(run, keys)}


def _backend_searches(run: RunResults, keys: Collection[str]) -> dict[str, float]:
    """One search for each question, at the mean cost of all that were made."""
    searched = [outcome for outcome in run.outcomes if outcome.retrieval or outcome.answer]
    used = Counter(outcome.conversation for outcome in searched if outcome.question.key in keys)
    cost, made = (
        backend_cost(run).of("answer"),
        sum(each.retrieval.times if each.retrieval else 1 for each in searched),
    )
    return {conversation: cost * count / made for conversation, count in used.items()}


def _query_embeddings(run: RunResults, keys: Collection[str]) -> dict[str, float | None]:
    """Each conversation's, shared evenly among its questions."""
    asked = Counter(outcome.conversation for outcome in run.outcomes)
    used = Counter(outcome.conversation for outcome in run.outcomes if outcome.question.key in keys)
    totals = {ingest.conversation: sum(ingest.query_embeddings, Usage()).cost_usd for ingest in run.ingests}
    return {key: total and total * used[key] / asked[key] for key, total in totals.items() if key in used}


def _injection(outcome: Outcome, listed: ListPrice | None) -> float | None:
    """The injected tokens at the price that the call's input was charged."""
    if outcome.answer is None or outcome.retrieval is None or not (usage := outcome.answer.usage).calls:
        return 0
    if listed is None or usage.cost_usd is None or not usage.input_tokens:
        return None
    paid_for_input = max(0, usage.cost_usd - (usage.output_tokens or 0) * listed.output / 1e6)
    return paid_for_input * min(1, (outcome.retrieval.injected_tokens or 0) / usage.input_tokens)


def _sum(amounts: Iterable[float | None]) -> float | None:
    every = list(amounts)
    return None if None in every else sum(amount or 0 for amount in every)
