"""What a memory system must offer. Its methods raise the faults of `worker.faults`, and never retry."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pydantic import JsonValue

from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings, Meter
from models.sweep_file import Section
from worker.faults import Failure

if TYPE_CHECKING:
    from worker.execution.services import Services

BY_SCOPE = "if its scope delete spares other scopes, set delete_scope = true"
SILENT_CAPS = (20, 100, 1000)  # A listing that has no pages, and just this length, may have been cut.


@dataclass(frozen=True, slots=True)
class Traits:
    """What a backend can do. The defaults promise nothing."""

    outside: bool = True  # Not memsweep's own store: calls go through the limiter, and its costs are unknown.
    url: bool = False  # It is a server, and an arm must give its address.
    native: bool = False  # It takes messages, and decides for itself what to keep.
    dates: bool = False  # It keeps a memory's date. Otherwise the date goes into the text.
    source_ids: bool = False  # Its results say which messages they came from.
    safe_retries: bool = False  # Sending a write again doubles nothing.
    scope_delete: bool = False  # Clean-up deletes the scope in one call, not each memory by its id.
    max_chars: int | None = None  # A longer text is split.
    max_top_k: int | None = None
    chunks_per_write: int = 1
    undeletable: str | None = None  # What it makes from the data, and no clean-up can remove: a noun phrase.
    unsorted: bool = False  # Its hits come in any order, and their scores rank them.
    only_native: bool = False  # It cannot store a text unchanged, as the other strategies need.
    no_delete: bool = False  # Nothing can be deleted from it.
    may_lag: bool = False  # Its `settle` is no promise that a search finds the last write.
    in_steps: bool = False  # A write takes several requests, so one that is listed may yet be unfinished.


@dataclass(frozen=True, slots=True)
class Exchanged:
    """A request and its reply, shortened and without keys."""

    step: str
    request: str
    reply: str


class Backend(ABC):
    """One instance serves one shard, or one command."""

    traits = Traits()
    Options: ClassVar[type[Section]] = Section  # The schema of an arm's `options`.
    search_options: ClassVar[tuple[str, ...]] = ()  # Those that no write depends on, so arms share an ingest.

    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        self.settings, self.services = settings, services
        self.notes: set[str] = set()  # What a reader of the results should know. The report shows them.
        self.warnings: set[str] = set()  # What may make the scores wrong. These open the report and the gate.
        self.revised: set[str] = set()  # The ids of memories that a write updated or deleted on purpose.
        self.unconfirmed = False  # A write's reply did not say what it made, so its memories may come late.
        self.meter: tuple[str, str] | None = None  # The address and the key to call `own_models` at, if set.
        self.touched: set[str] = set()  # Scopes that hold something even if their `add` was refused.
        self.exchanged: dict[str, Exchanged] = {}  # The latest of each route, for `backend check` to show.

    @classmethod
    def freeze(cls, settings: BackendSettings) -> BackendSettings:
        """Runs at submitting, to record what the sweep file does not say. May raise BadInput."""
        return settings

    @classmethod
    def traits_for(cls, settings: BackendSettings) -> Traits:
        """For `plan`, which makes no instance. A backend whose options change its traits overrides this."""
        return cls.traits

    @classmethod
    def kept_defaults(cls, stored: BackendSettings) -> dict[str, JsonValue]:
        """Options that a stored arm keeps unless its file sets them, since their default has changed."""
        return {}

    @classmethod
    def model_names(cls, settings: BackendSettings) -> tuple[str, ...]:
        """The models that the backend calls by itself, as far as its frozen settings tell."""
        meter = cls.own_models(settings)
        return (meter.chat.name, meter.embeddings.name) if meter else ()

    @classmethod
    def own_models(cls, settings: BackendSettings) -> Meter | None:
        """For a backend that calls its models from inside the worker. It is metered with no set-up."""
        return None

    @abstractmethod
    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        """Returns the memories that the write made, as far as the backend tells."""

    async def settle(self, scope: str) -> None:  # noqa: B027
        """Returns when all that was added can be found."""

    async def listing(self, scope: str) -> Listing | None:
        """None where the backend cannot list. A scope that does not exist is empty."""
        return None

    def searchable(self, scope: str) -> AbstractAsyncContextManager[object]:
        """Searches are made within this, so that getting ready is no part of their latency."""
        return nullcontext()

    @abstractmethod
    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        """Best first."""

    async def delete(self, scope: str, id: str) -> None:
        """A memory that is gone already is no error."""
        raise Failure(f"backend {self.settings.name}: it cannot delete a memory; set keep_memories = true")

    async def delete_scope(self, scope: str) -> None:
        raise Failure(f"backend {self.settings.name}: it cannot delete a scope; leave out delete_scope")

    async def search_all(self, query: str, top_k: int) -> list[Hit] | None:
        """A search across scopes, for `backend scale`. None where there is no such search."""
        return None

    async def storage_bytes(self) -> int | None:
        """Of the whole store, where that is known."""
        return None
