"""The judge stage: grade each rubric item of each answer, then score the question."""

from collections.abc import Sequence
from dataclasses import replace

from models.benchmark import Question
from models.results import ORDER_ITEM, Fingerprint, TaskAttempt, Verdict
from models.store.content import case_replies, conversations, fingerprints, outputs, task_attempts
from models.store.content.case_replies import CaseReply
from models.store.queue.ledger import Reply
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job, gather_or_cancel
from worker.execution.model_calls import ask, ask_odds, reach
from worker.faults import Failure
from worker.llm.endpoints import fingerprint
from worker.llm.local.choice_endpoint import ChoiceEndpoint
from worker.scoring import choice, threshold
from worker.scoring.cases import Case
from worker.scoring.catalog import PROTOCOLS
from worker.stages import harms


async def judge(job: Job) -> None:
    questions = await job.read(conversations.questions_by_id, job.work.question_ids)
    answers = await job.read(outputs.answers, job.work.answer_id)
    stored = await job.read(outputs.verdicts, job.id)
    attempts = (
        await job.read(task_attempts.of_outputs, job.work.answer_id) if job.settings.answer.agent else {}
    )
    job.done = sum(map(len, stored.values()))
    protocol, identity = PROTOCOLS[job.settings.judge.protocol], await _identify(job)

    # A question with no answer is the answer shard's failure, and is left unscored.
    texts = {id: answer.text for id, answer in answers.items() if id in questions and answer.text is not None}
    traced = await harms.findings(job, questions, texts)

    async def grade(id: int, item: int, answer: str) -> Verdict:
        if job.settings.answer.agent:
            return _by_tests(attempts[id])
        if job.settings.answer.control == "stale":
            return harms.verdict(traced[id])
        return protocol.as_expected(questions[id], await _grade(job, questions[id], item, answer, identity))

    async def verdict(id: int, item: int, answer: str) -> Verdict:
        if (found := stored[id].get(item)) is None:
            try:
                found = await grade(id, item, answer)
            except Failure as failure:
                found = Verdict(item, None, error=str(failure), usage=failure.usage)
            findings = traced.get(id) if item == 0 else None
            await job.save(replace(found, fingerprint=identity.hash, findings=findings), id)
            job.done += 1
        return found

    async def score(id: int, answer: str) -> list[Verdict]:
        items = protocol.items(questions[id])
        if isinstance(endpoint := job.endpoints.get("judge"), ChoiceEndpoint):
            # One answer at a time per server, so that its saved state is still there for its next item.
            with waiting("other answers to be judged by the local judge", Kind.TURN):
                async with endpoint.turns:
                    verdicts = [await verdict(id, item, answer) for item in items]
        else:
            verdicts = await gather_or_cancel(verdict(id, item, answer) for item in items)
        if result := protocol.score(verdicts, questions[id]):
            await job.save(result, id)
        return verdicts

    judged = await gather_or_cancel(score(id, text) for id, text in texts.items())
    if cause := next((found.error for verdicts in judged for found in verdicts if found.error), None):
        raise Failure(cause)


def _by_tests(attempts: Sequence[TaskAttempt]) -> Verdict:
    last = attempts[-1]
    return Verdict(
        0,
        float(bool(last.passed)),
        f"The test {'passed' if last.passed else 'still failed'} at attempt {last.number}.",
    )


async def _identify(job: Job) -> Fingerprint:
    """This worker's judge, which must be the one that gave the run's other verdicts."""
    model = job.settings.judge.judge
    mine = fingerprint(model, None if model.is_model_free else await reach(job, "judge", model))
    if model.method == "choice":
        mine = threshold.given(mine, model.threshold) if model.threshold else await _fit_threshold(job, mine)
    judge = await job.read(fingerprints.start_judging, job.work.run.id, job.id, mine)
    names = {**mine.facts, **judge.facts}
    if differing := [name for name in names if mine.facts.get(name) != judge.facts.get(name)]:
        raise Failure(
            f"judge {model.name}: it differs in {', '.join(differing)} from the one that began this run; "
            "rerun with that one, or score the whole run again with `memsweep judge rescore`"
        )
    return judge


async def _fit_threshold(job: Job, judge: Fingerprint) -> Fingerprint:
    model, protocol = job.settings.judge.judge, PROTOCOLS[job.settings.judge.protocol]
    cases = {case.key: case for case in threshold.cases()}

    async def learn(case: Case) -> None:
        try:
            reply = await _odds(job, case.fields, shares_answer=False, portable=False)
        except Failure as failure:
            raise threshold.not_found(str(failure)) from None
        kept = CaseReply(reply.text, (reply.usage.latency_ms or 0) / 1000)
        await job.read(case_replies.add, judge.hash, case.key, kept)

    with waiting(f"judge {model.name} to grade {len(cases)} cases that set its threshold", Kind.REPLY):
        async with job.services.lock("threshold", judge.hash):
            known = await job.read(case_replies.find, judge.hash, cases)
            await gather_or_cancel(learn(case) for key, case in cases.items() if key not in known)
    return threshold.fitted(judge, await job.read(case_replies.find, judge.hash, cases), protocol.half_credit)


async def _odds(job: Job, fields: dict[str, str], *, shares_answer: bool, portable: bool) -> Reply:
    model, protocol = job.settings.judge.judge, PROTOCOLS[job.settings.judge.protocol]
    assert model.prompt is not None
    messages, options = choice.prompt(model.prompt.text, protocol, fields, shares_answer)
    return await ask_odds(job, "judge", model, messages, options, portable)


async def _grade(job: Job, question: Question, item: int, answer: str, identity: Fingerprint) -> Verdict:
    settings = job.settings.judge
    protocol, model = PROTOCOLS[settings.protocol], settings.judge
    if model.is_model_free or question.category == protocol.by_phrase:
        return protocol.grade_without_model(question, item, answer)
    if item == ORDER_ITEM:
        model = model.model_copy(update={"prompt": settings.order_prompt})
    fields, shape = protocol.request(question, item, answer)
    portable = identity.deterministic and settings.reuse_verdicts
    if identity.threshold is not None and item != ORDER_ITEM:
        odds = await _odds(job, fields, shares_answer=len(question.rubric) > 1, portable=portable)
        found = choice.verdict(item, odds.text, protocol.half_credit, identity.threshold)
        return replace(found, usage=odds.usage)
    reply, usage = await ask(job, "judge", model, fields, shape, portable)
    return Verdict(item, reply.score, reply.reason, usage=usage)
