"""The `builtin` backend with an embedder: searched by embeddings, alone or fused with BM25."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from models.memory import Draft, Hit, Memory
from models.settings import Embedder
from worker.execution.embedding_calls import Embedded, embed
from worker.execution.job import Job
from worker.faults import Failure
from worker.llm import vectors
from worker.llm.vectors import Vectors
from worker.memory.backends.builtin.backend import Builtin
from worker.memory.backends.builtin.bm25 import Index
from worker.memory.backends.builtin.ranking import Ranking, VectorIndex, fuse
from worker.memory.latency import count_as

_STAMP = 8  # Bytes of the model's identity, stored before a memory's vectors.


class EmbeddedBuiltin(Builtin):
    """It serves a shard, since an embedding may be a paid call."""

    def __init__(self, job: Job, embedder: Embedder) -> None:
        super().__init__(job.settings.ingest.backend, job.services)
        self._job, self._embedder = job, embedder
        self._embedded_by: set[tuple[bytes, int]] = (
            set()
        )  # Of the scope's vectors: each stamp, and its width.
        self._ranking = asyncio.Lock()  # A stemmer serves one thread at a time.

    async def _vectors(self, drafts: Sequence[Draft]) -> list[bytes]:
        made = await self._embed([draft.text for draft in drafts], self._embedder.text_prefix)
        return [_stamp(made) + vectors.pack(each) for each in made.vectors]

    @asynccontextmanager
    async def searchable(self, scope: str) -> AsyncIterator[None]:
        self._by_words = Index() if self._job.settings.answer.search == "fusion" else None
        self._by_vector = VectorIndex()
        try:
            # Only building is bounded: a search may wait long for its embedder, and must hold up no other.
            async with self._indexes:
                async for page in self._pages(scope, vectors=True):
                    await asyncio.to_thread(self._index_page, page)
                if self._by_words:
                    await asyncio.to_thread(self._by_words.build)
            yield
        finally:
            del self._by_words, self._by_vector, self._memories[:]

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        made = await self._embed([query], self._embedder.query_prefix)
        if self._embedded_by - {(_stamp(made), made.vectors[0].shape[1])}:
            raise Failure(
                f"embedder {self._embedder.name}: it is not the model that embedded the memories; "
                "give every worker the same one, or start afresh with `run --new`"
            )
        started = time.perf_counter()
        async with self._ranking:
            ranking, latency_ms = await asyncio.to_thread(self._rank, query, made.vectors[0])
        count_as(started, latency_ms)
        return [Hit(self._memories[document], score) for document, score in ranking[:top_k]]

    async def _embed(self, texts: Sequence[str], prefix: str | None) -> Embedded:
        started = time.perf_counter()
        made = await embed(self._job, self._embedder, texts, prefix)
        count_as(started, made.latency_ms)
        return made

    def _index_page(self, page: list[tuple[Memory, bytes]]) -> None:
        documents = [vectors.unpack(stored[_STAMP:]) for _, stored in page]
        self._embedded_by |= {(s[:_STAMP], d.shape[1]) for (_, s), d in zip(page, documents, strict=True)}
        self._memories += [memory for memory, _ in page]
        if len(self._embedded_by) == 1:  # Otherwise every search fails.
            self._by_vector.add(documents)
        if self._by_words:
            self._by_words.add(memory.text for memory, _ in page)

    def _rank(self, query: str, embedding: Vectors) -> tuple[Ranking, float]:
        started = time.perf_counter()
        ranking = self._by_vector.search(embedding)
        if self._by_words:  # Whole rankings are fused, so that a memory's place does not depend on top_k.
            ranking = fuse(ranking, self._by_words.search(query, len(self._memories)))
        return ranking, (time.perf_counter() - started) * 1000


def _stamp(made: Embedded) -> bytes:
    return bytes.fromhex(made.identity)[:_STAMP]
