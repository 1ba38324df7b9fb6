"""The answer stage's work on one task: prove it, then let the agent try until the test passes."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from models.benchmark import Question
from models.memory import Memory
from models.results import Answer, TaskAttempt, Usage
from models.settings import Agent
from models.store.content import conversations, task_attempts
from models.tasks import Files, Task, applied, is_of_tools, note, notes_in
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job
from worker.faults import Failure
from worker.redaction import without_keys
from worker.stages import context
from worker.tasks import agents, checks
from worker.tasks.agents import Brief
from worker.tasks.packages import Unscorable

_DIFF_CHARS = 50_000


async def solve(job: Job, agent: Agent, id: int, question: Question, memories: Sequence[Memory]) -> Answer:
    """The answer's text is all that the agent changed."""
    with waiting("other tasks to end (agent.concurrency)", Kind.TURN):
        async with job.services.agents(job.work.sweep_id, agent.concurrency):
            task = await job.read(conversations.task_of, id)
            made = [each for each in (await job.read(task_attempts.of_outputs, job.id))[id] if each.number]
            told = context.fields(question, memories)["memories"] if memories else ""
            try:
                await checks.prove(job, id, task, agent)
                files = await _attempt_all(
                    job, agent, id, task, Brief(id, question.text, told, task.environment, "", 1), made
                )
            except Failure as failure:
                if isinstance(failure, Unscorable) and failure.log:
                    await job.write(task_attempts.save, job.id, id, TaskAttempt(0, output=failure.log), {})
                return Answer(None, str(failure), sum((each.usage for each in made), failure.usage))
    return Answer(
        _diff(task.environment, files) or "(no change)", None, sum((each.usage for each in made), Usage())
    )


async def require_a_sound_task(job: Job, agent: Agent) -> None:
    """Before an ingest that costs money."""
    for id in job.work.question_ids:
        try:
            return await checks.prove(job, id, await job.read(conversations.task_of, id), agent)
        except Failure as failure:
            cause = str(failure)
    raise Failure(f"no task of the group can be scored, so nothing was ingested: {cause}")


async def _attempt_all(
    job: Job, agent: Agent, id: int, task: Task, brief: Brief, made: list[TaskAttempt]
) -> Files:
    """Goes on from the attempts in `made`, and adds to them."""
    while True:
        doubt = None
        if brief.number <= len(made):
            changes = await job.read(task_attempts.changes, job.id, id, brief.number)
            files = applied(brief.files, changes)
        else:
            work = await (
                agents.by_command(job, agent, task, brief)
                if agent.command
                else agents.by_answerer(job, brief)
            )
            changes, files, doubt = work.changes, applied(brief.files, work.changes), work.doubt
            made.append(TaskAttempt(brief.number, _diff(brief.files, files), work.log, work.usage))
            if doubt is None:
                await job.write(task_attempts.save, job.id, id, made[-1], changes)
        if (attempt := made[brief.number - 1]).passed is None:
            found = await checks.test(task, files, agent)
            if doubt and not found.passed:
                raise doubt
            made[-1] = attempt = replace(
                attempt, passed=found.passed, output=found.output, test_seconds=found.seconds
            )
            await job.write(task_attempts.save, job.id, id, attempt, changes)
            job.waits.succeeded = True
        if attempt.passed or brief.number > agent.repairs:
            return files
        printed = attempt.output.strip() or "The test failed, and printed nothing."
        feedback = "\n".join([*map(note, notes_in(attempt.log)), printed])
        brief = replace(brief, files=files, feedback=feedback, number=brief.number + 1)


def _diff(before: Files, after: Files) -> str:
    def lines(path: str) -> Iterator[str]:
        old, new = (files.get(path, ("", ""))[1] for files in (before, after))
        if (
            old.splitlines() == new.splitlines()
            or max(len(old), len(new)) > _DIFF_CHARS
            or not agents.is_text(old + new)
        ):
            yield f"{'Deleted' if path not in after else 'Changed' if path in before else 'Added'}: {path}"
        else:
            was, now = (path if path in files else "/dev/null" for files in (before, after))
            yield from difflib.unified_diff(old.splitlines(), new.splitlines(), was, now, lineterm="")

    text = ""
    for path in (
        each
        for each in sorted({*before, *after})
        if before.get(each) != after.get(each) and not is_of_tools(each)
    ):
        if len(text) > _DIFF_CHARS:
            return f"{text}[More files changed.]"
        text += "".join(f"{line}\n" for line in lines(path))
    return without_keys(text.rstrip("\n"))
