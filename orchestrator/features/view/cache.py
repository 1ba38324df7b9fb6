"""What was computed from a sweep's results, kept until it changes. A large sweep takes seconds to read."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, cast

from cachetools import LRUCache
from sqlalchemy import Connection

from models.store.queue import status, sweeps

R = TypeVar("R")
_MOST_RESULTS = 200_000  # In memory at once. A result is one question of one run.
_ACTIVE_SECONDS = 10  # For a sweep that is at work.
_kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_MOST_RESULTS, getsizeof=lambda entry: entry[1])
_lock = threading.Lock()


def kept(
    db: Connection, key: Hashable, of: Iterable[sweeps.Sweep], make: Callable[[], R], size: Callable[[R], int]
) -> R:
    key = key, tuple(_version(db, sweep) for sweep in of)
    with _lock:
        entry = _kept.get(key)
    if entry is None:
        made = make()
        entry = made, min(_MOST_RESULTS, max(100, size(made)))
        with _lock:
            _kept[key] = entry
    return cast(R, entry[0])


def _version(db: Connection, sweep: sweeps.Sweep) -> Hashable:
    """Every command that gives a sweep new work sets `succeeded_at`. An import only adds runs."""
    since = time.time() // _ACTIVE_SECONDS if status.is_active(db, sweep.id) else sweep.succeeded_at
    return sweep.id, sweep.name, since, sweeps.count_runs(db, sweep)
