"""What the shards of one process share. It lives on the event loop."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

import aiohttp
from redis.asyncio import Redis

from models.store.content import outputs
from models.store.queue import ledger
from worker.calls.limiter import DEFAULT_CONCURRENCY, PERMIT_LIFE, Limiter
from worker.execution.database import Batch, Database
from worker.llm.endpoints import Endpoints

_PROMPT_TOKENS_IN_MEMORY = 4_000_000
_BESIDE_INGEST = 8


@dataclass(frozen=True, slots=True)
class MeterAccess:
    url: str
    socket: str  # The path of a Unix socket to the same meter.
    key: str


class WeightedSemaphore:
    """A semaphore whose holders differ in weight. One that outweighs it all goes through alone."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._turn, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def take(self, weigh: Callable[[], int]) -> AsyncIterator[None]:
        async with self._turn:
            while self._free < (weight := min(weigh(), self._size)):
                self._freed.clear()
                await self._freed.wait()
            self._free -= weight
        try:
            yield
        finally:
            self._free += weight
            self._freed.set()


class Services:
    def __init__(
        self, database: Database, redis: Redis, worker: str, lease_seconds: float = PERMIT_LIFE
    ) -> None:
        self.database = database
        self.limiter = Limiter(redis, worker, lease_seconds)
        self.claim = Batch(database, ledger.claim)
        self.release = Batch(database, ledger.release)
        self.admit = Batch(database, ledger.admit)
        self.finish = Batch(database, ledger.finish)
        self.commit = Batch(database, outputs.commit)
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4))
        self.search_indexes = asyncio.Semaphore(2)  # One of a 10M conversation takes over 100 MB to build.
        self.running_shards: Counter[str] = Counter()  # By stage.
        self._deletions = WeightedSemaphore(DEFAULT_CONCURRENCY * 7 // 8)
        self.endpoints = Endpoints()
        # In a worker. It takes a shard's id and, for an agent, "-" and the name of its attempt.
        self.private_meter: Callable[[str], MeterAccess] | None = None
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._agents: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
        self._prompts: WeakValueDictionary[int, WeightedSemaphore] = WeakValueDictionary()

    def lock(self, *name: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def deletion(self) -> AbstractAsyncContextManager[None]:
        """A turn for clean-up. Few go at once while this process has writes that would wait behind them."""
        return self._deletions.take(lambda: _BESIDE_INGEST if self.running_shards["ingest"] else 1)

    def agents(self, sweep_id: int, most: int) -> asyncio.Semaphore:
        return self._agents.setdefault((sweep_id, most), asyncio.Semaphore(most))

    def prompts(self, sweep_id: int) -> WeightedSemaphore:
        """Bounds the memory that a sweep's rendered prompts take while they wait for their turn."""
        return self._prompts.setdefault(sweep_id, WeightedSemaphore(_PROMPT_TOKENS_IN_MEMORY))

    async def close(self) -> None:
        await self.limiter.close()
        await self.http.close()
        await self.endpoints.close()
