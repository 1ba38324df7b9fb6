"""The meter as a process of its own, so that a call in flight is recorded even if its worker is killed."""

import asyncio
import contextlib
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import uvloop
from pydantic import TypeAdapter

from models.db.connection import connect
from models.settings import Meter
from worker.calls.api_keys import private_key
from worker.execution.database import Database, limit_idle_transactions
from worker.execution.services import MeterAccess, Services
from worker.runtime import broker, logs
from worker.runtime.open_files import raise_limit

_THREADS = 3
_IDLE_TRANSACTION_SECONDS = 7
_CLOSING_PATIENCE = 30  # Seconds, for a database that is away.
log = logging.getLogger("worker")


@dataclass(frozen=True, slots=True)
class Launch:
    database_url: str
    redis_url: str
    token: str
    meters: Mapping[int, Meter]  # By port. A private meter has none.
    sweep: str = ""


class Child:
    """It is started again if it dies. Meanwhile the sockets stay open, so callers wait."""

    def __init__(
        self, launch: Launch, sockets: Sequence[socket.socket], log: IO[bytes] | None = None
    ) -> None:
        self._launch, self._sockets, self._log = launch, sockets, log
        self._stopped, self._changing = False, threading.Lock()
        self.process = self._start()
        threading.Thread(target=self._keep, name="meter", daemon=True).start()

    def stop(self) -> None:
        """It ends by itself, once its calls and turns have."""
        with self._changing:
            self._stopped = True
            self._close_input()
            for each in self._sockets:
                each.close()

    def _start(self) -> subprocess.Popen[bytes]:
        descriptors = [each.fileno() for each in self._sockets]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
            bufsize=0,
            pass_fds=descriptors,
            start_new_session=True,
        )
        with contextlib.suppress(BrokenPipeError):
            if process.stdin:
                process.stdin.write(TypeAdapter(Launch).dump_json(self._launch) + b"\n")
        return process

    def _keep(self) -> None:
        while True:
            self.process.wait()
            time.sleep(1)
            with self._changing:
                if self._stopped:
                    return
                self._close_input()
                self.process = self._start()

    def _close_input(self) -> None:
        if self.process.stdin:
            self.process.stdin.close()


class PrivateMeter:
    """For the backends and the agents of one worker. It starts at its first use, and ends with the worker."""

    def __init__(self, database_url: str, redis_url: str) -> None:
        self._launch = Launch(database_url, redis_url, secrets.token_hex(16), {})

    def __call__(self, payer: str) -> MeterAccess:
        return MeterAccess(*self._addresses, private_key(self._launch.token, payer))

    @cached_property
    def _addresses(self) -> tuple[str, str]:
        path = f"{tempfile.mkdtemp(prefix='memsweep-meter-')}/socket"
        by_port = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        Child(self._launch, [by_port, socket.create_server(path, family=socket.AF_UNIX)])
        return f"http://127.0.0.1:{by_port.getsockname()[1]}/v1", path


def serve(launch: Launch, sockets: Sequence[socket.socket]) -> None:
    """Until SIGTERM or SIGINT. A second SIGINT ends it at once."""
    from worker.meter.server import Server  # Not at the top, which every worker imports.

    name = f"meter-{os.getpid()}@{socket.gethostname()}"
    logs.set_up(name, as_json=bool(os.environ.get("MEMSWEEP_JSON_LOGS")))
    raise_limit()
    engine = connect(launch.database_url, connections=_THREADS, role="meter")
    limit_idle_transactions(engine, _IDLE_TRANSACTION_SECONDS)

    async def run() -> None:
        services = Services(Database(engine, _THREADS), broker.client(launch.redis_url), name)
        server, loop = Server(services, launch.token, launch.meters, launch.sweep), asyncio.get_running_loop()

        def close() -> None:
            server.closing = True
            loop.add_signal_handler(signal.SIGINT, os._exit, 130)
            services.database.patience = _CLOSING_PATIENCE
            log.info("Stopping once the calls and the stages under way have ended. Ctrl-C leaves at once.")

        for each in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(each, close)
        await server.serve(sockets)
        await services.close()

    uvloop.run(run())


def _stop_with_parent(paths: Sequence[str]) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    for each in paths:
        shutil.rmtree(Path(each).parent, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    given = TypeAdapter(Launch).validate_json(sys.stdin.buffer.readline())
    inherited = [socket.socket(fileno=int(each)) for each in sys.argv[1:]]
    named = [each.getsockname() for each in inherited if each.family == socket.AF_UNIX]
    threading.Thread(target=_stop_with_parent, args=[named], name="parent", daemon=True).start()
    serve(given, inherited)
    os._exit(0)  # Unloading the libraries takes most of a second.
