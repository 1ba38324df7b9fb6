"""A call outside any sweep, for the commands that check a model. It has no ledger and no shared limiter."""

import asyncio

from worker.faults import Throttled
from worker.llm.client import Completion, Endpoint, Request
from worker.llm.retry import ATTEMPTS, persist


async def complete(who: str, endpoint: Endpoint, request: Request, attempts: int = ATTEMPTS) -> Completion:
    async def attempt() -> Completion:
        try:
            return await endpoint.send(who, request, endpoint.body(request), {})
        except Throttled as throttled:
            await asyncio.sleep(throttled.wait or 1)
            raise

    return await persist(attempt, attempts)
