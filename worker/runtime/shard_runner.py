"""A shard's life in a worker: claim it, run its stage, and record how it ended."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from pydantic import ValidationError
from sqlalchemy import Connection
from sqlalchemy.exc import NoResultFound

from models.db.connection import require_schema
from models.errors import BadInput, cause_of, place_of
from models.settings import UNITS
from models.store.content import outputs
from models.store.queue import shards, sweeps
from models.store.queue.shards import Heartbeat, Lease, LeaseLost
from worker.calls import waits
from worker.execution.job import Job, Paused
from worker.execution.services import Services
from worker.faults import Blocked, Failure, Outage
from worker.redaction import without_keys
from worker.runtime import logs
from worker.stages.answer import answer
from worker.stages.cleanup import cleanup
from worker.stages.ingest import ingest
from worker.stages.judge import judge
from worker.stages.label import label

STAGES: dict[str, Callable[[Job], Coroutine[Any, Any, None]]] = {
    "ingest": ingest,
    "answer": answer,
    "judge": judge,
    "cleanup": cleanup,
    "label": label,
}
_CLOSING_PATIENCE = 30  # Seconds that a worker which was told to stop waits for a database that is away.
_TRIES_BESIDE_COMMAND = 20
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ending:
    """How a task ended. `unfinished` means that the shard is left for a later task, or for none."""

    state: Literal["done", "failed", "unfinished"]
    summary: str


class Runtime:
    def __init__(self, services: Services, name: str, lease: timedelta) -> None:
        self.name, self.lease = name, lease
        self.jobs: dict[Lease, Job] = {}
        self.slot_freed = asyncio.Event()
        self.closing = False
        self.progressed: set[int] = set()  # The sweeps that finished a shard since the last heartbeat.
        self.services = services

    async def execute(self, shard_id: int, started: Callable[[Job], None]) -> Ending:
        work = None if self.closing else await self.services.database.run(self._claim, shard_id)
        if work is None:
            return Ending("unfinished", "not started: the shard is paused, cancelled or taken")
        logs.place.set({"run": work.run.name, "conversation": work.conversation, "stage": work.stage})
        job = self.jobs[work.lease] = Job(self.services, work)
        waits.current.set(job.waits)
        started(job)
        self.services.running_shards[work.stage] += 1
        job.task = asyncio.create_task(STAGES[work.stage](job))
        if self.closing:
            job.stop()
        try:
            await asyncio.wait([job.task])
            job.stopping = True
            while job.in_flight:  # A write that ends now starts the record of itself.
                await asyncio.wait(job.in_flight)
            fault = Paused() if job.task.cancelled() else job.task.exception()
            if fault is None:
                self.progressed.add(work.sweep_id)
            ending = await self._end(job, fault)
        finally:
            del self.jobs[work.lease]
            self.services.running_shards[work.stage] -= 1
            self.slot_freed.set()
        log.log(logging.ERROR if ending.state == "failed" else logging.INFO, "%s", ending.summary)
        return ending

    def stop_jobs(self) -> None:
        for job in self.jobs.values():
            job.stop()

    async def close(self) -> None:
        """Starts no more calls. Each shard is handed back when its calls in flight have been stored."""
        self.closing = True
        self.services.database.patience = _CLOSING_PATIENCE
        self.stop_jobs()
        if count := self._count_calls():
            log.info("Waiting for %d calls in flight. Ctrl-C leaves at once.", count)

    async def drop_calls(self) -> None:
        await self.close()
        if count := self._count_calls():
            log.warning("Dropped %d calls in flight. They will be made, and paid for, again.", count)
        self.services.database.patience = 0
        for job in self.jobs.values():
            job.drop_calls()

    def _count_calls(self) -> int:
        return sum(len(job.in_flight) for job in self.jobs.values())

    def _claim(self, db: Connection, shard_id: int) -> outputs.Assignment | None:
        try:
            require_schema(db)
        except BadInput:
            return None  # The reconciler says why, and ends the process.
        if (lease := shards.claim(db, shard_id, self.name, self.lease)) is None:
            return None
        try:
            return outputs.assignment(db, lease)
        except ValidationError as invalid:  # Postponed, since another worker may be new enough.
            error = invalid.errors()[0]
            setting = f"{place_of(error)} ({cause_of(error)})"
            cause = f"a worker cannot read the setting {setting}; upgrade memsweep on every worker"
        except NoResultFound:
            cause = "the shard belongs to no run"
        log.error("%s", shards.postpone(db, lease, cause) or cause)
        return None

    async def _end(self, job: Job, fault: BaseException | None) -> Ending:
        """A command that is changing the sweep keeps no thread waiting, and no slot for long."""
        for _ in range(_TRIES_BESIDE_COMMAND):
            if ending := await self.services.database.run(self._conclude, job, fault):
                return ending
            await asyncio.sleep(0.1)
        await self.services.database.run(shards.hand_back, job.work.lease)
        return Ending("unfinished", f"handed back at {progress(job)}: a command is changing the sweep")

    def _conclude(self, db: Connection, job: Job, fault: BaseException | None) -> Ending | None:
        lease = job.work.lease
        if not shards.try_turn(db, job.work.sweep_id):
            return None
        if not shards.renew(db, {lease: Heartbeat(job.done)}, self.lease):
            return Ending("unfinished", "stopped: the shard was cancelled, or has another owner")
        if isinstance(fault, Outage):
            gave_up = shards.postpone(db, lease, str(fault))
            return Ending("failed", gave_up) if gave_up else Ending("unfinished", f"postponed: {fault}")
        if isinstance(fault, Blocked | Paused | LeaseLost):
            shards.hand_back(db, lease)
            if isinstance(fault, Blocked):
                sweeps.pause(db, job.work.sweep_id, str(fault))
            paused = sweeps.why_paused(db, job.work.sweep_id)
            why = f"the sweep is paused: {paused}" if paused else "it was stopped"
            return Ending("unfinished", f"handed back at {progress(job)}, because {why}")
        cause = None if fault is None else str(fault)
        if fault is not None and not isinstance(fault, Failure):
            log.error("Unexpected error", exc_info=fault)
            first_line = without_keys(str(fault)).partition("\n")[0]
            cause = f"unexpected {type(fault).__name__}: {first_line[:200]}"
        shards.finish(db, lease, cause)
        return Ending("failed", cause) if cause else Ending("done", progress(job))


def progress(job: Job) -> str:
    return f"{job.done}/{job.work.total} {UNITS[job.work.stage]}"
