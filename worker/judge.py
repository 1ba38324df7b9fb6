"""The judge stage: grade each rubric item of each answer, then score the question."""

from models.benchmark import Question
from models.results import Verdict
from models.store import conversations, outputs
from worker.faults import Failure
from worker.job import Job, together
from worker.llm.calls import ask
from worker.scoring import rubric
from worker.scoring.baselines import lexical


async def judge(job: Job) -> None:
    questions = await job.read(conversations.questions_by_id, job.work.question_ids)
    answers = await job.read(outputs.answers, job.work.answer_id)
    stored = await job.read(outputs.verdicts, job.id)
    job.done = sum(map(len, stored.values()))

    async def verdict(id: int, item: int, answer: str) -> Verdict:
        if (found := stored[id].get(item)) is None:
            found = await _grade(job, questions[id], item, answer)
            await job.save(found, id)
            job.done += 1
        return found

    async def score(id: int, answer: str) -> list[Verdict]:
        verdicts = await together(verdict(id, item, answer) for item in range(len(questions[id].rubric)))
        if result := rubric.score(verdicts):
            await job.save(result, id)
        return verdicts

    # A question with no answer is the answer shard's failure, and is left unscored.
    judged = await together(
        score(id, answer.text) for id, answer in answers.items() if answer.text is not None
    )
    if cause := next((found.error for verdicts in judged for found in verdicts if found.error), None):
        raise Failure(cause)


async def _grade(job: Job, question: Question, item: int, answer: str) -> Verdict:
    model, criterion = job.settings.judge.judge, question.rubric[item]
    if model.is_baseline:
        return lexical(item, criterion, answer)
    try:
        grade, usage = await ask(
            job, "judge", model, rubric.fields(question.text, criterion, answer), rubric.Grade
        )
    except Failure as failure:
        return Verdict(item, None, error=str(failure), usage=failure.usage)
    return Verdict(item, grade.score, grade.reason, usage=usage)
