"""Serving the meters that a sweep file asks for: beside a command, or alone."""

import os
import socket
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO

from models.errors import BadInput
from models.settings import Meter
from models.store.content import turns
from models.sweep_file import SweepFile
from orchestrator.infrastructure import connections
from orchestrator.operations import listening
from orchestrator.planning.meters import by_port
from orchestrator.rendering.console import say
from worker.calls.api_keys import METER_KEY
from worker.runtime.meter_process import Child, Launch, serve

_LOOPBACK = "127.0.0.1"
_STOP_SECONDS = 10


class Meters:
    """A port that another command's meter serves is left to it, and taken over when that one ends."""

    def __init__(self, sweep: str, meters: Mapping[int, Meter], log: IO[bytes] | None = None) -> None:
        self._sweep, self._log, self._children = sweep, log, list[Child]()
        self._left = {port: meter for port, meter in meters.items() if _is_served(port)}
        if own := {port: meter for port, meter in meters.items() if port not in self._left}:
            self._start(own)

    def take_over(self) -> None:
        for port, meter in list(self._left.items()):
            if not _is_served(port):
                with suppress(BadInput):  # The shards then say that they wait for a meter.
                    self._start({port: meter})
                    del self._left[port]

    def stop(self) -> None:
        for child in self._children:
            child.stop()

    def close(self) -> None:
        """One that another sweep is using ends later, by itself."""
        self.stop()
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(_STOP_SECONDS)

    def _start(self, meters: Mapping[int, Meter]) -> None:
        launch = _launch(self._sweep, meters)
        self._children.append(Child(launch, _listen(_LOOPBACK, meters), self._log))


@contextmanager
def served(found: Iterable[Meter | None]) -> Iterator[None]:
    """For a command that calls backends itself. No sweep is charged, unless one is using the meter."""
    meters = Meters("", {meter.port: meter for meter in found if meter and meter.port})
    try:
        yield
    finally:
        meters.close()


def serve_alone(file: SweepFile, address: str) -> None:
    if not (meters := by_port(file)):
        raise BadInput("No arm of this file has a meter with a port, so there is nothing to serve.")
    launch = _launch(file.name, meters)
    sockets = _listen(address, meters)
    if taken := next(filter(_is_served, meters), None):
        raise BadInput(
            f"Another meter serves port {taken} for this database, or did until 5 seconds ago. "
            "Stop it, or choose another port."
        )
    serve(launch, sockets)


def _is_served(port: int) -> bool:
    with connections.snapshot() as db:
        return turns.is_served(db, port)


def _launch(sweep: str, meters: Mapping[int, Meter]) -> Launch:
    if not (token := os.environ.get(METER_KEY, "").strip()):
        raise BadInput(
            f"{METER_KEY} is not set, and the meter needs it. Export a secret of your choice, and give "
            "the memory server the same one as its model's API key."
        )
    for name in filter(None, (meter.chat.access.api_key_env for meter in meters.values())):
        if not os.environ.get(name, "").strip():
            raise BadInput(
                f"{name} is not set, and the meter needs it. Export it, or name another in meter.api_key_env."
            )
    return Launch(connections.urls().database, connections.broker(), token, meters, sweep)


def _listen(address: str, meters: Mapping[int, Meter]) -> list[socket.socket]:
    family, sockets = socket.AF_INET6 if ":" in address else socket.AF_INET, []
    for port in meters:
        try:
            sockets.append(socket.create_server((address, port), family=family, backlog=socket.SOMAXCONN))
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            raise BadInput(f"The meter cannot listen on {address}:{port}: {cause}.") from None
    for port, meter in meters.items():
        say(f"Meter: {listening.url(address, port)}/v1, for {meter.chat.base_url}")
    return sockets
