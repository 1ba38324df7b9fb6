"""What a benchmark's loader provides."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from models.benchmark import Conversation
from models.sweep_file import BenchmarkSection


class Source(Protocol):
    """The data of one tier."""

    @property
    def conversations(self) -> Sequence[str]:
        """The key of every conversation, in order."""

    def read(self, keys: Sequence[str]) -> Iterator[Conversation]:
        """These conversations in this order, holding one at a time. May be called again."""


@dataclass(frozen=True, slots=True)
class Benchmark:
    tiers: tuple[str, ...]  # The smallest first.
    open: Callable[[BenchmarkSection, str], Source]  # Takes a tier.
