"""What the next `run` will take, worked out from its file, its data and what is stored."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import Any

from models.benchmark import Chunk, Question, Selection
from models.filters import Tally, apply_filters
from models.memory import CHARS_PER_TOKEN, estimate_tokens
from models.results import Extraction, RunResults
from models.settings import STAGES, Embedder, Model, RunSettings
from models.store.content.conversations import digest_of
from models.sweep_file import HANDED
from orchestrator.analysis.census import Census, census
from orchestrator.analysis.comparison import WIDE_RATIO, untested_search
from orchestrator.planning import controls
from orchestrator.planning.stored_work import SEARCHES, WRITES, Callee, Done, StoredWork, call_keys
from worker.calls.limiter import DEFAULT_CONCURRENCY
from worker.llm.cost import OUTPUT_CAPS, Tokens, cost
from worker.llm.current_models import is_reasoning_model
from worker.llm.dialect import Request
from worker.llm.pieces import batches, pieces
from worker.memory import strategies
from worker.memory.catalog import backend_class
from worker.memory.fit_to_backend import fit
from worker.scoring.catalog import PROTOCOLS
from worker.stages.context import is_handed
from worker.tasks.agents import shown

# What only a run can measure is assumed, and the plan says so.
REPLY_TOKENS = {"extractor": 100, "answerer": 150, "judge": 40}
MODEL_SECONDS, BACKEND_SECONDS = 5, 0.5
FACT_TOKENS, FACTS_PER_CHUNK = 25, 4
_RAW_PLACES = 2 / 3  # Of a hybrid search's results: BM25 favours texts that hold many of the query's words.
_DATE_TOKENS = 4
_ITEM_TOKENS = 25  # What `choice` reads around an item.
_TIMED_TOKENS = 180  # What it reads in a verdict that `plan` times.
_LEAST_CACHED = 1024  # Tokens. OpenAI writes no shorter prompt to its cache.
# What a call is for (a chunk's position, a question's key, or a key and an item), and its input tokens.
Call = tuple[Hashable, float]


@dataclass(frozen=True, slots=True)
class Load:
    """The calls that are left to one callee, for one conversation."""

    calls: int
    input_tokens: float
    chain: int  # The most steps that must follow one another: calls, or the chunks of a backend's writes.
    stored: int


@dataclass(frozen=True, slots=True)
class StagePlan:
    calls: int = 0
    backend_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0
    seconds: float = 0
    stored_calls: int = 0  # Model calls whose reply is stored. They are in no other figure.

    def __add__(self, other: "StagePlan") -> "StagePlan":
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
        return StagePlan(*sums)


@dataclass(frozen=True, slots=True)
class Plan:
    conversations: int
    questions: int
    stages: dict[str, StagePlan]
    context_tokens: dict[str, dict[str, int]]  # By tier, then arm: the mean that a question is given.
    census: dict[str, Census]  # By arm.
    seconds_per_verdict: float | None  # Measured, for a local judge.
    warnings: list[str]

    @property
    def total(self) -> StagePlan:
        return sum(self.stages.values(), StagePlan())


def estimate(
    arms: Mapping[str, RunSettings],
    selections: Iterable[Selection],
    repeats: int,
    seconds_per_verdict: float | None = None,
    stored: StoredWork | None = None,
) -> Plan:
    keys = {name: call_keys(settings) for name, settings in arms.items()}
    loads: dict[tuple[Callee, str], tuple[RunSettings, dict[Hashable, Load]]] = {}
    contexts: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    tallies: dict[str, list[Tally]] = defaultdict(list)
    shares: dict[str, list[float]] = defaultdict(list)
    asked: dict[tuple[str, str], int] = {}
    for names, chosen in controls.by_arm(arms, selections):
        tier, messages, questions = chosen.conversation.tier, chosen.conversation.messages, chosen.questions
        conversation = tier, chosen.conversation.key
        asked.setdefault(conversation, len(questions))
        data = digest_of(chosen.conversation) if stored else ""
        for name in names:
            settings = arms[name]
            filtered = apply_filters(messages, settings.ingest.filters, settings.ingest.unit)
            chunks = [Chunk(n, tuple(messages[at] for at in span)) for n, span in enumerate(filtered.spans)]
            tallies[name] += filtered.census
            context, share = _context(chunks, settings, questions)
            contexts[tier][name] += [context] * len(questions)
            if questions and settings.answer.control is None:
                shares[f'In tier "{tier}", arm {name}'] += [share] * len(questions)
            calls = dict(_calls(questions, chunks, context, settings))
            for repeat in range(1, repeats + 1):
                done = stored.done(name, repeat, chosen, data) if stored else Done({})
                for callee, load in _loads(calls, done, len(chunks)):
                    _, shared = loads.setdefault((callee, keys[name][callee]), (settings, {}))
                    other = shared.get((conversation, repeat), load)
                    shared[conversation, repeat] = max(other, load, key=lambda each: each.calls)

    stages: dict[str, StagePlan] = dict.fromkeys(STAGES, StagePlan())
    latencies = {None: BACKEND_SECONDS, "embedder": BACKEND_SECONDS, "judge": seconds_per_verdict}
    for ((stage, role), _), (settings, shared) in loads.items():
        stages[stage] += _totals(role, settings, list(shared.values()), latencies.get(role) or MODEL_SECONDS)
    means = {
        tier: {arm: round(sum(sizes) / len(sizes)) for arm, sizes in by_arm.items()}
        for tier, by_arm in contexts.items()
    }
    counts = {arm: found for arm, each in tallies.items() if (found := census(each, ingested=False))}
    warnings = list(_uneven(means, sorted(name for name in arms if arms[name].answer.control is None)))
    for name, each in shares.items():
        warnings += [f"{flag} Lower its top_k." for flag in untested_search(name, fmean(each), planned=True)]
    return Plan(len(asked), sum(asked.values()), stages, means, counts, seconds_per_verdict, warnings)


def _context(
    chunks: list[Chunk], settings: RunSettings, questions: Sequence[Question]
) -> tuple[float, float]:
    """The tokens that a question is given, and the share of the conversation's memories that they are."""
    limits, strategy = settings.answer, settings.ingest.strategy
    if limits.control in HANDED:
        sizes = [(chunk.sources, estimate_tokens(chunk.text) + _DATE_TOKENS) for chunk in chunks]
        handed = (
            sum(size for sources, size in sizes if is_handed(limits.control, question, sources))
            for question in questions
        )
        return fmean(handed), 1
    backend = settings.ingest.backend
    traits = backend_class(backend.name).traits_for(backend)
    # A backend's limits make its memories smaller and more numerous than the chunks, and its results fewer.
    raws = [estimate_tokens(d.text) for c in chunks for d in fit(strategies.drafts("raw", c, None), traits)]
    raw_size = fmean(raws or [0])
    top_k = min(limits.top_k, traits.max_top_k or limits.top_k)
    share = {"raw": 1, "hybrid": min(_RAW_PLACES, limits.max_share.get("raw", 1))}.get(strategy, 0)
    raw = min(len(raws), top_k * share)
    stored_facts = 0 if strategy == "raw" else len(chunks) * FACTS_PER_CHUNK
    facts = min(stored_facts, top_k - raw)
    tokens = raw * raw_size + facts * FACT_TOKENS
    fitting = min(1, (limits.context_tokens or tokens) / max(1, tokens))
    stored = stored_facts + (len(raws) if strategy in ("raw", "hybrid") else 0)
    return (tokens + (raw + facts) * _DATE_TOKENS) * fitting, (raw + facts) * fitting / max(1, stored)


def _loads(calls: Mapping[Callee, Sequence[Call]], done: Done, chunks: int) -> Iterator[tuple[Callee, Load]]:
    missing = {
        callee: [call for call in every if call[0] not in done.items.get(callee, ())]
        for callee, every in calls.items()
    }
    for callee, left in missing.items():
        stored = len(calls[callee]) - len(left)
        if not left or callee[0] in done.ended or (callee == WRITES and not missing[SEARCHES]):
            yield callee, Load(0, 0, 0, stored)
            continue
        chain = 1
        if callee == WRITES:
            chain = chunks - len(done.items.get(WRITES, ())) + 1
        elif callee == ("ingest", "embedder"):
            chain = len(dict(left))
        yield callee, Load(len(left), sum(tokens for _, tokens in left), chain, stored)


def _calls(
    asked: Sequence[Question], chunks: list[Chunk], context: float, settings: RunSettings
) -> Iterator[tuple[Callee, list[Call]]]:
    ingest = settings.ingest
    traits = backend_class(ingest.backend.name).traits_for(ingest.backend)
    step = traits.chunks_per_write
    writes = [chunks[first : first + step] for first in range(0, len(chunks), step)]
    if traits.outside:
        listing = (len(chunks) - 1, 0)
        yield WRITES, [*((write[-1].position, 0) for write in writes), listing]
        yield SEARCHES, [(question.key, 0) for question in asked]
    if extractor := ingest.extractor:
        excerpts = [(c.position, fields["conversation"]) for c in chunks for fields in strategies.excerpts(c)]
        yield (
            ("ingest", "extractor"),
            _with_prompt(extractor, [(at, estimate_tokens(e)) for at, e in excerpts]),
        )
    if (embedder := ingest.embedder) and not embedder.is_local:
        texts: dict[Hashable, list[str]] = {write[-1].position: _texts(write, settings) for write in writes}
        yield ("ingest", "embedder"), _embeddings(embedder, texts, embedder.text_prefix)
        texts = {question.key: [question.text] for question in asked}
        yield ("answer", "embedder"), _embeddings(embedder, texts, embedder.query_prefix)
    answerer = settings.answer.answerer
    if not answerer.is_model_free:
        prompts = [
            (question.key, context + estimate_tokens(question.text + _files_of(question)))
            for question in asked
        ]
        yield ("answer", "answerer"), _with_prompt(answerer, prompts)
    if not settings.judge.judge.is_model_free:
        yield ("judge", "judge"), _verdicts(settings, [(each, REPLY_TOKENS["answerer"]) for each in asked])


def _files_of(question: Question) -> str:
    return shown(question.task.environment) if question.task else ""


def _verdicts(settings: RunSettings, answered: Sequence[tuple[Question, int]]) -> list[Call]:
    """Each question comes with its answer's tokens."""
    judge, protocol = settings.judge.judge, PROTOCOLS[settings.judge.protocol]
    is_read_once = judge.is_local and judge.method == "choice"  # The prompt, and each answer.
    items: list[Call] = [
        (
            (question.key, item),
            estimate_tokens(question.rubric[item]) + _ITEM_TOKENS
            if is_read_once and item > 0
            else estimate_tokens(question.text + question.rubric[item]) + answer_tokens,
        )
        for question, answer_tokens in answered
        if question.category != protocol.by_phrase
        for item in protocol.items(question)
    ]
    return items if is_read_once else _with_prompt(judge, items)


def judging(results: RunResults) -> StagePlan:
    """What it takes to give a run's stored answers the verdicts that they lack."""
    settings, outcomes = results.run.settings, results.outcomes
    if settings.judge.judge.is_model_free:
        return StagePlan()
    answered = [(o.question, estimate_tokens(o.answer.text)) for o in outcomes if o.answer and o.answer.text]
    judged = {(outcome.question.key, verdict.item) for outcome in outcomes for verdict in outcome.verdicts}
    left = [tokens for item, tokens in _verdicts(settings, answered) if item not in judged]
    return _totals("judge", settings, [Load(len(left), sum(left), 1, len(judged))], MODEL_SECONDS)


def _texts(write: Sequence[Chunk], settings: RunSettings) -> list[str]:
    """With placeholders for facts."""
    facts = ("x" * FACT_TOKENS * CHARS_PER_TOKEN,) * FACTS_PER_CHUNK if settings.ingest.extractor else None
    return [
        draft.text
        for chunk in write
        for draft in strategies.drafts(settings.ingest.strategy, chunk, Extraction(chunk.position, facts))
    ]


def _embeddings(embedder: Embedder, groups: Mapping[Hashable, list[str]], prefix: str | None) -> list[Call]:
    return [
        (item, sum(map(estimate_tokens, batch)))
        for item, texts in groups.items()
        for batch in batches(p for text in texts for p in pieces(text, prefix or "", embedder.context_length))
    ]


def _with_prompt(model: Model, calls: Sequence[Call]) -> list[Call]:
    prompt_tokens = estimate_tokens(model.prompt.text if model.prompt else "")
    return [(item, tokens + prompt_tokens) for item, tokens in calls]


def _totals(role: str | None, settings: RunSettings, loads: Sequence[Load], latency: float) -> StagePlan:
    calls, tokens = sum(load.calls for load in loads), sum(load.input_tokens for load in loads)
    access = (settings.models[role] if role else settings.ingest.backend).access
    is_choice = role == "judge" and settings.judge.judge.method == "choice"
    if is_choice and settings.judge.judge.is_local:  # Its time goes to reading.
        latency *= tokens / max(1, calls) / _TIMED_TOKENS
    seconds = max(
        max(load.chain for load in loads) * latency,
        calls * latency / (access.concurrency or DEFAULT_CONCURRENCY),
        calls / access.rpm * 60 if access.rpm else 0,
    )
    if role is None:
        return StagePlan(backend_calls=calls, seconds=seconds)
    model, reply_tokens = settings.models[role], 1 if is_choice else REPLY_TOKENS.get(role, 0)
    if access.tpm:
        refused = frozenset({"max_tokens"} if is_reasoning_model(model.name) else ())
        cap = 1 if is_choice else Request(model, [], None, OUTPUT_CAPS.get(role, 0), refused).cap
        seconds = max(seconds, (tokens + calls * cap) / access.tpm * 60)
    # A list price may depend on a prompt's length, so one call of the mean length is priced.
    each = _call_cost(model, round(tokens / max(1, calls)), reply_tokens)
    price = None if each is None and calls else (each or 0) * calls
    stored = sum(load.stored for load in loads)
    return StagePlan(calls, 0, round(tokens), calls * reply_tokens, price, seconds, stored)


def _call_cost(model: Model, size: int, reply_tokens: int) -> float | None:
    options = model.params.get("prompt_cache_options")
    turned_off = isinstance(options, dict) and options.get("mode") == "explicit"
    caches = is_reasoning_model(model.name) and size >= _LEAST_CACHED and not turned_off
    return cost(model, Tokens(size, reply_tokens, cache_write=size if caches else 0))


def _uneven(contexts: Mapping[str, Mapping[str, int]], arms: Sequence[str]) -> Iterator[str]:
    if not arms:
        return
    for tier, sizes in contexts.items():
        least, most = min(arms, key=sizes.__getitem__), max(arms, key=sizes.__getitem__)
        if sizes[most] > WIDE_RATIO * sizes[least]:
            yield (
                f'In tier "{tier}", arm {most} injects about {sizes[most]:,} tokens per question, and arm '
                f"{least} about {sizes[least]:,}. A difference between them may come from the amount of "
                "context alone. To rule that out, give both the same context_tokens."
            )
