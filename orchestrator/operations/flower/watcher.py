"""Telling Flower what only Postgres knows: how each sweep stands, and which tasks lost their worker.

The events go straight into Flower's state, and not through Redis, so they also tell of Redis's outage.
"""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy.exc import DBAPIError

from models.db.connection import cause_of
from models.errors import BadInput
from models.store.archive.maintenance import live_workers
from models.store.queue import ledger, status, sweeps
from models.store.reading import totals
from orchestrator.infrastructure import connections
from orchestrator.operations.flower import sweep_row

_POLL_SECONDS = 2
_POLLS_UNTIL_LOST = 2  # A task's last event may come a moment after its shard has ended.
_JUST_BEFORE, _RECENTLY = timedelta(minutes=1), timedelta(days=1)
_HEIGHTS = {"running": 1.2, "paused": 1.1, "failed": 1.0}  # Among the rows that stay at the top.
_SENDER = "memsweep"
_LOST = "its worker was killed or stopped responding, and another task takes over the shard"
log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, flower: Any, pinned: float) -> None:
        self._flower, self._pinned, self._since = flower, pinned, datetime.now(UTC) - _JUST_BEFORE
        self._paces: dict[int, sweep_row.Pace] = defaultdict(sweep_row.Pace)
        self._ended: dict[int, sweeps.Sweep] = {}
        self._unheld: Counter[str] = Counter()
        self._is_away = False

    def run(self, leaving: threading.Event) -> None:
        while True:
            try:
                self._poll()
                self._say_database("SUCCESS", "it is back")
            except (DBAPIError, BadInput) as error:
                if leaving.is_set():
                    return
                cause = cause_of(error) if isinstance(error, DBAPIError) else str(error)
                self._say_database("FAILURE", f"the sweeps' rows are out of date: {cause}")
            except Exception:
                log.exception("Flower's rows of sweeps will be read again")
            time.sleep(_POLL_SECONDS)

    def _poll(self) -> None:
        with connections.snapshot() as db:
            for sweep in sweeps.touched_since(db, datetime.now(UTC) - _RECENTLY):
                ended, is_active = self._ended.get(sweep.id), status.is_active(db, sweep.id)
                is_shown = is_active or sweep.id in self._paces or sweep.succeeded_at > self._since
                if not is_shown or (ended and not is_active and ended.succeeded_at == sweep.succeeded_at):
                    continue
                found = status.of(db, sweep)
                counts, left = totals.questions(db, sweep.id), self._paces[sweep.id].time_left(found)
                text = sweep_row.text(found, ledger.spending(db, sweep.id), counts, left)
                started = sweep.created_at.timestamp()
                height = _HEIGHTS.get(found.state)
                received = time.time() if height is None else self._pinned * height + sweep.id
                row = {"name": "sweep", "args": sweep.name, "started": started, "received": received}
                self._show(f"sweep-{sweep.id}", sweep_row.state(found), text, **row)
                if is_active:
                    self._ended.pop(sweep.id, None)
                else:
                    self._ended[sweep.id] = sweep
            for id in self._paces.keys() - sweeps.existing(db, self._paces):
                del self._paces[id]
                self._show(f"sweep-{id}", "DELETED", "the sweep was deleted", received=time.time())
            held, workers = status.held(db), live_workers(db)
        self._flower.io_loop.add_callback(self._mark_lost, held, workers)

    def _say_database(self, state: str, text: str) -> None:
        if self._is_away or state == "FAILURE":
            self._is_away = state == "FAILURE"
            received = 2 * self._pinned if self._is_away else time.time()
            self._show("database", state, text, name="database", started=time.time(), received=received)

    def _mark_lost(self, held: Collection[tuple[int, str]], workers: Collection[str]) -> None:
        unheld: Counter[str] = Counter()
        for id, task in list(self._flower.events.state.tasks.data.items()):
            if task.state in ("RECEIVED", "STARTED") and task.worker:
                shard, worker = getattr(task, "shard", None), task.worker.hostname
                if not (worker in workers if shard is None else (shard, worker) in held):
                    unheld[id] = self._unheld[id] + 1
        self._unheld = unheld
        for id in (id for id, polls in unheld.items() if polls >= _POLLS_UNTIL_LOST):
            self._apply(id, "LOST", {"result": _LOST})

    def _show(self, id: str, state: str, text: str, **fields: object) -> None:
        self._flower.io_loop.add_callback(self._apply, id, state, {"result": text, **fields})

    def _apply(self, id: str, state: str, fields: dict[str, object]) -> None:
        """On Flower's own thread."""
        known, now = self._flower.events.state, time.time()
        worker = getattr(known.tasks.data.get(id), "worker", None)
        event = {"uuid": id, "hostname": _SENDER, "timestamp": now, "local_received": now, "clock": 0}
        # Celery lets a state go back, as from FAILURE to STARTED, only by way of RETRY.
        for step in ("RETRY", state):
            known.event({"type": f"task-{step}", **event, **fields, "worker": worker})
        known.workers.pop(_SENDER, None)
