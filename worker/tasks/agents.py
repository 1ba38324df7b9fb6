"""One turn of an agent: the answerer, or the user's own command."""

import os
import re
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePosixPath

from pydantic import BaseModel, ConfigDict

from models.results import Usage
from models.settings import Agent
from models.tasks import MOST_BYTES, MOST_FILES, Changes, Files, Task, is_of_tools, last_error, note
from worker.calls.api_keys import METER_KEY
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job
from worker.execution.model_calls import ask
from worker.faults import Blocked
from worker.redaction import redact, without_keys
from worker.tasks import packages, sandbox
from worker.tasks.agent_meter import AgentMeter
from worker.tasks.packages import BadRequirement, Unscorable
from worker.tasks.sandbox import METER_PORT, ROOT, Command

_SHOWN_CHARS = 60_000  # Of the files in a prompt.


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid")
    path: str
    content: str


class Edits(BaseModel):
    files: list[Edit]


@dataclass(frozen=True, slots=True)
class Brief:
    question_id: int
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
    if left_out := [path for path, fits in _fitting(brief.files).items() if not fits]:
        refused.append(note(f"not shown, because the files are too long for one prompt: {left_out[0]!r}"))
    for edit in reply.files:
        path = PurePosixPath(edit.path.removeprefix("/app/"))
        if _can_hold(files, path):
            kind = "executable" if files.get(str(path), ("",))[0] == "executable" else "file"
            files[str(path)] = kind, edit.content.encode(errors="replace").decode()  # type: ignore[assignment]
        else:
            refused.append(
                note(f"not written, because it cannot be a file of the project: {edit.path[:200]!r}")
            )
    return Work(_changes(brief.files, files), "\n".join(refused), usage)


def shown(files: Files) -> str:
    """The smallest text files whole, and the others by name."""
    fits = _fitting(files)
    parts = (
        f'<file path="{path}">\n{files[path][1]}\n</file>' if fits.get(path) else f"(not shown: {path})"
        for path in sorted(files)
        if not is_of_tools(path)
    )
    return "\n".join(parts) or "(none)"


def _fitting(files: Files) -> dict[str, bool]:
    """Whether each text file of the project fits into the prompt."""
    sizes = sorted(
        (len(text), path)
        for path, (kind, text) in files.items()
        if kind in ("file", "executable") and is_text(text) and not is_of_tools(path)
    )
    totals = accumulate(size for size, _ in sizes)
    return {path: total <= _SHOWN_CHARS for (_, path), total in zip(sizes, totals, strict=True)}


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
    meter = await AgentMeter.opened(job, f"{brief.question_id}_{brief.number}") if agent.meter else None
    socket = meter.access.socket if meter and agent.sandbox != "none" and not agent.network else None
    if meter:
        url, key = f"http://127.0.0.1:{METER_PORT}/v1" if socket else meter.access.url, meter.access.key
        variables |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key, METER_KEY: key}
    files, seconds = {"/app": brief.files, "/memsweep": inputs}, task.agent_seconds or agent.timeout
    words, mounts = ["bash", "-c", agent.command or ""], [*found.mounts, *agent.mounts]
    with waiting("an agent to finish its attempt", Kind.REPLY, seconds):
        ran = await sandbox.run(
            Command(words, files, seconds, variables, mounts, "/app", agent.network, socket), agent
        )
    usage, doubt = Usage(0, None, None, None, ran.seconds * 1000), None
    if meter:
        usage, doubt = await meter.closed(ran)
    log = redact(ran.log, meter.access.key if meter else None)
    changes = _changes(brief.files, ran.files or {})
    sizes = [len(file[1]) for file in changes.values() if file]
    if ran.files is None or sum(sizes) > MOST_BYTES or len(sizes) > MOST_FILES:
        limit = f"{MOST_BYTES // 10**6} MB or {MOST_FILES:,} files"
        log, changes = f"{log}\n{note(f'dropped, because the changes were unreadable, or over {limit}')}", {}
    if ran.status and not ran.stopped:
        cause = f"the agent exited with status {ran.status}: {last_error(ran.output) or 'no output'}"
        doubt = doubt or Unscorable(cause, log)
    safe = {
        path: file and (file[0], without_keys(file[1], agent.variables)) for path, file in changes.items()
    }
    return Work(safe, log, usage, doubt)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise Blocked(f"the agent needs {name}, which is not in a worker's environment; set it there")
    return os.environ[name]


def _changes(before: Files, after: Files) -> Changes:
    paths = sorted({*before, *after})
    return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}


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
