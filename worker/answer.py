"""The answer stage: search for every question, then ask the answerer with what was found."""

from dataclasses import replace

from models.benchmark import Question
from models.memory import Hit, Memory
from models.results import Answer, Retrieval
from models.store import conversations, outputs, scopes
from worker.faults import Failure
from worker.job import Job, together
from worker.llm.calls import ask_text
from worker.memory import context
from worker.memory.gateway import Gateway, timed
from worker.scoring.baselines import extractive

_SHORT = 500  # Characters.


async def answer(job: Job) -> None:
    questions = await job.read(conversations.questions_by_id, job.work.question_ids)
    scope = await job.read(scopes.in_use, job.work.ingest_id)
    assert scope is not None and scope.state == "complete"
    answers = await job.read(outputs.answers, job.id)
    # A search is committed before its answer is asked for, so a resumed shard renders the same prompt.
    found: dict[int, Retrieval | Answer] = {**await job.read(outputs.retrievals, job.id)}
    at_hand: dict[str, Memory] = {}
    if unsearched := {id: asked for id, asked in questions.items() if id not in found and id not in answers}:
        found |= await _search(job, scope.name, unsearched, at_hand)

    async def settle(id: int) -> None:
        result = found[id]
        answers[id] = (
            result
            if isinstance(result, Answer)
            else await _ask(job, scope.name, questions[id], result, at_hand)
        )
        await job.save(answers[id], id)
        job.done += 1

    job.done = len(answers)
    await together([settle(id) for id in questions if id not in answers])
    if cause := next((answers[id].error for id in questions if answers[id].error), None):
        raise Failure(cause)


async def _search(
    job: Job, scope: str, questions: dict[int, Question], at_hand: dict[str, Memory]
) -> dict[int, Retrieval | Answer]:
    """A retrieval for each question or, where its search failed, the failed answer.

    Short memories are left in `at_hand`. Long ones are read again when their prompt's turn comes.
    """
    gateway, settings = Gateway(job), job.settings.answer
    backend = gateway.backend
    origins = await job.read(scopes.origins, scope) if backend.traits.outside else {}
    known = await job.read(scopes.refs, scope)

    async def search(id: int) -> Retrieval | Answer:
        query, depth = questions[id].text, context.depth(settings)
        try:
            hits, latency_ms = await gateway.call(lambda: timed(backend.search(scope, query, depth)))
            if settings.min_score is not None and any(hit.score is None for hit in hits):
                raise Failure("min_score is set, and the backend gives no scores")
        except Failure as failure:
            return Answer(None, str(failure))
        hits = [_traced(hit, origins) for hit in hits]
        retrieval = Retrieval(context.select(hits, settings), latency_ms)
        by_ref = {kept.ref: hit.memory for hit, kept in zip(hits, retrieval.hits, strict=True)}
        if (
            not backend.traits.outside
        ):  # An outside hit may differ from its record, which a resumed shard reads.
            at_hand.update((ref, memory) for ref, memory in by_ref.items() if len(memory.text) < _SHORT)
        if new := [memory for ref, memory in by_ref.items() if ref not in known]:
            await job.write(scopes.record, scope, new, stored=False)
        await job.save(retrieval, id)
        return retrieval

    async with backend.searchable(scope):
        return dict(zip(questions, await together(map(search, questions)), strict=True))


def _traced(hit: Hit, origins: dict[str, Memory]) -> Hit:
    origin = origins.get(hit.memory.id)
    return hit if origin is None else Hit(replace(origin, text=hit.memory.text), hit.score)


async def _ask(
    job: Job, scope: str, question: Question, retrieval: Retrieval, at_hand: dict[str, Memory]
) -> Answer:
    answerer = job.settings.answer.answerer
    async with job.services.prompts(job.work.sweep_id).take(retrieval.injected_tokens or 0):
        refs = [hit.ref for hit in retrieval.injected]
        missing = [ref for ref in refs if ref not in at_hand]
        stored = await job.read(scopes.by_ref, scope, missing) if missing else {}
        memories = [at_hand.get(ref) or stored[ref] for ref in refs]
        if answerer.is_baseline:
            return Answer(extractive(question.text, [memory.text for memory in memories]))
        try:
            reply = await ask_text(job, "answerer", answerer, context.fields(question, memories))
        except Failure as failure:
            return Answer(None, str(failure), failure.usage)
    return Answer(reply.text, None, reply.usage)
