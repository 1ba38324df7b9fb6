"""Serving Flower, which by itself would listen on every interface with no login."""

import contextlib
import logging
import os
import signal
import threading
from pathlib import Path
from typing import Any, NoReturn

from flower.app import Flower
from flower.options import options
from flower.urls import settings
from tornado.template import Loader, Template

from models.errors import BadInput
from worker.runtime import app

PINNED = 1e10  # A `received` time from which a row stays at the top of the list.


class _Templates(Loader):
    """Flower's own, except that the page of tasks is extended by the file beside this one."""

    def resolve_path(self, name: str, parent_path: str | None = None) -> str:
        return name

    def _create_template(self, name: str) -> Template:
        folder = Path(__file__).parent if name == "tasks.html" else Path(self.root)
        return Template((folder / name.removeprefix("flower/")).read_bytes(), name=name, loader=self)


def serve(redis_url: str, address: str, port: int, login: str | None, leaving: threading.Event) -> NoReturn:
    """Once `leaving` is set, it ends as soon as the database is away."""
    logging.getLogger("tornado.access").disabled = True
    options.address, options.port, options.basic_auth = address, port, [login] if login else []
    options.tasks_columns = "name,uuid,state,args,result,received,runtime"
    options.format_task = _with_true_time
    options.purge_offline_workers = 60
    options.read_only = True  # Its buttons act on Celery alone, and the truth is in Postgres.
    templates = _Templates(settings["template_path"])
    flower = Flower(capp=app.create(redis_url), options=options, template_loader=templates, **settings)
    try:
        flower.start_http_server()
    except (OSError, SystemExit):
        raise BadInput(f"Flower cannot listen on {address}:{port}. Choose another with --port.") from None

    def watch() -> None:
        from orchestrator.operations.flower.watcher import Watcher  # Slow, and Flower must listen first.

        Watcher(flower, PINNED).run(leaving)
        os._exit(0)

    flower.io_loop.call_later(1, threading.Thread(target=watch, name="watcher", daemon=True).start)
    # Flower keeps nothing, and its threads would hold up an orderly exit.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    with contextlib.suppress(KeyboardInterrupt):
        flower.start()
    os._exit(0)


def _with_true_time(task: Any) -> Any:
    if (task.received or 0) >= PINNED:
        task.received = task.started
    return task
