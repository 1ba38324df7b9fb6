"""A task's Python packages, installed once on each machine for each distinct set."""

import asyncio
import fcntl
import os
import re
import shutil
import sys
import tempfile
import venv
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from models.settings import Agent, digest
from models.tasks import REQUIREMENTS, Files, Task, last_error
from worker.calls.waits import Kind, waiting
from worker.faults import Failure
from worker.machine import folders
from worker.machine.programs import COMPLETE
from worker.tasks import sandbox

_SECONDS = 900
_PIP_VARIABLES = re.compile(r"PIP_.*|.*_proxy|SSL_CERT_.*|\w+_CA_BUNDLE|XDG_.*|HOME|PATH", re.IGNORECASE)
_NOT_THERE = re.compile("No matching distribution found|ResolutionImpossible")
_INDEX_AWAY = re.compile(r"Could not fetch URL \S+: (?!404 )")  # pip says so only in its log.
_ARCHIVE = re.compile(
    r"\.(whl|zip|tar|t?gz|t?bz2?|t?xz|t?lz|lzma)$", re.IGNORECASE
)  # pip takes it for a file.
_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")


class Unscorable(Failure):
    """The fault is not the agent's. It comes with a log."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause)
        self.log = log


class BadRequirement(Exception):
    """One that the agent added. The text is for the agent."""


@dataclass(frozen=True, slots=True)
class Packages:
    mounts: list[str]
    variables: dict[str, str]


async def for_files(task: Task, files: Files, agent: Agent) -> Packages:
    """Those of the task, and those that the agent has added to its requirements since."""
    own = _lines(task.environment)
    added = [line for line in _lines(files) if line not in own]
    if bad := next((line for line in added if not _is_plain(line)), None):
        raise BadRequirement(f"{REQUIREMENTS} can take only names and versions of packages, not: {bad[:200]}")
    # Any other line may name a file of the task.
    key = [own, added, None if all(map(_is_plain, own)) else task.environment]
    folder = await _built(key, lambda empty: _install(empty, task, added, agent))
    return Packages([folder], {"PATH": f"{folder}/bin:/usr/local/bin:/usr/bin:/bin", "VIRTUAL_ENV": folder})


def _lines(files: Files) -> list[str]:
    data = files.get(REQUIREMENTS, ("", ""))[1].encode(errors="surrogateescape")
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    return sorted({re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()} - {""})


def _is_plain(line: str) -> bool:
    try:
        return (found := Requirement(line)).url is None and not _ARCHIVE.search(found.name)
    except InvalidRequirement:
        return False


async def _built(key: object, fill: Callable[[Path], Awaitable[None]]) -> str:
    folder = folders.cache() / "environments" / digest(sandbox.PYTHON, sys.version, key)
    if not (folder / COMPLETE).exists():
        with waiting("a task's packages to be installed", Kind.REPLY, _SECONDS):
            async with _locked(folder):
                if not (folder / COMPLETE).exists():
                    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
                    await fill(folder)
                    folder.mkdir(exist_ok=True)
                    (folder / COMPLETE).touch()
    return str(folder)


@asynccontextmanager
async def _locked(folder: Path) -> AsyncIterator[None]:
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.1)
        yield


async def _install(folder: Path, task: Task, added: list[str], agent: Agent) -> None:
    await asyncio.to_thread(venv.create, folder, symlinks=True)
    if any(line.startswith(("-e", "--editable")) for line in _lines(task.environment)):
        raise Failure(
            f"its {REQUIREMENTS} has an editable install, which would not follow the agent's changes"
        )
    arguments = ["--python", f"{folder}/bin/python", "install"]
    if _lines(task.environment):
        arguments += ["-r", REQUIREMENTS]
        if not (ran := (await _pip(arguments, task.environment, agent))[0]).is_ok:
            raise Unscorable(f"its {REQUIREMENTS} could not be installed: {last_error(ran.log)}", ran.log)
    if not added:
        return
    # Only wheels, so that none of their code runs outside the sandbox. The task's own versions still hold.
    ran, log = await _pip([*arguments, "--only-binary", ":all:", *added], task.environment, agent)
    if ran.is_ok:
        return
    if _NOT_THERE.search(ran.output) and not _INDEX_AWAY.search(log):
        raise BadRequirement(
            f"The packages added to {REQUIREMENTS} cannot be installed from wheels: {last_error(ran.log)}"
        )
    cause = "the package index is away" if _INDEX_AWAY.search(log) else last_error(ran.log)
    raise Unscorable(f"the packages that the agent added could not be installed: {cause}", ran.log)


async def _pip(arguments: list[str], files: Files, agent: Agent) -> tuple[sandbox.Ran, str]:
    """Outside the sandbox, since it needs the index and the user's settings. Also returns its log."""
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        words = [
            sys.executable,
            "-P",
            "-m",
            "pip",
            *arguments,
            "--no-input",
            "--disable-pip-version-check",
            "--log",
            log.name,
        ]
        variables = {name: value for name, value in os.environ.items() if _PIP_VARIABLES.fullmatch(name)}
        command = sandbox.Command(words, {"/app": files}, _SECONDS, variables)
        ran = await sandbox.run(command, agent.model_copy(update={"sandbox": "none"}))
        return replace(ran, output=_LOGIN.sub("", ran.output)), log.read()
