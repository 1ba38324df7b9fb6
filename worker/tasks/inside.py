"""The first process in a sandbox: it writes the files, runs one command within limits, and reports.

It gets a request as a line of JSON, and prints the result as another. It stops the command when its input
closes. It uses only the standard library, and the worker never reads a file that the command could write.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_TICK = 0.03
_HEAD, _TAIL, _MOST_OUTPUT = 2000, 10_000, 10_000_000  # Bytes.
_MOST_TASKS = 512  # Processes and threads.
_IS_CONTAINED = os.getpid() == 1
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}


def write(folder: Path, files: dict[str, list[str]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (kind, content) in files.items():
        path = folder / name
        (path if kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(content)
        elif kind != "folder":
            path.write_bytes(content.encode(errors="surrogateescape"))
            path.chmod(0o755 if kind == "executable" else 0o644)


def read(folder: Path, most_bytes: int, most_files: int) -> dict[str, Any] | None:
    """None if it holds too much. The loader of tasks uses this too."""
    files: dict[str, Any] = {}
    for path in _walk(folder):
        found, name = path.lstat(), str(path.relative_to(folder))
        if (most_bytes := most_bytes - found.st_size) < 0 or len(files) == most_files:
            return None
        if stat.S_ISLNK(found.st_mode):
            files[name] = "link", str(path.readlink())
        elif stat.S_ISREG(found.st_mode):
            kind = "executable" if found.st_mode & stat.S_IXUSR else "file"
            files[name] = kind, path.read_bytes().decode(errors="surrogateescape")
        elif stat.S_ISDIR(found.st_mode):
            files[name] = "folder", ""
    return files


def _walk(folder: Path) -> Iterator[Path]:
    """All but the folders that hold something."""
    for path in sorted(each for each in folder.iterdir() if each.name not in _CACHES):
        inner = _walk(path) if path.is_dir() and not path.is_symlink() else iter(())
        yield next(inner, path)
        yield from inner


def _excess(memory_mb: int) -> str | None:
    tasks = size = 0
    for process in (each for each in Path("/proc").iterdir() if each.name.isdigit() and each.name != "1"):
        with contextlib.suppress(OSError, IndexError):
            fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
            tasks, size = tasks + int(fields[17]), size + int(fields[21]) * os.sysconf("SC_PAGESIZE")
        if tasks > _MOST_TASKS:
            return f"it started more than {_MOST_TASKS} processes and threads"
    if size > memory_mb * 2**20:  # Forked processes share pages, which takes longer to count.
        size = 0
        for path in Path("/proc").glob("[0-9]*/smaps_rollup"):
            with contextlib.suppress(OSError, IndexError):
                size += 1024 * int(path.read_text().partition("\nPss:")[2].split()[0])
    return f"it used more than {memory_mb:,} MB of memory" if size > memory_mb * 2**20 else None


def _run(request: dict[str, Any]) -> dict[str, Any]:
    started, kept, printed, status, stopped = time.monotonic(), b"", 0, None, None
    child = subprocess.Popen(
        request["command"],
        cwd=request["folder"],
        env=request["variables"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=lambda: os.nice(5),  # The limits are checked in time, however busy it is.
    )
    assert child.stdout
    output, checked = child.stdout.fileno(), started
    watched = [output, sys.stdin.fileno()]
    while True:
        has_ended = status is not None or stopped is not None
        if has_ended:
            with contextlib.suppress(OSError):
                os.kill(-1 if _IS_CONTAINED else -child.pid, signal.SIGKILL)
        ready = select.select(watched, [], [], 0 if has_ended else _TICK)[0]
        if output in ready:
            if not (data := os.read(output, 2**16)):
                watched.remove(output)
            kept, printed = kept + data, printed + len(data)
            kept = kept[:_HEAD] + kept[_HEAD:][-_TAIL:]
        if has_ended and (output not in ready or printed > _MOST_OUTPUT):
            break
        with contextlib.suppress(ChildProcessError):  # The first process must also bury the orphans.
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                status = os.waitstatus_to_exitcode(ended[1]) if ended[0] == child.pid else status
        if (now := time.monotonic()) - checked > _TICK and _IS_CONTAINED:
            stopped, checked = stopped or _excess(request["memory_mb"]), now
        if sys.stdin.fileno() in ready:
            stopped = "its worker stopped"
        elif printed > _MOST_OUTPUT:
            stopped = f"it printed more than {_MOST_OUTPUT // 10**6} MB"
        elif status is None and now - started > request["seconds"]:
            stopped = f"it took more than {request['seconds']:g} s"
    gap = f"\n[{printed - len(kept):,} bytes are left out]\n".encode() if printed > len(kept) else b""
    text = (kept[:_HEAD] + gap + kept[_HEAD:]).decode(errors="replace")
    return {"status": status, "stopped": stopped, "output": text, "seconds": time.monotonic() - started}


def _relay(listener: socket.socket, path: str) -> None:
    """The one way out of a sandbox with no network: a port that leads to the meter's socket."""

    def serve(caller: socket.socket) -> None:
        with contextlib.suppress(OSError), caller, socket.socket(socket.AF_UNIX) as meter:
            meter.connect(path)
            while data := (source := select.select([caller, meter], [], [])[0][0]).recv(2**16):
                (meter if source is caller else caller).sendall(data)

    while True:
        threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # With no handler, the first process ignores it.
    request = json.loads(sys.stdin.buffer.readline())
    try:
        for folder, files in request["files"].items():
            write(Path(folder), files)
        if request["relay"]:
            port, path = request["relay"]
            threading.Thread(
                target=_relay, args=(socket.create_server(("127.0.0.1", port)), path), daemon=True
            ).start()
        result: dict[str, Any] = _run(request) | {"files": {}}
        if request["collect"]:
            try:
                result["files"] = read(Path(request["collect"][0]), *request["collect"][1:])
            except (OSError, RecursionError):
                result["files"] = None
        print(json.dumps(result), flush=True)
    finally:
        if request["root"]:
            shutil.rmtree(request["root"], ignore_errors=True)


if __name__ == "__main__":
    main()
