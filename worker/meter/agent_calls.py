"""The calls of each agent that is at work: how long they waited, and the keys to keep their replies under."""

import time
from collections import defaultdict
from dataclasses import dataclass, field

from models.settings import digest
from models.store.content.metered import Payer
from worker.meter.formats import Request


@dataclass(slots=True)
class Wait:
    """A call's time in the meter, before it is sent."""

    began: float = field(default_factory=time.monotonic)
    ended: float | None = None

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.began


class AgentCalls:
    def __init__(self) -> None:
        self._by_try: dict[str, list[tuple[str, Wait]]] = defaultdict(list)

    def add(self, payer: Payer, request: Request, wait: Wait) -> str:
        """Returns a key that the same call has in every try at the same attempt."""
        asked, earlier = digest(request.route, request.body), self._by_try[payer.attempt]
        times = sum(each == asked for each, _ in earlier)
        earlier.append((asked, wait))
        return digest(payer.shard_id, payer.attempt.rpartition("_")[0], asked, times)

    def waited(self, name: str) -> float:
        """For a try that has ended, or has not begun."""
        return sum(wait.seconds for _, wait in self._by_try.pop(name, ()))
