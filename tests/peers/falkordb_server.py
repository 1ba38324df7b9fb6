"""A real FalkorDB server, from the falkordb-bin package of the extra `dev`."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
import redis

from tests.harness import until

PASSWORD = "marked-password-4c1e97b2"


@contextmanager
def falkordb(folder):
    """Yields the server's URL, which holds its password. The server keeps nothing on disk."""
    programs = pytest.importorskip("falkordb_bin", reason="falkordb-bin has no build for this machine")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder.mkdir(parents=True, exist_ok=True)
    log, url = folder / "falkordb.log", f"redis://:{PASSWORD}@127.0.0.1:{port}"
    command = [programs.get_redis_server(), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--requirepass", PASSWORD, "--loadmodule", programs.get_falkordb_module()]

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(redis.ConnectionError), redis.Redis.from_url(url) as client:
            return client.ping()

    with log.open("w") as stream:
        process = subprocess.Popen(command, cwd=folder, stdout=stream, stderr=stream)
    try:
        until(answers)
        yield url
    finally:
        process.kill()
        process.wait()


def left_in(url):
    """The name of every graph, empty ones too, and of every other key, such as a graph's log of queries."""
    with redis.Redis.from_url(url, decode_responses=True) as client:
        return sorted({*client.execute_command("GRAPH.LIST"), *client.keys()})
