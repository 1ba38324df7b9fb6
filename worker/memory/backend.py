"""What a memory system must offer. Its methods raise the faults of `worker.faults`, and never retry."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings

if TYPE_CHECKING:
    from worker.services import Services


@dataclass(frozen=True, slots=True)
class Traits:
    outside: bool  # It has a url, and its calls go through the limiter.
    native: bool  # It takes messages, and decides for itself what to keep.
    safe_retries: bool  # Sending a write again doubles nothing.
    chunks_per_write: int = 1


class Backend(Protocol):
    traits: ClassVar[Traits]

    def __init__(self, settings: BackendSettings, services: "Services") -> None: ...

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        """Returns the memories that the write made, as far as the backend tells."""

    async def listing(self, scope: str) -> Listing | None:
        """None where the backend cannot list."""

    def searchable(self, scope: str) -> AbstractAsyncContextManager[object]:
        """Searches are made within this, so that getting ready is no part of their latency."""

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        """Best first."""
