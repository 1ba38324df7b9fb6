"""A paid call from end to end: claim its key, wait for the limiter, reserve its cost, send, record."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from models.results import Usage
from models.settings import Model, RateLimits
from models.store.queue import limits
from models.store.queue.ledger import Attempt, Claim, Ending, Reply
from worker.calls.limiter import Permit
from worker.calls.retry import with_retries
from worker.calls.waits import Kind, waiting
from worker.execution.job import Job, Paused
from worker.faults import Blocked, Failure, Fault, Transient
from worker.llm.client import Completion, Endpoint, limits_in


@dataclass(frozen=True, slots=True)
class Prepared:
    """One attempt, ready to be sent."""

    sent: dict[str, Any]  # What the ledger keeps of the request.
    reserved_usd: float
    send: Callable[[dict[str, str]], Awaitable[Completion]]  # Fills in the reply's headers.


class PaidCall(ABC):
    def __init__(self, job: Job, model: Model, endpoint: Endpoint, key: str, portable: bool = False) -> None:
        self.job, self.model, self.endpoint = job, model, endpoint
        self.claim = Claim(job.work.sweep_id, key, job.work.lease.shard_id, job.work.lease.token, portable)
        # A local model's key is this process's own secret, so its lane is too.
        self.lane = job.services.limiter.lane(endpoint.address, endpoint.key, model.name)
        self.usage = Usage()  # Of every reply that was paid for on the way to a valid one.
        self._pending: asyncio.Future[Any] | None = None  # The claim or the attempt that is under way.

    @abstractmethod
    def tokens(self) -> tuple[int, int]:
        """The input's estimate and the output's cap, for the limiter."""

    @abstractmethod
    def prepare(self) -> Prepared: ...

    @abstractmethod
    def check(self, completion: Completion) -> str:
        """The text to keep. Raises a Fault unless the reply is valid."""

    async def reply(self) -> Reply:
        services = self.job.services
        async with services.lock(self.claim.sweep_id, self.claim.key):
            try:
                found = await self._try_claim() or await self._wait_for_claim()
                if isinstance(found, Reply):
                    return found
                return await with_retries(self._attempt)
            except Failure as failure:
                await services.release(self.claim)
                failure.usage = self.usage
                raise
            except asyncio.CancelledError:
                # If a sibling call failed, the shard goes on, and would keep this claim.
                if not self.job.stopping:
                    self.job.track(self._release_when_ended())
                raise

    async def _try_claim(self) -> Reply | bool:
        """It outlives a cancellation, so that the release cannot overtake it."""
        self._pending = claiming = self.job.services.claim(self.claim)
        return await asyncio.shield(claiming)

    async def _wait_for_claim(self) -> Reply | bool:
        pause = 0.1
        with waiting(f"another shard's identical call to {self.lane.who}", Kind.TURN):
            while not (found := await self._try_claim()):
                await asyncio.sleep(pause := min(pause * 1.5, 2))
        return found

    async def _release_when_ended(self) -> None:
        if self._pending:
            await asyncio.wait([self._pending])
        await self.job.services.release(self.claim)

    async def _attempt(self) -> Reply:
        permit = await self.lane.acquire(self.job.line, self.model.access, *self.tokens())
        return await self.job.send(permit, self._send(permit))

    async def _send(self, permit: Permit) -> Reply:
        self._pending, prepared = asyncio.current_task(), self.prepare()
        attempt = await self._enter_in_ledger(prepared)
        headers: dict[str, str] = {}
        permit.headers, usage = headers, Usage()
        try:
            completion = await prepared.send(headers)
            usage = completion.usage
            if usage.input_tokens and usage.output_tokens is not None:
                permit.used = (usage.input_tokens, usage.output_tokens)
            text = self.check(completion)
        except Fault as fault:
            usage += fault.usage
            if not isinstance(fault, Transient):
                self.usage += usage
            # The sweep pauses before the permit is released, so that no call is admitted in this one's place.
            pauses = isinstance(fault, Blocked) and not self.job.stopping
            outcome = type(fault).__name__.lower()
            await self.job.services.finish(Ending(attempt, outcome, usage, str(fault), pauses=pauses))
            if pauses:
                raise Paused from None
            raise
        # The reply's cost includes the attempts before it. All else is its own.
        total = self.usage + usage
        total = replace(total, latency_ms=usage.latency_ms, served=usage.served, changes=usage.changes)
        reply = Reply(text, total)
        committed = await self.job.services.finish(Ending(attempt, "valid", usage, reply=reply))
        await self._save_limits(limits_in(headers))
        return committed or reply

    async def _save_limits(self, stated: RateLimits) -> None:
        if stated not in (self.endpoint.limits, RateLimits()):
            self.endpoint.limits = stated
            await self.job.services.database.run(limits.save, self.model, stated)

    async def _enter_in_ledger(self, prepared: Prepared) -> Attempt:
        stage = self.job.work.stage
        attempt = Attempt(uuid4(), self.claim, stage, self.model.name, prepared.sent, prepared.reserved_usd)
        while not self.job.stopping:
            if (admission := await self.job.services.admit(attempt)) == "go":
                return attempt
            if admission == "stop":
                break
            with waiting("room in the budget, which calls in flight have reserved", Kind.REPLY):
                await asyncio.sleep(0.2)
        raise Paused
