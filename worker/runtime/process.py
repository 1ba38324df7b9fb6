"""A worker process: Celery's threads take messages, and hand each shard to the one event loop."""

import asyncio
import contextlib
import gc
import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import Any, TypeVar

import uvloop
from celery import Task, signals
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from models.errors import BadInput
from models.store.queue import dispatch
from models.store.queue.dispatch import Pool
from worker.execution.database import Database, limit_idle_transactions
from worker.execution.services import Services
from worker.llm.client import load_sdk
from worker.runtime import app as celery_app
from worker.runtime import broker, logs, open_files, task_events
from worker.runtime.meter_process import PrivateMeter
from worker.runtime.reconciler import Reconciler
from worker.runtime.shard_runner import STAGES, Runtime

R = TypeVar("R")
log = logging.getLogger(__name__)
# The reconciler has threads of its own, so that no amount of work can make a lease run out.
_WORK_THREADS, _RECONCILER_THREADS = 4, 2
CONNECTIONS = _WORK_THREADS + _RECONCILER_THREADS
# A write passes between threads several times, and waits this long at each if another thread is busy.
_SWITCH_SECONDS = 0.001
_WARM_UP_DELAY = 1  # Seconds for the first shards to start, before an import holds the interpreter's lock.


def serve(
    engine: Engine, redis_url: str, pools: Sequence[Pool], slots: int, lease: timedelta, json_logs: bool
) -> None:
    """Works until SIGTERM, SIGINT or a newer schema. Then it ends its calls, and hands its shards back."""
    name = f"{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}"
    logs.set_up(name, as_json=json_logs)
    log.info("Working on %s. Ctrl-C hands the shards back.", ", ".join(pool.queue for pool in pools))
    open_files.raise_limit()
    sys.setswitchinterval(_SWITCH_SECONDS)
    limit_idle_transactions(engine, lease.total_seconds() / 2)
    app, loop = celery_app.create(redis_url), uvloop.new_event_loop()
    threading.Thread(target=loop.run_forever, name="loop", daemon=True).start()

    def on_loop(work: Coroutine[Any, Any, R]) -> Future[R]:
        return asyncio.run_coroutine_threadsafe(work, loop)

    async def make_services() -> Services:
        return Services(Database(engine, _WORK_THREADS), redis, name, lease.total_seconds())

    redis = broker.client(redis_url)
    services = on_loop(make_services()).result()
    services.private_meter = PrivateMeter(engine.url.render_as_string(hide_password=False), redis_url)
    runtime = Runtime(services, name, lease)
    reconciler = Reconciler(runtime, Database(engine, _RECONCILER_THREADS), app, redis, pools, slots)

    def work_on(task: Task, shard_id: int) -> str:
        return task_events.follow(task, shard_id, lambda started: on_loop(runtime.execute(shard_id, started)))

    for stage in STAGES:
        app.task(name=stage, bind=True, throws=(task_events.ShardFailed,))(work_on)
    reconciling: list[Future[None]] = []
    refusals: list[BadInput] = []

    async def reconcile() -> None:
        try:
            await reconciler.run()
        except BadInput as refusal:
            refusals.append(refusal)
            os.kill(os.getpid(), signal.SIGTERM)

    def close(**_: object) -> None:
        on_loop(runtime.close())
        signal.signal(signal.SIGINT, lambda *_: on_loop(runtime.drop_calls()))  # In place of Celery's own.

    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_ready.connect(lambda **_: reconciling.append(on_loop(reconcile())), weak=False)
    signals.worker_ready.connect(lambda **_: on_loop(_warm_up(pools)), weak=False)
    signals.worker_shutting_down.connect(close, weak=False)
    worker = app.Worker(
        hostname=name,
        pool="threads",
        concurrency=slots * len(pools),
        queues=[pool.address for pool in pools],
        without_mingle=True,
        without_gossip=True,
        quiet=True,
    )
    gc.freeze()  # The libraries' objects are here to stay; no collection need walk them again.
    worker.start()
    for running in reconciling:
        running.cancel()
    with contextlib.suppress(TimeoutError, DBAPIError):
        on_loop(services.database.run(dispatch.retire, name)).result(timeout=2)
    on_loop(services.close()).result()
    if refusals:
        raise refusals[0]


async def _warm_up(pools: Sequence[Pool]) -> None:
    if any(pool.sweep_id for pool in pools):  # `run` started it, so shards are waiting.
        await asyncio.sleep(_WARM_UP_DELAY)
    await asyncio.to_thread(load_sdk)
    gc.freeze()
