"""A whole sweep as one row of Flower's list: a state, and one line of text."""

import time
from collections import deque
from collections.abc import Iterator

from models.store.queue.ledger import Spending
from models.store.queue.status import Status
from orchestrator.rendering.text import counted, dollars, span

_RATE_SECONDS = 60
_STATES = {"done": "SUCCESS", "failed": "FAILURE", "paused": "PAUSED", "cancelled": "CANCELLED"}
_MOST_CAUSES = 2


class Pace:
    """How fast each stage of one sweep has gone of late."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, dict[str, int]]] = deque()

    def time_left(self, status: Status) -> str | None:
        now, stages = time.monotonic(), {n: each for n, each in status.stages.items() if n != "cleanup"}
        self._seen.append((now, {name: stage.done for name, stage in stages.items()}))
        while now - self._seen[0][0] > _RATE_SECONDS:
            self._seen.popleft()
        then, before = self._seen[0]
        left = {name: stage.total - stage.done for name, stage in stages.items() if stage.done < stage.total}
        gained = {name: stages[name].done - before.get(name, 0) for name in left}
        if not (seconds := [left[name] * (now - then) / n for name, n in gained.items() if n > 0]):
            return None
        # A stage that has not moved yet will add time of its own.
        return f"{'about' if len(seconds) == len(left) else 'at least'} {span(max(seconds))} left"


def state(status: Status) -> str:
    if status.state != "running":
        return _STATES[status.state]
    if status.shards["failed"]:
        return "FAILING"
    return "WAITING" if status.waiting or status.failure_groups else "STARTED"


def text(status: Status, spending: Spending, questions: tuple[int, int], time_left: str | None) -> str:
    return " · ".join(_parts(status, spending, questions, time_left))


def _parts(
    status: Status, spending: Spending, questions: tuple[int, int], time_left: str | None
) -> Iterator[str]:
    (done, total), unit, budget = questions, "questions", status.sweep.budget_usd
    if labels := status.stages.get("label"):
        done, total, unit = labels.done, labels.total, "items"
    yield f"{done:,}/{total:,} {unit}"
    has_no_price = spending.known_cost_usd is None and not spending.reserved_usd
    paid = "cost unknown" if has_no_price else dollars(spending.cost_usd)
    yield paid + ("" if budget is None else f" of {dollars(budget)}")
    if status.state == "running":
        yield time_left or "time left unknown"
    if waiting := status.shards["waiting"] + status.shards["ready"]:
        yield f"{counted(waiting, 'shard')} waiting"
    if status.state == "paused":
        yield f"paused: {status.sweep.paused}"
        return
    waits = [wait.cause for wait in status.waiting[:_MOST_CAUSES]]
    yield from (f"waiting for: {cause}" for cause in waits)
    for group in status.failure_groups[:_MOST_CAUSES]:
        if group.failed or group.cause not in waits:
            shards = counted(group.shards, f"{group.stage} shard")
            yield f"{shards} {'failed' if group.failed else 'will be retried'}: {group.cause}"
