"""The answer stage: search for every question, then ask the answerer with what was found."""

from models.benchmark import Question
from models.memory import Memory
from models.results import Answer, Retrieval
from models.store.content import conversations, outputs, scopes
from worker.execution.job import Job, gather_or_cancel
from worker.execution.model_calls import ask_text
from worker.faults import Failure
from worker.scoring.model_free import extractive
from worker.stages import context
from worker.stages.searches import search_all
from worker.stages.solve import solve


async def answer(job: Job) -> None:
    questions = await job.read(conversations.questions_by_id, job.work.question_ids)
    scope = await job.read(scopes.in_use, job.work.ingest_id)
    if scope is None or scope.state != "complete":
        raise Failure("the scope was given up, as it held nothing or lost its memories")
    answers = await job.read(outputs.answers, job.id)
    # A search is committed before its answer is asked for, so a resumed shard renders the same prompt.
    found: dict[int, Retrieval | Answer] = {**await job.read(outputs.retrievals, job.id)}
    loaded: dict[str, Memory] = {}
    if unsearched := {id: asked for id, asked in questions.items() if id not in found and id not in answers}:
        found |= await search_all(job, scope, unsearched, loaded)

    async def answer_one(id: int) -> None:
        result = found[id]
        if isinstance(result, Retrieval) and not job.settings.retrieval_only:
            result = await _ask(job, scope.name, id, questions[id], result, loaded)
        if isinstance(result, Answer):  # A search that failed is one too, with its cause.
            answers[id] = result
            await job.save(result, id)
        job.done += 1

    job.done = len(answers)
    await gather_or_cancel([answer_one(id) for id in questions if id not in answers])
    if cause := next((answers[id].error for id in questions if id in answers and answers[id].error), None):
        raise Failure(cause)


async def _ask(
    job: Job, scope: str, id: int, question: Question, retrieval: Retrieval, loaded: dict[str, Memory]
) -> Answer:
    answerer = job.settings.answer.answerer
    async with job.services.prompts(job.work.sweep_id).take(lambda: retrieval.injected_tokens or 0):
        refs = [hit.ref for hit in retrieval.injected]
        missing = [ref for ref in refs if ref not in loaded]
        stored = await job.read(scopes.by_ref, scope, missing) if missing else {}
        memories = [loaded.get(ref) or stored[ref] for ref in refs]
        if agent := job.settings.answer.agent:
            return await solve(job, agent, id, question, memories)
        if answerer.is_model_free:
            return Answer(extractive(question.text, [memory.text for memory in memories]))
        try:
            fields = context.fields(question, memories, job.settings.benchmark)
            reply = await ask_text(job, "answerer", answerer, fields)
        except Failure as failure:
            return Answer(None, str(failure), failure.usage)
    return Answer(reply.text, None, reply.usage)
