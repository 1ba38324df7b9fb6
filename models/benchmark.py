"""A benchmark's content, in the one shape that every loader produces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from models.tasks import Task

Unit = Literal["pair", "session"]
MODEL_WRITTEN = "model-written"  # How the label `source` starts, on a question that a model wrote.


@dataclass(frozen=True, slots=True)
class Message:
    position: int  # From 0 through the conversation. The only id that a backend or a model sees.
    source_id: str  # The benchmark's own id: not always unique, and it may give the gold away.
    session: int  # From 0, in the order of ingest.
    role: str
    content: str
    time: datetime | None = None  # Without a zone. The session's date where a message has none of its own.


@dataclass(frozen=True, slots=True)
class Question:
    key: str  # The published id.
    text: str
    category: str
    rubric: tuple[str, ...]
    reference: str | None = None
    # An entry for each piece of evidence: the positions of the messages that carry its id. Any one will do.
    evidence: tuple[tuple[int, ...], ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    asked_at: datetime | None = None
    task: Task | None = None  # It is large, so a stored question has it only where it is needed.

    @property
    def evidence_positions(self) -> list[int]:
        return [position for piece in self.evidence for position in piece]


@dataclass(frozen=True, slots=True)
class Conversation:
    tier: str
    key: str  # What `conversations = ...` and the reports call it.
    messages: tuple[Message, ...]
    questions: tuple[Question, ...]


@dataclass(frozen=True, slots=True)
class Selection:
    """A whole conversation, and those of its questions that a sweep asks."""

    conversation: Conversation
    questions: tuple[Question, ...]


@dataclass(frozen=True, slots=True)
class Chunk:
    position: int
    messages: tuple[Message, ...]

    @property
    def time(self) -> datetime | None:
        return self.messages[0].time

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(message.position for message in self.messages)

    @property
    def text(self) -> str:
        return "\n".join(f"{message.role}: {message.content}" for message in self.messages)


def chunk_spans(sessions: Iterable[int], unit: Unit) -> Iterator[range]:
    """The message positions of each chunk, given each message's session. No chunk crosses a session."""
    start, current, position = 0, None, -1
    for position, session in enumerate(sessions):
        if position > start and (session != current or (unit == "pair" and position - start == 2)):
            yield range(start, position)
            start = position
        current = session
    if position >= start:
        yield range(start, position + 1)
