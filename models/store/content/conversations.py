"""The benchmark's content, which workers read from here and never from its files."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, literal, select, text

from models.benchmark import Chunk, Conversation, Message, Question, Unit
from models.db.tables import conversations, messages, questions
from models.filters import Filtered, apply_filters
from models.memory import estimate_tokens
from models.store.rows import among, as_json, copy, insert_new, prefer_indexes, values_of
from models.sweep_file import Filters
from models.tasks import Task

Stored = tuple[int, dict[str, int]]  # A conversation's id, and its questions' ids by key.
_PAGE = 1000
_WITHOUT_TASK = [column for column in questions.c if column.name != "task"]
_ADD = text("""
    INSERT INTO conversations (digest, tier, key)
    SELECT digest, tier, key FROM json_populate_recordset(NULL::conversations, CAST(:rows AS json))
    ON CONFLICT DO NOTHING RETURNING digest, id
""")


def digest_of(conversation: Conversation) -> str:
    hashed = hashlib.sha256(json.dumps([conversation.tier, conversation.key]).encode())
    for record in (*conversation.messages, *conversation.questions):
        # Empty fields are left out, so that a field added later keeps stored hashes as they are.
        said = {name: value for name, value in values_of(record).items() if value not in (None, (), {})}
        hashed.update(json.dumps(said, sort_keys=True, default=str).encode())
    return hashed.hexdigest()


def store(db: Connection, conversation: Conversation) -> Stored:
    return store_all(db, [conversation])[0]


def store_all(db: Connection, page: Sequence[Conversation]) -> list[Stored]:
    """Stores those that are not there. None of them can be deleted until this transaction ends."""
    prefer_indexes(db)
    digests = list(map(digest_of, page))
    by_digest = dict(zip(digests, page, strict=True))
    ids: dict[str, int] = {}
    # One that is deleted between the two statements is found by neither, and is stored in the next round.
    while missing := [digest for digest in by_digest if digest not in ids]:
        rows = [
            {"digest": each, "tier": by_digest[each].tier, "key": by_digest[each].key} for each in missing
        ]
        new = {digest: id for digest, id in db.execute(_ADD, {"rows": as_json(conversations, rows)})}
        added = [(id, by_digest[digest]) for digest, id in new.items()]
        copy(db, messages, (values_of(m, conversation_id=id) for id, each in added for m in each.messages))
        asked = (
            values_of(q, conversation_id=id, task=q.task and asdict(q.task))
            for id, each in added
            for q in each.questions
        )
        insert_new(db, questions, asked)
        found = select(*conversations.c["digest", "id"]).where(among(conversations.c.digest, missing))
        ids |= {digest: id for digest, id in db.execute(found.with_for_update(read=True, key_share=True))}
    keys: dict[int, dict[str, int]] = defaultdict(dict)
    mine = among(questions.c.conversation_id, ids.values())
    for conversation_id, key, id in db.execute(
        select(*questions.c["conversation_id", "key", "id"]).where(mine)
    ):
        keys[conversation_id][key] = id
    return [(ids[digest], keys[ids[digest]]) for digest in digests]


def count_rows(conversation: Conversation) -> int:
    return 1 + len(conversation.messages) + len(conversation.questions)


def said(db: Connection, conversation_id: int, *, content: bool = True) -> Iterator[Message]:
    """Every message in order, a page at a time. Without `content`, its text is left empty."""
    query = select(*_message_columns(content)).where(messages.c.conversation_id == conversation_id)
    query = query.order_by(messages.c.position)
    after = -1
    while rows := db.execute(query.where(messages.c.position > after).limit(_PAGE)).all():
        yield from (Message(*row) for row in rows)
        after = rows[-1].position


def said_in(
    db: Connection, ids: Collection[int], *, content: bool = True
) -> Iterator[tuple[int, Iterator[Message]]]:
    """`said` for many conversations, as one stream. One that has no message is left out."""
    query = select(messages.c.conversation_id, *_message_columns(content))
    query = query.where(among(messages.c.conversation_id, ids)).order_by(*messages.primary_key)
    with db.execute(query.execution_options(yield_per=_PAGE)) as stream:
        for id, rows in groupby(stream, itemgetter(0)):
            yield id, (Message(*row[1:]) for row in rows)


def count_chunks(db: Connection, ids: Collection[int], filters: Filters | None, unit: Unit) -> dict[int, int]:
    found = said_in(db, ids, content=filters is not None)
    return dict.fromkeys(ids, 0) | {id: len(apply_filters(each, filters, unit).spans) for id, each in found}


def count_tokens(db: Connection, conversation_id: int) -> int:
    return sum(estimate_tokens(message.content) for message in said(db, conversation_id))


def filtered(db: Connection, conversation_id: int, filters: Filters | None, unit: Unit) -> Filtered:
    return apply_filters(said(db, conversation_id, content=filters is not None), filters, unit)


def messages_at(db: Connection, conversation_id: int, positions: Collection[int]) -> dict[int, Message]:
    return _messages(db, conversation_id, among(messages.c.position, positions)) if positions else {}


def chunks(db: Connection, conversation_id: int, first: int, page: Sequence[Sequence[int]]) -> list[Chunk]:
    """The chunks from position `first` on, whose spans are `page`."""
    found = _messages(db, conversation_id, messages.c.position.between(page[0][0], page[-1][-1]))
    return [Chunk(position, tuple(found[each] for each in span)) for position, span in enumerate(page, first)]


def questions_by_id(db: Connection, ids: Collection[int]) -> dict[int, Question]:
    rows = db.execute(select(*_WITHOUT_TASK).where(among(questions.c.id, ids)).order_by(questions.c.id))
    return {row.id: _question(row) for row in rows}


def questions_in(db: Connection, ids: Collection[int]) -> dict[int, list[Question]]:
    """By conversation id, all of its questions."""
    found: dict[int, list[Question]] = {id: [] for id in ids}
    query = select(questions).where(among(questions.c.conversation_id, ids)).order_by(questions.c.id)
    for row in db.execute(query):
        found[row.conversation_id].append(replace(_question(row), task=row.task and _task(row.task)))
    return found


def task_of(db: Connection, question_id: int) -> Task:
    return _task(db.execute(select(questions.c.task).where(questions.c.id == question_id)).scalar_one())


def _task(stored: dict[str, Any]) -> Task:
    folders: dict[str, Any] = {
        name: {path: tuple(file) for path, file in value.items()}
        for name, value in stored.items()
        if isinstance(value, dict)
    }
    return Task(**stored | folders)


def _message_columns(content: bool) -> list[ColumnElement[Any]]:
    return [messages.c[name] if content or name != "content" else literal("") for name in Message.__slots__]


def _messages(db: Connection, conversation_id: int, which: ColumnElement[bool]) -> dict[int, Message]:
    query = select(*messages.c[Message.__slots__]).where(messages.c.conversation_id == conversation_id, which)
    return {row.position: Message(*row) for row in db.execute(query)}


def _question(row: Row[Any]) -> Question:
    evidence = tuple(map(tuple, row.evidence))
    return Question(
        row.key, row.text, row.category, tuple(row.rubric), row.reference, evidence, row.labels, row.asked_at
    )
