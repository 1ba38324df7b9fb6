"""Real bubblewrap, against code that misbehaves."""

import asyncio
import secrets
import socket
from pathlib import Path

import psutil
import pytest

from tests.harness import until
from tests.tasks import agent
from worker.tasks import sandbox
from worker.tasks.sandbox import PYTHON, Command


def run(script, seconds=60, files=None, settings=None, **more):
    command = Command(
        ["bash", "-c", script], {"/app": files or {}}, seconds, {"PATH": "/usr/bin:/bin"}, **more
    )
    return asyncio.run(sandbox.run(command, settings or agent()))


def running(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if mark in " ".join(each.info["cmdline"] or ())]


@pytest.mark.parametrize(
    ("script", "seconds", "cause"),
    [
        ("trap '' TERM INT; while :; do :; done", 0.3, "it took more than 0.3 s"),
        ("yes", 60, "it printed more than 10 MB"),
        (f"{PYTHON} -c 'import time; x = b\"x\" * 400_000_000; time.sleep(50)'", 60, "more than 256 MB"),
        ("for n in $(seq 700); do sleep 50 & done; wait", 60, "more than 512 processes"),
        (
            f"{PYTHON} -c 'import os, time; x = b\"x\" * 10**8; os.fork(); os.fork(); time.sleep(0.3)'",
            60,
            None,
        ),
        ("kill -KILL 1; kill -INT 1; kill -STOP 1; exit 0", 60, None),
    ],
)
def test_a_limit_stops_the_code_and_leaves_no_process(script, seconds, cause):
    mark = f"50.{secrets.randbelow(10**9)}"
    settings = agent(memory_mb=4096 if "seq" in script else 256)

    ran = run(f"setsid sleep {mark} & {script}", seconds, settings=settings)

    assert cause in ran.stopped if cause else ran.is_ok
    assert len(ran.output) < 13_000
    assert not running(mark)


def test_the_code_sees_no_key_no_home_and_no_other_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TEST_KEY", "plain words")  # A key of this form is never blanked out of the output.
    (secret := tmp_path / "secret").write_text("a private file")

    ran = run(f"env; cat /proc/*/environ {secret}; ls -A {Path.home()}; echo end")

    assert ran.output.endswith("end\n")
    assert "plain words" not in ran.output and "a private file" not in ran.output
    assert not any(each.name in ran.output.split() for each in Path.home().glob(".*rc"))


def test_the_code_can_write_only_inside_and_only_so_much(tmp_path):
    (mounted := tmp_path / "mounted").mkdir()
    targets = [mounted / "file", tmp_path / "file", Path("/usr/memsweep-file"), Path("/memsweep-file")]
    script = "; ".join(f"echo x > {path}" for path in targets)

    ran = run(
        f"{script}; head -c 200M /dev/zero > /tmp/big; echo x > own", mounts=[str(mounted)], collect="/app"
    )

    assert not any(path.exists() for path in targets)
    assert "No space left" in ran.output
    assert ran.files == {"own": ("file", "x\n")}


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_there_only_if_allowed(network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert (
            run(f"echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}", network=network).is_ok
            == network
        )


@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
def test_files_of_every_kind_go_in_and_come_back(kind):
    files = {"a/run": ("executable", "\udcff\0"), "empty": ("folder", ""), "link": ("link", "/etc/passwd")}

    ran = run(
        "mkdir -p a/__pycache__; touch a/__pycache__/x; pwd",
        files=files,
        settings=agent(sandbox=kind),
        collect="/app",
    )

    assert (ran.files, ran.output) == (files, "/app\n")


@pytest.mark.parametrize("kind", ["bubblewrap", "none"])
def test_a_command_ends_when_its_shard_is_stopped(kind):
    mark = f"50.{secrets.randbelow(10**9)}"

    async def start_and_cancel():
        command = Command(["/bin/sleep", mark], {"/app": {}}, 60)
        task = asyncio.create_task(sandbox.run(command, agent(sandbox=kind)))
        await asyncio.to_thread(until, lambda: running(mark))
        task.cancel()
        await asyncio.to_thread(until, lambda: not running(mark), 30)
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(start_and_cancel())
