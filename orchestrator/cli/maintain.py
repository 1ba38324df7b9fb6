"""The commands for workers, servers and the database."""

import re
import socket
import threading
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.features.options import File, JsonFlag, Overrides, Slots
from orchestrator.infrastructure import connections
from orchestrator.operations import listening
from orchestrator.operations.supervisor import DEFAULT_QUEUES, DEFAULT_SLOTS, FLOWER_PORT, stop_with_parent
from orchestrator.rendering import terminal
from orchestrator.rendering.console import emit, say

Attached = Annotated[bool, typer.Option("--attached", hidden=True)]  # Started by the supervisor.


def worker(
    queues: Annotated[str, typer.Option(help="The queues to take work from.")] = DEFAULT_QUEUES,
    slots: Slots = DEFAULT_SLOTS,
    lease: Annotated[
        float,
        typer.Option(min=2, envvar="MEMSWEEP_LEASE_SECONDS", help="A shard's lease, in seconds."),
    ] = 15,
    json_logs: Annotated[
        bool, typer.Option("--json-logs", envvar="MEMSWEEP_JSON_LOGS", help="Log JSON Lines, not key=value.")
    ] = False,
    attached: Attached = False,
) -> None:
    """Run queued sweeps until stopped.

    A worker reads API keys from its own environment. It works in shards: a shard is one stage (ingest,
    answer or judge) of one conversation. The queue "local" has the shards that use a local model.
    Add the queue "tasks" to let this worker run the code of tasks and agents.
    If a worker stops responding, others take over its shards when their leases end.
    """
    from orchestrator.operations.worker_process import work

    work(queues, slots, lease, json_logs=json_logs, attached=attached)


def flower(
    address: Annotated[str, typer.Option(help="Any but loopback needs MEMSWEEP_FLOWER_LOGIN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = FLOWER_PORT,
    view_port: Annotated[int | None, typer.Option(hidden=True)] = None,
    attached: Attached = False,
) -> None:
    """Serve Flower, a web dashboard of the sweeps, the workers and their tasks."""
    leaving = stop_with_parent() if attached else threading.Event()
    login, broker = listening.login_for("Flower", address), connections.broker()
    from orchestrator.operations.flower import server

    if view_port:  # For `run`, which would pay for a second process with its start-up time.
        from orchestrator.features.view.server import listen

        listen(address, view_port, login)
    say(f"Flower: {listening.url(address, port)}/tasks")
    server.serve(broker, address, port, login, leaving)


def meter(
    file: File,
    overrides: Overrides = None,
    address: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve a sweep file's meters until stopped. A meter counts a memory server's own model calls.

    `run` serves them by itself. Use this in a cluster, or for a server that calls its model as it starts.
    """
    from orchestrator.operations.meters import serve_alone
    from orchestrator.planning import sweep_reader

    serve_alone(sweep_reader.read(file, overrides or ()), address)


def down() -> None:
    """Stop the Postgres and Redis that memsweep started on this machine. Results are kept.

    A `run` or worker that uses them stops first, and its calls in flight are stored.
    """
    from orchestrator.operations.stopping import take_down

    stopped = take_down()
    say(f"Stopped {' and '.join(stopped)}." if stopped else "No local server was running.")


def database() -> None:
    """Print the database's address, password included, as in: psql "$(memsweep database)"."""
    connections.database()  # Makes the schema, so that its views are there.
    print(re.sub(r"^(postgres(?:ql)?)\+\w+", r"\1", connections.urls(ping=()).database))


def migrate() -> None:
    """Upgrade the database's schema to this version of memsweep."""
    from models.db.connection import SCHEMA

    connections.database()
    say(f"The database's schema is {SCHEMA}, the newest that this memsweep knows.")


def health(json: JsonFlag = False) -> None:
    """Check that a worker on this host is connected to the database. Exit status: 0 yes, 1 no."""
    from models.store.archive.maintenance import live_workers

    host = socket.gethostname()
    with connections.snapshot() as db:
        workers = [name for name in live_workers(db) if name.partition("@")[2] == host]
    if json:
        emit({"ok": bool(workers), "host": host, "workers": workers})
    else:
        terminal.write(workers or [f"No worker on {host} is connected to the database."])
    raise typer.Exit(0 if workers else 1)


def backup(file: Annotated[Path, typer.Argument(help="The file to write. It must not exist.")]) -> None:
    """Write every sweep and result to a file, with pg_dump. This is safe while sweeps are running."""
    from orchestrator.operations.backup import save

    save(file)
    say(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")


def restore(file: Annotated[Path, typer.Argument(help="A file that `memsweep backup` wrote.")]) -> None:
    """Load a backup into an empty database, with pg_restore."""
    from orchestrator.operations.backup import restore

    say("\n".join(restore(file)))
