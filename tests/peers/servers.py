"""Real servers that memory systems need: Postgres with pgvector, and Hindsight."""

import os
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psycopg
from psycopg import sql

from orchestrator.infrastructure.local import account, binaries, postgres
from tests.harness import until
from worker.machine import programs

BANKED = """SELECT table_name FROM information_schema.columns
            WHERE table_schema = 'public' AND column_name = 'bank_id'"""


@contextmanager
def pgvector(folder):
    """Yields the database's URL."""
    cache = binaries.SYSTEM_CACHE if account.is_root() else None
    found = programs.install(["postgresql", "pgvector"], cache=cache)
    with mock.patch.dict(os.environ, PATH=f"{found}{os.pathsep}{os.environ['PATH']}"):
        url = postgres.start(folder)
    try:
        yield url
    finally:
        postgres.stop(folder)


@contextmanager
def hindsight(program, folder, database_url, models_url, models_key="none"):
    """Yields the server's address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "DATABASE_URL": database_url,
        "LLM_PROVIDER": "openai",
        "LLM_MODEL": "fake",
        "LLM_API_KEY": models_key,
        "LLM_BASE_URL": models_url,
        "EMBEDDINGS_PROVIDER": "openai",
        "EMBEDDINGS_OPENAI_API_KEY": models_key,
        "EMBEDDINGS_OPENAI_BASE_URL": models_url,
        "RERANKER_PROVIDER": "rrf",
        "MCP_ENABLED": "false",
    }
    environment = {f"HINDSIGHT_API_{name}": value for name, value in settings.items()} | {
        "HOME": str(folder),
        "PATH": os.defpath,
        "OPENAI_BASE_URL": models_url,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HF_HUB_OFFLINE": "1",
    }
    log, url = folder / "hindsight.log", f"http://127.0.0.1:{port}"
    command = [Path(program).absolute(), "--host", "127.0.0.1", "--port", str(port)]

    def healthy():
        assert process.poll() is None, log.read_text()
        with (
            suppress(OSError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health", timeout=5),
        ):
            return True

    with log.open("w") as stream:
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=stream, stderr=stream)
    try:
        until(healthy, timeout=400)
        yield url
    finally:
        process.kill()
        process.wait()


def rows_of(database, banks):
    """How many rows each of the server's tables holds of these banks."""
    with psycopg.connect(database) as db:
        query = sql.SQL("SELECT count(*) FROM {} WHERE bank_id = ANY(%s)")
        tables = [name for (name,) in db.execute(BANKED)]
        assert "memory_units" in tables
        counts = {
            name: db.execute(query.format(sql.Identifier(name)), [banks]).fetchone()[0] for name in tables
        }
    return {name: count for name, count in counts.items() if count}
