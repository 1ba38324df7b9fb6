"""Running a task's test, and proving beforehand that the test can fail and pass."""

import asyncio
import json
import math
import os
from dataclasses import dataclass

from cachetools import LRUCache

from models.settings import Agent
from models.tasks import Files, Task, last_error
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job
from worker.faults import Failure
from worker.tasks import packages, sandbox
from worker.tasks.packages import BadRequirement, Unscorable
from worker.tasks.sandbox import ROOT, Command

_REWARDS = "/logs/verifier"
_cores = asyncio.Semaphore(os.cpu_count() or 1)  # A test that waited for the CPU could miss its time limit.
_proofs: LRUCache[object, Failure | None] = LRUCache(10_000)


@dataclass(frozen=True, slots=True)
class Tested:
    passed: bool
    output: str
    seconds: float = 0


async def test(task: Task, files: Files, agent: Agent) -> Tested:
    """On a copy of the files, so that nothing of the test reaches the agent but its output."""
    try:
        ran = await _script("/tests", "test.sh", task, files, agent)
    except BadRequirement as bad:
        return Tested(False, str(bad))
    reward = None if ran.stopped else _reward(ran)
    return Tested(ran.is_ok if reward is None else reward >= 1, ran.log, ran.seconds)


async def prove(job: Job, question_id: int, task: Task, agent: Agent) -> None:
    """Once on each worker, and again after a rerun. Raises a Failure for a task that cannot be scored."""
    key = job.work.sweep_id, job.work.round, question_id, agent.model_dump_json()
    async with job.services.lock("proof", key):
        if key not in _proofs:
            try:
                await _prove(task, agent)
                _proofs[key] = None
            except Failure as failure:
                _proofs[key] = failure
    if flaw := _proofs[key]:
        raise flaw


async def _prove(task: Task, agent: Agent) -> None:
    if (untouched := await test(task, task.environment, agent)).passed:
        raise Unscorable("its test passes on the untouched files, so it can show nothing", untouched.output)
    if not task.solution:
        return
    ran = await _script("/solution", "solve.sh", task, task.environment, agent)
    solved = Tested(False, "[The solution left too many files.]")
    if ran.files is not None:
        solved = await test(task, ran.files, agent)
    if not solved.passed:
        log = f"$ solve.sh\n{ran.log}\n$ test.sh\n{solved.output}"
        raise Unscorable(
            f"its test fails with its own solution: {last_error(solved.output) or 'no output'}", log
        )


async def _script(folder: str, name: str, task: Task, files: Files, agent: Agent) -> sandbox.Ran:
    found, is_test = await packages.for_files(task, files, agent), folder == "/tests"
    given = {folder: task.tests, _REWARDS: {}} if is_test else {folder: task.solution}
    seconds = (task.test_seconds if is_test else task.agent_seconds) or agent.timeout
    words, collect = ["bash", f"{ROOT}{folder}/{name}"], _REWARDS if is_test else "/app"
    command = Command(words, {"/app": files, **given}, seconds, found.variables, found.mounts, collect)
    with waiting("other tasks' tests to end", Kind.TURN):
        async with _cores:
            with waiting(f"a task's {name} to end", Kind.REPLY, seconds):
                return await sandbox.run(command, agent)


def _reward(ran: sandbox.Ran) -> float | None:
    """As Harbor reads it: reward.json first. None if the test wrote neither file."""
    if ran.files is None:
        raise Unscorable(f"its test left more in {_REWARDS} than can be read", ran.log)
    if (name := next((each for each in ("reward.json", "reward.txt") if each in ran.files), None)) is None:
        return None
    try:
        value = json.loads(ran.files[name][1]) if name.endswith("json") else ran.files[name][1]
        if isinstance(value, dict):
            (value,) = [value["reward"]] if "reward" in value else value.values()
        if math.isfinite(reward := float(value)):
            return reward
    except (ValueError, TypeError, RecursionError):
        pass
    raise Unscorable(f"its test wrote a {name} that holds no single reward", ran.log)
