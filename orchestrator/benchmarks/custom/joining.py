"""`benchmark.group_by`: several chats as the sessions of one conversation."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from models.benchmark import Message
from orchestrator.benchmarks.custom.chats import can_be_cited

_SHORT = re.compile(r"\w[\w.~-]{0,15}")


def joined(chats: Iterable[tuple[str, Sequence[Message]]], *, keeps_ids: bool) -> tuple[Message, ...]:
    """Takes each chat's key and messages. Without `keeps_ids`, a message's id becomes CHAT#ID."""
    result: list[Message] = []
    for key, messages in chats:
        first, session = len(result), result[-1].session + 1 if result else 0
        ids = [each.source_id for each in messages] if keeps_ids else _prefixed(key, messages)
        result += (
            replace(each, position=first + each.position, session=session + each.session, source_id=id)
            for each, id in zip(messages, ids, strict=True)
        )
    return tuple(result)


def _prefixed(key: str, messages: Sequence[Message]) -> list[str]:
    """No id depends on the other chats, so evidence stays right when chats are added or removed."""
    chat = key if _SHORT.fullmatch(key) else hashlib.sha256(ascii(key).encode()).hexdigest()[:12]
    ids = [each.source_id for each in messages]
    if not (can_be_cited(ids) and all(map(_SHORT.fullmatch, ids))):
        ids = [str(each.position + 1) for each in messages]
    return [f"{chat}#{id}" for id in ids]
