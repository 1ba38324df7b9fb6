"""The `view` command."""

import contextlib
import os
from typing import Annotated

import typer

from orchestrator.infrastructure import connections
from orchestrator.infrastructure.local.server import is_free
from orchestrator.operations import listening
from orchestrator.operations.supervisor import VIEW_PORT
from orchestrator.rendering.console import say


def view(
    address: Annotated[str, typer.Option(help="Any but loopback needs MEMSWEEP_FLOWER_LOGIN.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"The port: {VIEW_PORT} if it is free. 0 takes any.")
    ] = None,
) -> None:
    """Browse every sweep, comparison and question in a web browser. It changes nothing."""
    from tornado.ioloop import IOLoop

    from orchestrator.features.view.server import listen

    login = listening.login_for("The viewer", address)
    connections.database()
    if port is None:  # A `run` may be serving these pages there.
        port = VIEW_PORT if is_free(VIEW_PORT) else 0
    say(f"Results: {listening.url(address, listen(address, port, login))}/\nCtrl-C stops it.")
    with contextlib.suppress(KeyboardInterrupt):
        IOLoop.current().start()
    os._exit(0)  # It has written nothing, and a page that is still being read would hold up an orderly exit.
