"""Memories on their way into a backend, and on their way out."""

import hashlib
import math
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from models.benchmark import Message

Kind = Literal["raw", "facts", "native"]
Cut = Literal["top_k", "min_score", "context_tokens", "max_share"]
CHARS_PER_TOKEN = 4


def estimate_tokens(text: str) -> int:
    """The harness's own count: the same for every model, and needs no tokenizer."""
    return math.ceil(len(text) / CHARS_PER_TOKEN)


@dataclass(frozen=True, slots=True)
class Draft:
    """Something to be remembered."""

    chunk: int
    index: int  # Within the chunk.
    kind: Kind
    text: str
    time: datetime | None
    sources: tuple[int, ...]  # Message positions.
    messages: tuple[Message, ...] = ()  # Only `native` drafts carry them.


@dataclass(frozen=True, slots=True)
class Memory:
    """Something remembered. What a backend does not tell is None."""

    id: str  # The backend's.
    text: str
    kind: Kind | None = None
    time: datetime | None = None
    chunk: int | None = None
    index: int = 0
    sources: tuple[int, ...] | None = None

    @property
    def ref(self) -> str:
        """A backend may rewrite a memory under its id, so a reference covers the text too."""
        return hashlib.sha256(f"{self.id}\0{self.text}".encode(errors="surrogatepass")).hexdigest()[:20]

    @classmethod
    def of(cls, draft: Draft, id: str, text: str) -> "Memory":
        return cls(id, text, draft.kind, draft.time, draft.chunk, draft.index, draft.sources)


@dataclass(frozen=True, slots=True)
class Hit:
    """A search result. Its rank is its place in the list."""

    memory: Memory
    score: float | None
    cut: Cut | None = None  # The limit that kept it from the answerer.


@dataclass(frozen=True, slots=True)
class Listing:
    memories: tuple[Memory, ...]
    complete: bool
