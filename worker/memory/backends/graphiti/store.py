"""FalkorDB, where each scope is a graph of its own."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal

import redis
from falkordb.asyncio import FalkorDB
from graphiti_core.driver.driver import GraphDriverSession
from graphiti_core.driver.falkordb_driver import FalkorDriver
from graphiti_core.graph_queries import get_fulltext_indices, get_range_indices
from redis.asyncio.connection import parse_url

from worker.calls.http_errors import certificate_fault
from worker.faults import Blocked, Failure, Transient
from worker.memory.backends.graphiti.attempt import Attempt
from worker.memory.backends.graphiti.package import WHO
from worker.redaction import redact

_CONNECTIONS = 1000  # The limiter keeps it far lower. A full pool would fail a query, and not wait.
_BUSY = re.compile("timed out|pending queries", re.IGNORECASE)
_NO_KEYWORD = re.compile(r"(?<!\w)_(?!\w)|[\0-\x1f\x7f]")


class Store:
    """Holds connections only while it is in use, since nothing closes a backend."""

    def __init__(self, variable: str, timeout: float) -> None:
        self._where, self._url = f"FalkorDB in {variable}", os.environ.get(variable, "").strip()
        self._timeout, self._users, self._opening = timeout, 0, asyncio.Lock()
        self._client: FalkorDB | None = None
        self._url = re.sub("^falkor", "redis", self._url)
        try:
            address = parse_url(self._url)
        except ValueError:  # Its text may quote the password.
            address = {}
        if not address.keys() & {"host", "path"}:
            raise Blocked(f"{WHO}: {variable} holds no redis:// URL in a worker's environment; set it")
        self._password = address.get("password")

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[FalkorDB]:
        async with self._opening:
            client = self._client = self._client or await asyncio.to_thread(self._open)
        self._users += 1
        try:
            yield client
        finally:
            self._users -= 1
            if not self._users:
                async with self._opening:
                    await client.connection.connection_pool.disconnect(inuse_connections=False)

    def _open(self) -> FalkorDB:
        """The client's constructor asks the server a question, and blocks."""
        timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), self._timeout)
        with self.faults():
            return FalkorDB.from_url(
                self._url, protocol=2, retry=None, max_connections=_CONNECTIONS, **timeouts
            )

    async def exists(self, graph: str) -> bool:
        """Any query would make the graph."""
        async with self.connected() as client:
            with self.faults():
                return bool(await client.connection.exists(graph))

    async def remove(self, graph: str) -> None:
        """Graphiti's `clear_data` would leave the graph, its indexes and the log of its queries."""
        async with self.connected() as client:
            if await self.exists(graph):
                with self.faults():
                    await client.select_graph(graph).delete()

    @contextmanager
    def faults(self, fate: Literal["unsent", "unknown"] = "unsent") -> Iterator[None]:
        who = f"{WHO}: the {self._where}"
        try:
            yield
        except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
            raise Blocked(f"{who} refused access; check the URL's user and password") from None
        except redis.TimeoutError:
            raise Transient(f"{who} gave no reply in time", fate, timeout=True) from None
        except (redis.ConnectionError, OSError) as error:
            raise certificate_fault(who, error) or Transient(f"{who} cannot be reached", fate) from None
        except redis.RedisError as error:
            said = " ".join(redact(str(error), self._password).split())[:200]
            if said.startswith("unknown command"):
                raise Blocked(f"{who} is a Redis server without the FalkorDB module") from None
            # A save is several queries, so one that failed may have left a part.
            if fate == "unknown" or _BUSY.search(said):
                raise Transient(f"{who} said: {said}", fate) from None
            raise Failure(f"{who} said: {said}") from None


class Driver(FalkorDriver):
    """Serves one attempt on one graph, so that no two scopes share a driver."""

    def __init__(self, store: Store, client: FalkorDB, graph: str, attempt: Attempt) -> None:
        super().__init__(falkor_db=client, database=graph)
        self._store, self._attempt = store, attempt

    def clone(self, database: str) -> "Driver":
        """Graphiti asks for a graph that is named after the group."""
        return self

    async def build_indices_and_constraints(self, delete_existing: bool = False) -> None:
        """The constructor starts this in the background, where it could bring a deleted graph back."""

    async def make_indexes(self) -> None:
        """Without the one on an entity's name: FalkorDB 4.16 crashes if it is asked for a stop word."""
        ranges = [query.replace(" n.name,", "") for query in get_range_indices(self.provider)]
        for query in (*ranges, *get_fulltext_indices(self.provider)):
            await self.execute_query(query)

    def build_fulltext_query(self, query: str, *args: Any, **kwargs: Any) -> str:
        """Graphiti leaves in a lone underscore and control characters, which are syntax errors."""
        return super().build_fulltext_query(_NO_KEYWORD.sub(" ", query), *args, **kwargs)

    async def execute_query(self, cypher_query_: str, **kwargs: Any) -> Any:
        query = super().execute_query

        async def send() -> Any:
            with self._store.faults():
                return await query(cypher_query_, **kwargs)

        return await self._attempt.call(send)

    def session(self, database: str | None = None) -> GraphDriverSession:
        """Graphiti opens one only to save, as the last step of a write."""
        self._attempt.check()
        return super().session(database)
