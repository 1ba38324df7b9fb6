"""Running a shard as a Celery task, so that its events tell Flower the truth."""

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from celery import Task
from celery.exceptions import Ignore

from worker.execution.job import Job
from worker.runtime.shard_runner import Ending, progress

# Celery reads an unknown event as the state of that name. Repeating its own `task-started` would reset the
# start time, and count down Flower's gauge of prefetched tasks each time.
STILL_STARTED = "task-STARTED"


class ShardFailed(Exception):
    """How Celery, and so Flower, learns of a failure that is already in Postgres."""


def follow(task: Task, shard_id: int, execute: Callable[[Callable[[Job], None]], Future[Ending]]) -> str:
    """Only a shard that is done is a success."""
    started, shown = time.time(), ""
    jobs: list[Job] = []
    outcome = execute(jobs.append)

    def send(kind: str, text: str) -> None:
        # The name and label go along for a Flower that started after the task did.
        known = {"name": task.name, "args": task.request.argsrepr, "received": started, "started": started}
        with contextlib.suppress(Exception):  # An event is not worth failing for while Redis is away.
            task.send_event(kind, retry=False, result=text, shard=shard_id, **known)

    while not wait([outcome], timeout=1).done:
        if jobs and (now := _in_words(jobs[0])) != shown:
            send(STILL_STARTED, shown := now)
    ending = outcome.result()
    if ending.state == "failed":
        send(STILL_STARTED, ending.summary)  # The list of tasks shows the result, and not the exception.
        raise ShardFailed(ending.summary)
    if ending.state == "unfinished":
        send("task-retried", ending.summary)
        raise Ignore  # Celery then sends no event of its own.
    return ending.summary


def _in_words(job: Job) -> str:
    return progress(job) + (f", waiting for: {job.waiting_for}" if job.waiting_for else "")
