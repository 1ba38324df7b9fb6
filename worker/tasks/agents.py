"""One turn of an agent: the answerer, or the user's own command."""

import os
import re
import secrets
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pydantic import BaseModel, ConfigDict

from models.results import Usage
from models.settings import Agent
from models.store.content import metered
from models.store.queue import sweeps
from models.tasks import MOST_BYTES, MOST_FILES, Changes, Files, Task, last_error
from worker.calls.api_keys import METER_KEY
from worker.calls.retry import polling
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job, Paused
from worker.execution.model_calls import ask
from worker.faults import Blocked, Outage
from worker.redaction import redact, without_keys
from worker.tasks import packages, sandbox
from worker.tasks.packages import BadRequirement, Unscorable
from worker.tasks.sandbox import METER_PORT, ROOT, Command

_UNKNOWN = Usage(0, None, None, None)
_SHOWN_CHARS = 60_000  # Of the files in a prompt.


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")
    path: str
    content: str


class Edits(BaseModel):
    files: list[Edit]


@dataclass(frozen=True, slots=True)
class Brief:
    instruction: str
    memories: str  # Empty if there are none.
    files: Files
    feedback: str  # The last test's output. Empty at the first attempt.
    number: int


@dataclass(frozen=True, slots=True)
class Work:
    changes: Changes
    log: str
    usage: Usage
    doubt: Exception | None = None  # Raised in place of a failed test, which may not be the agent's fault.


async def by_answerer(job: Job, brief: Brief) -> Work:
    report = (
        f"This is attempt {brief.number}. The files above failed the test, which printed:\n{brief.feedback}"
    )
    fields = {
        "question": brief.instruction,
        "memories": brief.memories or "(none)",
        "files": shown(brief.files),
        "feedback": report if brief.number > 1 else "",
    }
    reply, usage = await ask(job, "answerer", job.settings.answer.answerer, fields, Edits)
    files, refused = dict(brief.files), []
    for edit in reply.files:
        path = PurePosixPath(edit.path.removeprefix("/app/"))
        if _can_hold(files, path):
            kind = "executable" if files.get(str(path), ("",))[0] == "executable" else "file"
            files[str(path)] = kind, edit.content.encode(errors="replace").decode()  # type: ignore[assignment]
        else:
            refused.append(f"Not written, since it cannot be a file of the project: {edit.path[:200]!r}")
    return Work(_changes(brief.files, files), "\n".join(refused), usage)


def shown(files: Files) -> str:
    """The smallest text files whole, and the others by name."""
    whole, room = set(), _SHOWN_CHARS
    for path, (kind, text) in sorted(files.items(), key=lambda each: (len(each[1][1]), each[0])):
        if kind in ("file", "executable") and is_text(text) and (room := room - len(text)) >= 0:
            whole.add(path)
    parts = (
        f'<file path="{path}">\n{files[path][1]}\n</file>' if path in whole else f"(not shown: {path})"
        for path in sorted(files)
    )
    return "\n".join(parts) or "(none)"


def is_text(content: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", content)


async def by_command(job: Job, agent: Agent, task: Task, brief: Brief) -> Work:
    try:
        found = await packages.for_files(task, brief.files, agent)
    except BadRequirement:  # The test has told the agent.
        found = await packages.for_files(task, task.environment, agent)
    told = {"INSTRUCTION": brief.instruction, "MEMORIES": brief.memories, "FEEDBACK": brief.feedback}
    inputs: Files = {
        f"{name.lower()}.txt": ("file", text.encode(errors="replace").decode()) for name, text in told.items()
    }
    variables = found.variables | {f"MEMSWEEP_{name}": f"{ROOT}/memsweep/{name.lower()}.txt" for name in told}
    variables |= {name: _variable(name) for name in agent.variables}
    attempt, key, socket = secrets.token_hex(8), None, None
    if agent.meter and job.services.private_meter:
        access = job.services.private_meter(f"{job.id}-{attempt}")
        key, socket = access.key, None if agent.network or agent.sandbox == "none" else access.socket
        url = f"http://127.0.0.1:{METER_PORT}/v1" if socket else access.url
        variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key, METER_KEY: key}
    files, seconds = {"/app": brief.files, "/memsweep": inputs}, task.agent_seconds or agent.timeout
    words, mounts = ["bash", "-c", agent.command or ""], [*found.mounts, *agent.mounts]
    with waiting("an agent to finish its attempt", Kind.REPLY, seconds):
        ran = await sandbox.run(
            Command(words, files, seconds, variables, mounts, "/app", agent.network, socket), agent
        )
    usage, doubt = await _calls_of(job, attempt) if key else (_UNKNOWN, None)
    log, changes = redact(ran.log, key), _changes(brief.files, ran.files or {})
    sizes = [len(file[1]) for file in changes.values() if file]
    if ran.files is None or sum(sizes) > MOST_BYTES or len(sizes) > MOST_FILES:
        log, changes = f"{log}\n[Its changes were too large or unreadable, and were dropped.]", {}
    elif ran.status and not (ran.stopped or changes):
        cause = (
            f"the agent exited with status {ran.status} and changed nothing: {last_error(log) or 'no output'}"
        )
        raise doubt or Unscorable(cause, log)
    return Work(changes, log, replace(usage, latency_ms=ran.seconds * 1000), doubt)


async def _calls_of(job: Job, attempt: str) -> tuple[Usage, Exception | None]:
    """What the meter counted, and the fault that the agent's last call met."""
    with waiting("the last model calls of an agent", Kind.REPLY):
        async for _ in polling(30, 0.1, 1):
            calls = await job.read(metered.of_attempt, job.work.sweep_id, attempt)
            if all(outcome for outcome, _, _ in calls):
                break
    # An agent that made no call may have reached a model in another way.
    usage = sum((each for _, _, each in calls), Usage()) if calls else _UNKNOWN
    if await job.read(sweeps.why_paused, job.work.sweep_id):  # The meter may have refused a call.
        return usage, Paused()
    outcome, error, _ = calls[-1] if calls else (None, None, None)
    if outcome in ("transient", "throttled"):
        return usage, Outage(error)
    return usage, Unscorable(error, "") if error else None


def _variable(name: str) -> str:
    if name not in os.environ:
        raise Blocked(f"the agent needs {name}, which is not in a worker's environment; set it there")
    return os.environ[name]


def _changes(before: Files, after: Files) -> Changes:
    changed = {
        path: after.get(path) for path in sorted({*before, *after}) if before.get(path) != after.get(path)
    }
    return {path: file and (file[0], without_keys(file[1])) for path, file in changed.items()}


def _can_hold(files: Files, path: PurePosixPath) -> bool:
    name = str(path)
    if (
        path.is_absolute()
        or not path.parts
        or ".." in path.parts
        or not name.isprintable()
        or len(name.encode()) > 255
    ):
        return False
    is_under_file = any(files.get(str(parent), ("folder",))[0] != "folder" for parent in path.parents)
    is_folder = files.get(name, ("",))[0] == "folder" or any(other.startswith(f"{name}/") for other in files)
    return not (is_under_file or is_folder)
