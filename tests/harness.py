"""memsweep as its users meet it, on real servers that belong to the tests."""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest import mock

import psycopg
from typer.testing import CliRunner

from models.errors import BadInput
from models.store.queue import shards
from orchestrator.cli.main import app
from orchestrator.infrastructure import connections
from orchestrator.infrastructure.local import postgres, redis

MEMSWEEP = str(Path(sys.executable).with_name("memsweep"))
KEY = "marked-key-7f3a9c51d2e84b60"
# Nothing listens on the discard port, so a role with no base_url cannot reach a real provider.
SAFE_ENVIRONMENT = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "OPENAI_API_KEY": "", "TEST_KEY": KEY}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Harness:
    """One Postgres and one Redis under `folder`, and the processes started against them."""

    def __init__(self, folder, lease=15):
        self.folder = Path(folder)
        self.postgres, self.redis = self.folder / "postgres", self.folder / "redis"
        self.database_url, self.redis_url = postgres.start(self.postgres), redis.start(self.redis)
        self.environment = SAFE_ENVIRONMENT | {
            "MEMSWEEP_HOME": str(self.folder),
            "MEMSWEEP_DATABASE_URL": self.database_url,
            "MEMSWEEP_REDIS_URL": self.redis_url,
            "MEMSWEEP_LEASE_SECONDS": str(lease),
        }
        self.processes = []

    @cached_property
    def _connections(self):
        return {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_processes()
        for connection in self._connections.values():
            connection.close()
        postgres.stop(self.postgres)
        redis.stop(self.redis)

    def stop_processes(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.processes = []

    def cancel_unfinished(self):
        """With no wait for calls in flight, which a test's server may never answer."""
        for (id,) in self.sql("SELECT DISTINCT sweep_id FROM shards WHERE state IN ('ready', 'running')"):
            self.sql("UPDATE shards SET lease_until = now() WHERE sweep_id = %s AND state = 'running'", id)
            with self.entered(), connections.database().begin() as db:
                shards.cancel(db, id)

    def sweep(self, **sections):
        """Writes a sweep file, by default the sample and no model. Its stem is the sweep's name."""
        settings = {
            "name": f"sweep-{secrets.token_hex(4)}",
            "benchmark": {"name": "sample"},
            "answerer": {"model": "extractive"},
            "judge": {"model": "lexical"},
        } | sections
        path = self.folder / f"{settings['name']}.toml"
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()))
        return path

    def __call__(self, *arguments, code=0, **environment):
        """Runs a command in this process, to avoid a start-up. `code=None` takes any exit status."""
        with self.entered(**environment):
            ran = CliRunner().invoke(app, list(map(str, arguments)))
        if isinstance(ran.exception, BadInput):
            result = Result(2, ran.stdout, f"{ran.stderr}error: {ran.exception}\n")
        elif ran.exception and not isinstance(ran.exception, SystemExit):
            raise ran.exception
        else:
            result = Result(ran.exit_code, ran.stdout, ran.stderr)
        assert code in (None, result.code), f"exit status {result.code}\n{result.out}\n{result.err}"
        return result

    @contextmanager
    def entered(self, **environment):
        with mock.patch.dict(os.environ, self.environment | environment):
            try:
                yield
            finally:
                if connections.database.cache_info().currsize:
                    connections.database().dispose()
                connections.database.cache_clear()

    def run(self, file, *arguments, code=0):
        """`run` on the workers that are already up."""
        return self("run", file, "--workers", 0, "--no-flower", *arguments, code=code)

    def start(self, *arguments, **environment):
        """Starts the real program. What it prints is in the file `process.log`."""
        log = self.folder / f"{arguments[0]}-{secrets.token_hex(3)}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(
                [MEMSWEEP, *map(str, arguments)],
                env=os.environ | self.environment | environment,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                # A shell's `&` ignores SIGINT, and children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        process.log = log
        self.processes.append(process)
        return process

    def start_workers(self, count, *arguments, **environment):
        self("status")  # Makes the schema.
        started = [self.start("worker", *arguments, **environment) for _ in range(count)]
        for worker in started:
            until(lambda pid=worker.pid: self.sql("SELECT 1 FROM workers WHERE name LIKE %s", f"{pid}-%"))
        return started

    def view(self, **environment):
        """Starts `view`, and returns its address."""
        process = self.start("view", "--port", 0, **environment)
        return until(lambda: re.search(r"http://[\d.:]+", process.log.read_text()))[0]

    def sql(self, query, *values):
        """On a connection that is kept, since tests poll and each new one costs a process."""
        with suppress(KeyError, psycopg.OperationalError):
            self._connections[self.database_url].execute("")
        if (connection := self._connections.get(self.database_url)) is None or connection.closed:
            connection = psycopg.connect(self.database_url, autocommit=True, prepare_threshold=None)
            self._connections[self.database_url] = connection
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else None

    def status(self, name):
        return self("status", name, "--json").json

    def report(self, name):
        return self("report", name, "--json").json

    def export(self, name):
        return self("export", name).out


def role(provider, kind, **more):
    """A model role that the fake provider serves. `kind` is extractor, answerer or judge."""
    return {"model": f"fake-{kind}", "base_url": provider.url, "price": {"input": 1, "output": 2}} | more


def roles(provider, **more):
    return {kind: role(provider, kind, **more) for kind in ("extractor", "answerer", "judge")}


def until(condition, timeout=90):
    """Waits for a condition. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.05)
    return result


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(str(value) if isinstance(value, Path) else value)
