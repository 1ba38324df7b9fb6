"""The ingest stage: turn a conversation's chunks into memories, and write them in order."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from pydantic import BaseModel

from models.benchmark import Chunk
from models.memory import Draft, Listing
from models.results import Extraction, Usage
from models.settings import Model
from models.store.content import conversations, outputs, scopes
from models.store.content.scopes import Scope
from worker.execution.job import Job, cancel_all, gather_or_cancel
from worker.execution.model_calls import ask
from worker.faults import Exhausted, Failure, Invalid, Refusal
from worker.memory import strategies
from worker.memory.backend_calls import BackendCalls
from worker.memory.fit_to_backend import fit
from worker.meter.turns import EndTurn, turn
from worker.stages.audit import Auditor
from worker.stages.solve import require_a_sound_task
from worker.stages.writer import Unconfirmed, Writer

FRESH_SCOPES = 3
_FRESH_SCOPES_AFTER_DROPS = 8  # The limiter finds what load a server can take by exceeding it a few times.
FALLBACK_SHARE = 0.1  # Of a conversation's chunks, unless the arm says otherwise.
_FEW_FALLBACKS = 2
_PAGE = 32
_AHEAD = 96  # Chunks held at once, so that memory does not grow with the conversation.
log = logging.getLogger(__name__)


class Facts(BaseModel):
    facts: list[str]


class _LostWrites(Exception):
    """The backend lacks writes that it acknowledged. If it restarted, a fresh scope will be whole."""


async def ingest(job: Job) -> None:
    if (agent := job.settings.answer.agent) and job.work.queue == "tasks":
        await require_a_sound_task(job, agent)
    async with turn(job) as end_turn:
        await _fill_a_scope(job, end_turn)


async def _fill_a_scope(job: Job, end_turn: EndTurn) -> None:
    refilling = False
    while True:
        scope = await job.write(scopes.open_one, job.id, job.work.round, job.settings.ingest.backend)
        try:
            return await _fill(job, BackendCalls(job), scope, end_turn, refilling=refilling)
        except _LostWrites:
            await _start_again(job, scope, "the backend lost writes")
            refilling = True
        except Unconfirmed as unconfirmed:
            await _start_again(job, scope, f"a write could not be confirmed ({unconfirmed})")
            most = _FRESH_SCOPES_AFTER_DROPS if unconfirmed.was_dropped else FRESH_SCOPES
            if await job.read(scopes.count_abandoned, job.id, job.work.round) > most:
                raise Failure(
                    f"a write could not be confirmed, in {most} fresh scopes too: {unconfirmed}"
                ) from None


async def _start_again(job: Job, scope: Scope, cause: str) -> None:
    log.warning("Giving up the scope after %d chunks, because %s.", job.done, cause)
    await job.write(scopes.abandon, scope.name)
    job.done = job.reported = 0


async def _fill(job: Job, calls: BackendCalls, scope: Scope, end_turn: EndTurn, *, refilling: bool) -> None:
    if scope.state == "complete":
        return
    settings, backend, traits = job.settings.ingest, calls.backend, calls.backend.traits
    writer = Writer(job, calls, scope)
    extractions = await job.read(outputs.extractions, job.id)
    fallbacks = sum(each.facts is None for each in extractions.values() if each.chunk < scope.written)
    allowed = max(_FEW_FALLBACKS, int(job.work.total * (settings.max_fallback_share or FALLBACK_SHARE)))
    job.done = scope.written
    drafts: list[Draft] = []
    warned: set[str] = set()
    filtered = await job.read(
        conversations.filtered, job.work.conversation_id, settings.filters, settings.unit
    )
    async with aclosing(_extracted(job, filtered.spans, scope.written, extractions)) as stream:
        async for chunk, extraction in stream:
            fallbacks += bool(extraction and extraction.fallback)
            if extraction and extraction.fallback and fallbacks > allowed:
                # The scope holds raw text where facts belong, so a rerun must fill a new one.
                await job.write(scopes.abandon, scope.name)
                raise Failure(
                    f"too many chunks had to be stored raw: {extraction.fallback}; "
                    "to accept more, raise the arm's max_fallback_share"
                )
            drafts += fit(strategies.drafts(settings.strategy, chunk, extraction), traits)
            job.done = chunk.position + 1
            if job.done % traits.chunks_per_write == 0 or job.done == job.work.total:
                await writer.write(drafts, job.done)
                drafts = []
                if backend.warnings != warned:  # At once, or a shard that resumes would not know.
                    warned = set(backend.warnings)
                    await calls.save_notes(scope.name)
    await writer.flush()
    if fallbacks > max(_FEW_FALLBACKS, job.work.total // 100):
        backend.warnings.add(
            f"{fallbacks} of {job.work.total} chunks were stored raw, because the extractor refused them or "
            "gave no valid reply."
        )
    await writer.settle()
    listing, without = await _audit(job, calls, scope, refilling) if traits.outside else (None, None)
    await end_turn()
    await calls.save_notes(scope.name)
    await job.write(
        scopes.complete,
        scope.name,
        listing,
        filtered.census,
        exact=not traits.outside,
        chunks_without_memories=without,
        tokens=await job.read(conversations.count_tokens, job.work.conversation_id)
        if settings.calls_models
        else None,
    )


async def _audit(
    job: Job, calls: BackendCalls, scope: Scope, refilling: bool
) -> tuple[Listing | None, int | None]:
    """The scope's listing, and how many chunks made no memory. A loss is repaired once, and then reported."""
    audit = await Auditor(job, calls, scope.name).audit()
    if (audit.findings.lost or audit.findings.first_is_gone) and not refilling:
        raise _LostWrites
    if audit.warning:
        calls.backend.warnings.add(audit.warning)
    elif refilling:
        calls.backend.notes.add("The backend lost writes, so the conversation was ingested again.")
    return audit.listing, audit.chunks_without_memories if job.settings.ingest.strategy == "native" else None


async def _extracted(
    job: Job, spans: list[tuple[int, ...]], start: int, stored: dict[int, Extraction]
) -> AsyncGenerator[tuple[Chunk, Extraction | None], None]:
    """Chunks from `start` on, in order, while those ahead are being extracted."""
    extractor = job.settings.ingest.extractor

    async def prepare(chunk: Chunk) -> tuple[Chunk, Extraction | None]:
        if extractor is None:
            return chunk, None
        return chunk, stored.get(chunk.position) or await _extract(job, extractor, chunk)

    ahead: deque[asyncio.Task[tuple[Chunk, Extraction | None]]] = deque()
    try:
        for first in range(start, len(spans), _PAGE):
            page = await job.read(
                conversations.chunks, job.work.conversation_id, first, spans[first : first + _PAGE]
            )
            ahead.extend(asyncio.create_task(prepare(chunk)) for chunk in page)
            while len(ahead) > (_AHEAD if extractor and first + _PAGE < len(spans) else 0):
                yield await ahead.popleft()
    finally:
        await cancel_all(ahead)


async def _extract(job: Job, extractor: Model, chunk: Chunk) -> Extraction:
    try:
        calls = (ask(job, "extractor", extractor, fields, Facts) for fields in strategies.excerpts(chunk))
        replies = await gather_or_cancel(calls)
    except (Refusal, Invalid, Exhausted) as failure:
        extraction = Extraction(chunk.position, None, str(failure), failure.usage)
    else:
        facts = dict.fromkeys(fact.strip() for reply, _ in replies for fact in reply.facts if fact.strip())
        total = sum((usage for _, usage in replies), Usage())
        extraction = Extraction(chunk.position, tuple(facts), None, total)
    await job.save(extraction)
    return extraction
