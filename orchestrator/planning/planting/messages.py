"""Putting made-up exchanges into a conversation, each as a chunk of its own."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from models.benchmark import Conversation, Message, chunk_spans

_SYLLABLES = [consonant + vowel for consonant in "bdgkmprtvz" for vowel in "aiou"]


@dataclass(frozen=True, slots=True)
class Exchange:
    before: int  # The position of the conversation's own message that follows it.
    source_id: str
    said: str
    role: str = "user"
    reply: str = "I will remember it."


@dataclass(frozen=True, slots=True)
class Planted:
    messages: tuple[Message, ...]
    places: Sequence[int]  # The position of each exchange.
    moved: Sequence[int]  # The new position of each of the conversation's own messages.


def starts(conversation: Conversation) -> list[int]:
    """Where an exchange may go."""
    return [span.start for span in chunk_spans((each.session for each in conversation.messages), "pair")]


def plant(conversation: Conversation, exchanges: Sequence[Exchange]) -> Planted:
    """Each takes the session and the time of the message that follows it."""
    waiting, messages, places, moved = defaultdict(list), list[Message](), [0] * len(exchanges), []
    for number, exchange in enumerate(exchanges):
        waiting[exchange.before].append((number, exchange))
    for own in conversation.messages:
        for number, each in waiting.get(own.position, ()):
            places[number] = len(messages)
            for role, text in ((each.role, each.said), ("assistant", each.reply)):
                messages.append(Message(len(messages), each.source_id, own.session, role, text, own.time))
        moved.append(len(messages))
        messages.append(replace(own, position=len(messages)))
    return Planted(tuple(messages), places, moved)


def below(draw: random.Random, count: int) -> int:
    # Of a generator's methods, only `random` is the same in every version of Python.
    return int(draw.random() * count)


def word(draw: random.Random) -> str:
    return "".join(_SYLLABLES[below(draw, len(_SYLLABLES))] for _ in range(4))
