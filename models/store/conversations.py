"""The benchmark's content, which workers read from here and never from its files."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, select
from sqlalchemy.dialects.postgresql import insert

from models.benchmark import Chunk, Conversation, Message, Question, Unit, chunk_spans
from models.store.rows import insert_new, values_of
from models.tables import conversations, messages, questions

_PAGE = 1000


def digest_of(conversation: Conversation) -> str:
    hashed = hashlib.sha256(json.dumps([conversation.tier, conversation.key]).encode())
    for record in (*conversation.messages, *conversation.questions):
        # Empty fields are left out, so that a field added later keeps stored hashes as they are.
        said = {name: value for name, value in values_of(record).items() if value not in (None, (), {})}
        hashed.update(json.dumps(said, sort_keys=True, default=str).encode())
    return hashed.hexdigest()


def store(db: Connection, conversation: Conversation) -> tuple[int, dict[str, int]]:
    """Stores a conversation unless it is there. Returns its id, and its questions' ids by key."""
    digest = digest_of(conversation)
    new = insert(conversations).values(digest=digest, tier=conversation.tier, key=conversation.key)
    id = db.scalar(new.on_conflict_do_nothing().returning(conversations.c.id))
    if id is None:
        id = db.execute(select(conversations.c.id).where(conversations.c.digest == digest)).scalar_one()
    else:
        for start in range(0, len(conversation.messages), _PAGE):
            page = conversation.messages[start : start + _PAGE]
            insert_new(db, messages, [values_of(message, conversation_id=id) for message in page])
        insert_new(db, questions, [values_of(asked, conversation_id=id) for asked in conversation.questions])
    keys = db.execute(select(questions.c.key, questions.c.id).where(questions.c.conversation_id == id))
    return id, {row.key: row.id for row in keys}


def spans(db: Connection, conversation_id: int, unit: Unit) -> list[range]:
    sessions = select(messages.c.session).where(messages.c.conversation_id == conversation_id)
    return list(chunk_spans(db.scalars(sessions.order_by(messages.c.position)), unit))


def chunks(db: Connection, conversation_id: int, first: int, page: Sequence[range]) -> list[Chunk]:
    """The chunks from position `first` on, whose spans are `page`."""
    start = page[0].start
    rows = db.execute(
        select(*messages.c[Message.__slots__])
        .where(
            messages.c.conversation_id == conversation_id, messages.c.position.between(start, page[-1][-1])
        )
        .order_by(messages.c.position)
    )
    said = [Message(*row) for row in rows]
    return [
        Chunk(position, tuple(said[span.start - start : span.stop - start]))
        for position, span in enumerate(page, first)
    ]


def questions_by_id(db: Connection, ids: Sequence[int]) -> dict[int, Question]:
    rows = db.execute(select(questions).where(questions.c.id.in_(ids)).order_by(questions.c.id))
    return {row.id: _question(row) for row in rows}


def _question(row: Row[Any]) -> Question:
    evidence = tuple(map(tuple, row.evidence))
    return Question(
        row.key, row.text, row.category, tuple(row.rubric), row.reference, evidence, row.labels, row.asked_at
    )
