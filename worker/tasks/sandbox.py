"""Running one command on files that are made for it, inside bubblewrap unless the sweep says otherwise."""

import asyncio
import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from models.errors import BadInput
from models.settings import Agent
from models.tasks import MOST_BYTES, MOST_FILES, Files, note
from worker.faults import Blocked, Failure
from worker.machine import folders, programs
from worker.redaction import without_keys

ROOT = "\0"  # In a command or a variable, it stands for the folder that holds /app, /tests and the others.
PYTHON = os.path.realpath(sys.executable)
METER_PORT = 9100
_INSIDE = str(Path(__file__).with_name("inside.py"))
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", sys.base_prefix, PYTHON)
_SETTINGS = ("alternatives", "ld.so.cache", "localtime", "passwd", "group", "hosts", "nsswitch.conf")
_NETWORK_SETTINGS = ("resolv.conf", "ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust")
_GRACE_SECONDS = 60  # Beyond a command's own limit, for its files to be written and read.


@dataclass(frozen=True, slots=True)
class Command:
    words: Sequence[str]
    files: Mapping[str, Files]  # By folder. It runs in /app.
    seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[str] = ()  # Read-only, each at its own path.
    collect: str | None = None  # The folder to read afterwards.
    network: bool = False
    meter_socket: str | None = None  # It is then behind METER_PORT.


@dataclass(frozen=True, slots=True)
class Ran:
    status: int | None
    stopped: str | None  # The limit that it met.
    output: str
    seconds: float
    files: Files | None  # None if they are too many, too large or unreadable.

    @property
    def is_ok(self) -> bool:
        return self.status == 0 and not self.stopped

    @property
    def log(self) -> str:
        return (
            f"{self.output}\n{note(f'stopped, because {self.stopped}')}".lstrip()
            if self.stopped
            else self.output
        )


@cache
def require() -> str:
    """The path of a bubblewrap that works here. It blocks, and raises BadInput."""
    advice = 'To run their code with your own rights instead, set sandbox = "none" under [agent].'
    if sys.platform != "linux":
        raise BadInput(f"Tasks run in a sandbox, which needs Linux.\n{advice}")
    program = shutil.which("bwrap") or str(programs.install(["bubblewrap"], advice=advice) / "bwrap")
    words = [program, *_isolation(64, network=False), PYTHON, "-ISc", ""]
    tried = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if tried.returncode:
        raise BadInput(
            f"Tasks run in a sandbox, and {program} cannot make one: {tried.stderr.strip()[:300]}\n"
            f"It needs bubblewrap 0.8 or newer, and a system that allows user namespaces.\n{advice}"
        )
    return program


async def run(command: Command, agent: Agent) -> Ran:
    is_contained, prefix = agent.sandbox != "none", []
    root = "" if is_contained else f"{tempfile.gettempdir()}/memsweep-{secrets.token_hex(8)}"
    if is_contained:
        try:
            prefix = [await asyncio.to_thread(require), *_layout(command, agent)]
        except BadInput as missing:
            raise Blocked(" ".join(str(missing).split()).rstrip(".")) from None
    variables = {"HOME": f"{ROOT}/tmp", "TMPDIR": f"{ROOT}/tmp", "LANG": "C.UTF-8", **command.variables}
    request = {
        "root": root,
        "folder": f"{root}/app",
        "files": {root + folder: files for folder, files in {"/tmp": {}, **command.files}.items()},
        "command": [word.replace(ROOT, root) for word in command.words],
        "variables": {name: value.replace(ROOT, root) for name, value in variables.items()},
        "seconds": command.seconds,
        "memory_mb": agent.memory_mb,
        "collect": command.collect and (root + command.collect, 2 * MOST_BYTES, 2 * MOST_FILES),
        "relay": command.meter_socket and (METER_PORT, command.meter_socket),
    }
    result = await _exchange([*prefix, PYTHON, "-IS", "-X", "utf8", _INSIDE], request, command.seconds)
    output = without_keys(result["output"].replace(root, "") if root else result["output"])
    files = result["files"] and {path: tuple(file) for path, file in result["files"].items()}
    return Ran(result["status"], result["stopped"], output, result["seconds"], files)


async def _exchange(words: Sequence[str], request: Mapping[str, object], seconds: float) -> dict[str, Any]:
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*words, env={}, cwd="/", start_new_session=True, **pipes)
    assert process.stdin and process.stdout and process.stderr
    try:
        process.stdin.write(json.dumps(request).encode() + b"\n")
        async with asyncio.timeout(seconds + _GRACE_SECONDS):
            printed = await process.stdout.read()
            if await process.wait() or not printed:
                said = (await process.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
                raise Failure(f"the sandbox failed: {said[:200] or 'its first process was killed'}")
        return dict(json.loads(printed))
    except (TimeoutError, ValueError):
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        raise Failure("the sandbox failed: it gave no result") from None
    finally:
        process.stdin.close()  # That stops the command, if it still runs.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), _GRACE_SECONDS)


def _isolation(memory_mb: int, *, network: bool, writable: Sequence[str] = ()) -> list[str]:
    words = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--uid", "1000"]
    words += ["--as-pid-1", "--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm", *writable):
        words += ["--size", str(memory_mb * 2**19), "--tmpfs", folder]
    settings = [f"/etc/{name}" for name in (*_SETTINGS, *(_NETWORK_SETTINGS if network else ()))]
    for path in (*_SYSTEM, *settings):
        words += ["--ro-bind-try", path, path]
    return [*words, *["--share-net"] * network]


def _layout(command: Command, agent: Agent) -> list[str]:
    words = _isolation(agent.memory_mb, network=command.network, writable=list(command.files))
    # An installation may lie inside a system folder, as in /usr/src/app.
    for private in (each.resolve() for each in (Path(agent.hidden), Path.home(), folders.home())):
        if private.is_dir() and any(Path(each) in private.parents for each in _SYSTEM):
            words += ["--size", "4096", "--tmpfs", str(private)]
    for path in filter(None, (_INSIDE, *command.mounts, command.meter_socket)):
        if not Path(path).exists():
            raise Blocked(f"{path} is missing on a worker, and the agent needs it; put it there")
        words += ["--ro-bind", path, path]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/"]
