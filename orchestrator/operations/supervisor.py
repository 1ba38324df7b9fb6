"""The workers, the meters and the Flower that `run` starts. They stop when it does, unless told to stay."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from orchestrator.infrastructure import local_mode
from orchestrator.infrastructure.connections import DATABASE_VARIABLE, REDIS_VARIABLE, urls
from orchestrator.infrastructure.local import processes, server
from orchestrator.rendering.console import say
from worker.machine import folders

if TYPE_CHECKING:
    from models.sweep_file import SweepFile
    from orchestrator.operations.meters import Meters

DEFAULT_SLOTS = 48
DEFAULT_WORKERS = 2
DEFAULT_QUEUES = "ingest,answer,judge,local"
FLOWER_PORT, VIEW_PORT = 5555, 5556
STAY_MINUTES = 10  # For the dashboards, after a run that went wrong.
_STOP_SECONDS = 10  # For a process to end, once it has no call in flight.
_DROP_SECONDS = 3
_ORPHAN_SECONDS = 330  # A call's default timeout, and a margin.
_MAX_RESTARTS = 10


class Supervisor:
    def __init__(self, sweep: str) -> None:
        self.sweep, self.flower_url, self.view_url = sweep, "", ""
        self.log = folders.home() / "logs" / f"{sweep}.log"
        self._workers: list[subprocess.Popen[bytes]] = []
        self._others: list[subprocess.Popen[bytes]] = []
        self._meters: Meters | None = None
        self.queues = DEFAULT_QUEUES
        self._restarts, self._stopped = 0, False
        self.sweep_id: int | None = None
        servers = urls(ping=())
        self._environment = os.environ | {DATABASE_VARIABLE: servers.database, REDIS_VARIABLE: servers.redis}

    def spawn(self, count: int, slots: int) -> None:
        """Brings the workers to `count`. They load their libraries, and take no work before `assign`."""
        self._arguments = ["worker", "--slots", str(slots), "--queues", self.queues]
        for extra in self._workers[count:]:
            extra.kill()
            extra.communicate()
        self._workers[count:] = [self._start(self._arguments) for _ in range(count - len(self._workers))]

    def assign(self, sweep_id: int) -> None:
        self.sweep_id = sweep_id
        for worker in self._workers:
            self._send_sweep_id(worker)

    def start_flower(self) -> None:
        """That process serves `view` too."""
        port, view = (
            each if server.is_free(each) else server.free_port() for each in (FLOWER_PORT, VIEW_PORT)
        )
        self._others.append(self._start(["flower", "--port", str(port), "--view-port", str(view)]))
        self.flower_url, self.view_url = f"http://127.0.0.1:{port}/tasks", f"http://127.0.0.1:{view}"

    def start_meters(self, file: "SweepFile") -> None:
        if any(arm.meter and arm.meter.port for arm in file.arms.values()):
            from orchestrator.operations.meters import Meters
            from orchestrator.planning.meters import by_port

            self.log.parent.mkdir(exist_ok=True)
            self._meters = Meters(file.name, by_port(file), self.log.open("ab"))

    def leave_flower(self) -> int | None:
        """It outlives this command for a while. Returns its process id."""
        if not self._others or (flower := self._others[0]).poll() is not None or not flower.stdin:
            return None
        with contextlib.suppress(BrokenPipeError), flower.stdin:
            flower.stdin.write(b"stay")
        return self._others.pop().pid

    def restart_dead(self) -> None:
        if self._meters:
            self._meters.take_over()
        for index, worker in enumerate(self._workers):
            if worker.poll() is not None:
                self._restarts += 1
                if worker.returncode == 2 or self._restarts > _MAX_RESTARTS:
                    raise processes.failure("A worker keeps exiting", self.log)
                self._workers[index] = self._start(self._arguments)
                self._send_sweep_id(self._workers[index])

    def stop(self) -> None:
        """Has each process stop. A worker starts no new call, and stores those in flight."""
        if not self._stopped:
            self._stopped = True
            for process in self._workers + self._others:
                process.terminate()
            if self._meters:
                self._meters.stop()

    def _send_sweep_id(self, worker: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(BrokenPipeError):  # `restart_dead` finds that it has died.
            if worker.stdin and self.sweep_id:
                os.write(worker.stdin.fileno(), b"%d\n" % self.sweep_id)

    def _start(self, arguments: list[str]) -> subprocess.Popen[bytes]:
        self.log.parent.mkdir(exist_ok=True)
        with self.log.open("ab") as log:
            # -P keeps the working folder's own `models` or `worker` off the import path. A session of its
            # own keeps Ctrl-C for us to pass on.
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "orchestrator", *arguments, "--attached"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._environment,
                start_new_session=True,
            )

    def close(self) -> None:
        from orchestrator.operations import stopping  # Not at the top, which `--help` imports.

        children, patience = self._workers + self._others, _STOP_SECONDS
        try:
            self.stop()
            stopping.wait_for_own_workers(self.sweep_id, self._workers)
        except KeyboardInterrupt:
            patience = _DROP_SECONDS
            raise
        finally:
            try:
                deadline = time.monotonic() + patience
                for child in children:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(max(0, deadline - time.monotonic()))
            finally:
                for child in children:
                    child.kill()
                    child.communicate()
        if self._meters:
            self._meters.close()


@contextlib.contextmanager
def supervised(sweep: str, resuming_command: str = "the same command") -> Iterator[Supervisor]:
    supervisor = Supervisor(sweep)
    try:
        with contextlib.closing(supervisor):
            yield supervisor
    except local_mode.Down:
        say(f"Stopped by `memsweep down`. Every result so far is stored, and {resuming_command} resumes.")
        raise SystemExit(130) from None
    except KeyboardInterrupt:
        from orchestrator.operations.stopping import has_other_workers

        if supervisor.sweep_id and has_other_workers():
            say(f"Other workers go on with the sweep. To stop them too: memsweep pause {sweep}")
        say(f"Stopped. Every result so far is stored, and {resuming_command} resumes.")
        raise SystemExit(130) from None


def stop_with_parent() -> threading.Event:
    """Standard input is a pipe from the parent, which closes even if that is killed.

    If the parent wrote to it first, this process stays a while longer, and the event is set.
    """
    staying = threading.Event()

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1):
            staying.set()
        time.sleep(60 * STAY_MINUTES * staying.is_set())
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, name="parent", daemon=True).start()
    return staying
