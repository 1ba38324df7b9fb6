"""Choosing the parts of a history that the model is shown, one excerpt for each question to write."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from models.benchmark import Message
from models.filters import apply_filters
from models.memory import weighted_length
from models.store.content.labels import Item
from models.sweep_file import Filters
from worker.memory.backends.builtin.bm25 import Index
from worker.memory.strategies import show_date

PROMPT = "questions.v1"
FACT, UPDATE, TIME, SESSIONS, ABSTENTION = "single-fact", "update", "time", "multi-session", "abstention"
REQUESTS = {
    FACT: "Ask for one fact from message {0}.",
    UPDATE: "Find something that one message states and a later message changes. Ask for its present value, "
    "without saying that it changed. The evidence is both messages.",
    TIME: "Ask on what date something in message {0} happened or was said, or how much time lay between it "
    "and something in another message. Work the answer out from the dates. Never ask how long ago it was.",
    SESSIONS: "Ask something that needs facts from two different sessions together, such as a total, a list "
    "or a comparison. The evidence is a message from each session.",
    ABSTENTION: "Ask for a detail about the subject of message {0} that the user could have told, but that "
    "no message gives. Leave the answer and the evidence empty.",
}
# Unanswerable questions nearly always pass their check, so fewer are written. The length is odd, or
# `places` would give each kind its own part of the history.
_TURNS = (FACT, UPDATE, TIME, SESSIONS, ABSTENTION, FACT, UPDATE, TIME, SESSIONS)
# Much of a long history says nothing about its user, so a neighbouring message with these words is preferred.
_NEIGHBOURS, _STATEMENTS_PER_NEIGHBOUR = 20, 300
_PERSONAL = re.compile(r"\b(my|our|we|i am|i'm|i have|i've)\b", re.IGNORECASE)
_CHANGED = re.compile(
    r"\b(now|instead|no longer|anymore|actually|changed?|switched|moved|updated?)\b", re.IGNORECASE
)
_RELATED, _SEARCHED = 3, 200
_STATEMENT_CHARS, _REPLY_CHARS = 1500, 500


@dataclass(frozen=True, slots=True)
class Excerpt:
    key: str  # The question's id.
    kind: str
    messages: tuple[Message, ...]  # In the history's order, and cut to length.
    subject: int  # The number, from 1, of the message to ask about.

    def item(self) -> Item:
        lines = []
        for number, each in enumerate(self.messages, 1):
            when = {"date": show_date(each.time)} if each.time else {}
            shown = {"number": number, "session": each.session + 1, **when, each.role: each.content}
            lines.append(json.dumps(shown, ensure_ascii=False))
        fields = {"messages": "\n".join(lines), "request": REQUESTS[self.kind].format(self.subject)}
        return Item(self.key, fields, ())


def as_seen(messages: Sequence[Message], filters: Filters) -> tuple[Message, ...]:
    """Those that the filters keep, numbered anew. An id that several share is dropped."""
    uses = Counter(each.source_id for each in messages)
    kept = (messages[at] for span in apply_filters(messages, filters, "session").spans for at in span)
    return tuple(
        replace(each, position=at, source_id=each.source_id if uses[each.source_id] == 1 else "")
        for at, each in enumerate(kept)
    )


def statements(messages: Sequence[Message]) -> list[Message]:
    """The messages to ask about: the user's, if that role is used."""
    said = [each for each in messages if each.content.strip()]
    users = [each for each in said if each.role == "user"]
    return users or [each for each in said if each.role not in ("system", "developer", "tool")]


class History:
    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages, self.statements, self._index = messages, statements(messages), Index()
        self._index.add(_cut(each.content, _STATEMENT_CHARS) for each in self.statements)
        self._index.build()

    def search(self, text: str) -> list[Message]:
        """The statements that share words with it, best first."""
        hits = self._index.search(_cut(text, _STATEMENT_CHARS), _SEARCHED)
        return [self.statements[at] for at, _ in hits]


def places(total: int, count: int) -> dict[int, int]:
    """Up to `count` places below `total`, each with its turn. Every next one halves the largest gap.

    So they are spread evenly whatever the count, and a higher count keeps the places of a lower one.
    """
    found: dict[int, int] = {}
    step = 0
    while len(found) < min(count, total):
        reversed_bits = int(f"{step:032b}"[::-1], 2)
        found.setdefault(reversed_bits * total >> 32, len(found))
        step += 1
    return found


def choose(messages: Sequence[Message], turns: dict[int, int], total: int) -> Iterator[Excerpt]:
    """`turns` are by place among this conversation's statements. All the logs have `total` statements."""
    history = History(messages)
    said = history.statements
    reach = min(_NEIGHBOURS, total // _STATEMENTS_PER_NEIGHBOUR)
    for place, turn in sorted(turns.items()):
        kind = _TURNS[turn % len(_TURNS)]
        cue = _CHANGED if kind == UPDATE else _PERSONAL
        neighbours = said[place : place + reach]
        subject = next((each for each in neighbours if cue.search(each.content)), said[place])
        # Every kind is shown the related messages, or its answer could be one that was changed later.
        related = [each for each in history.search(subject.content) if each is not subject]
        elsewhere = [each for each in related if each.session != subject.session]
        is_possible = {UPDATE: related, TIME: subject.time, SESSIONS: elsewhere}.get(kind, True)
        kind = kind if is_possible else FACT
        others = [*elsewhere[:1], *related] if kind == SESSIONS else related
        shown = _with_replies([subject, *list(dict.fromkeys(others))[:_RELATED]], messages)
        number = [each.position for each in shown].index(subject.position) + 1
        yield Excerpt(f"q{turn + 1}", kind, shown, number)


def _with_replies(chosen: Sequence[Message], messages: Sequence[Message]) -> tuple[Message, ...]:
    lengths = {}
    for each in chosen:
        for reply in messages[each.position + 1 : each.position + 2]:
            if reply.session == each.session and reply.role != each.role:
                lengths[reply.position] = _REPLY_CHARS
    lengths |= {each.position: _STATEMENT_CHARS for each in chosen}
    return tuple(
        replace(messages[at], content=_cut(messages[at].content, lengths[at])) for at in sorted(lengths)
    )


def _cut(text: str, limit: int) -> str:
    start = next(pieces(text, limit), "")
    return text if start == text else f"{start} [...]"


def pieces(text: str, limit: int = _STATEMENT_CHARS) -> Iterator[str]:
    """Each has at most as many tokens as `limit` English characters have, and ends at a space if it can."""
    at = 0
    while piece := text[at : at + limit]:
        piece = piece[: limit * len(piece) // weighted_length(piece)]
        if at + len(piece) < len(text) and (space := piece.rfind(" ", len(piece) // 2)) > 0:
            piece = piece[: space + 1]
        yield piece
        at += len(piece)
