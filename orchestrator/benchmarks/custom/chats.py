"""A chat as every form gives it, and its messages as a conversation has them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from models.benchmark import Message
from orchestrator.files.rows import Row

_SEPARATORS = re.compile(r"[,;|\r\n]")  # Of the ids in a cell of evidence.


class Said(NamedTuple):
    role: str
    content: str
    has_text: bool = True  # False if the content only marks what is not text, as "[image]" does.
    time: datetime | None = None
    id: str | None = None
    session: str | None = None
    continues: bool = False  # It comes from the same record as the one before it, as a tool's result can.


@dataclass(frozen=True, slots=True)
class Chat:
    file: Path
    where: str
    key: str | None
    said: Sequence[Said]
    started: datetime | None = None
    groups: frozenset[str] = frozenset()  # Its values of the key in `benchmark.group_by`.
    row: Row = field(default_factory=lambda: Row("", {"questions": []}))  # Its questions and outcomes.
    is_exact: bool = False  # In memsweep's own form, whose stored digests must not change.
    refusal: str | None = None  # A fault in its messages, which counts only if a sweep chooses this chat.

    @property
    def time(self) -> datetime | None:
        return next((each.time for each in self.said if each.time), self.started)


def messages(chat: Chat) -> tuple[Message, ...]:
    sessions, first_times = [], {}
    session, name = 0, None
    for position, each in enumerate(chat.said):
        if each.session not in (None, name):
            session, name = session + (position > 0), each.session
        sessions.append(session)
        if each.time and session not in first_times:
            first_times[session] = each.time
    result: list[Message] = []
    for position, (each, id, session) in enumerate(zip(chat.said, _ids(chat), sessions, strict=True)):
        follows = result and result[-1].session == session and not chat.is_exact
        default = result[-1].time if follows else first_times.get(session, chat.started)
        result.append(Message(position, id, session, each.role, each.content, each.time or default))
    return tuple(result)


def can_be_cited(ids: Sequence[str | None]) -> bool:
    return len(set(ids)) == len(ids) and all(id and not _SEPARATORS.search(id) for id in ids)


def _ids(chat: Chat) -> list[str]:
    """The log's own ids, or else numbers. The later pieces of a record add ~2, ~3 and so on."""
    own = [each.id for each in chat.said if not each.continues]
    keeps_own = any(own) if chat.is_exact else can_be_cited(own)
    ids, number, piece = [], 0, 0
    for each in chat.said:
        number, piece = (number, piece + 1) if each.continues else (number + 1, 1)
        id = (each.id or "") if keeps_own else str(number)
        ids.append(f"{id}~{piece}" if id and each.continues else id)
    return ids
