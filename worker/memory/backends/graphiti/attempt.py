"""One write, search or listing, which Graphiti spreads over many tasks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from worker.faults import Failure, Fault

R = TypeVar("R")


class Attempt:
    """Every call to a model or to FalkorDB goes through this, and none starts after one has failed.

    Graphiti hides some failures and carries on, and after the others it leaves its remaining tasks running.
    """

    def __init__(self) -> None:
        self._fault: Fault | None = None
        self._in_flight: set[asyncio.Future[object]] = set()

    def check(self) -> None:
        if self._fault:
            raise self._fault

    async def call(self, send: Callable[[], Awaitable[R]]) -> R:
        self.check()
        self._in_flight.add(ended := asyncio.get_running_loop().create_future())
        try:
            return await send()
        except Fault as fault:
            self._fault = self._fault or fault
            raise self._fault from None
        finally:
            self._in_flight.discard(ended)
            ended.set_result(None)

    async def end(self) -> None:
        """Waits for the calls that were sent, since their replies are paid for."""
        self._fault = self._fault or Failure("the attempt has ended")
        if self._in_flight:
            await asyncio.wait(self._in_flight)
