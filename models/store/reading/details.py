"""The texts behind one question's result, which are too large to read back with every run."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select

from models.benchmark import Message
from models.db.tables import conversations, parts
from models.memory import Memory
from models.results import Outcome, Run
from models.store.content import scopes
from models.store.content.conversations import messages_at
from models.store.rows import among


def memories(db: Connection, run: Run, refs: Mapping[str, Collection[str]]) -> dict[str, dict[str, Memory]]:
    """By conversation and reference, those of the wanted memories that are on record."""
    ingests = select(conversations.c.key, parts.c.ingest_id).join(conversations)
    found = {}
    for key, ingest_id in db.execute(
        ingests.where(parts.c.run_id == run.id, among(conversations.c.key, refs))
    ).all():
        if refs.get(key) and (scope := scopes.row_in_use(db, ingest_id)):
            found[key] = scopes.by_ref(db, scope.name, refs[key])
    return found


def evidence(db: Connection, run: Run, outcome: Outcome) -> dict[int, Message]:
    """By position, the messages that the benchmark gives as the question's evidence."""
    query = select(parts.c.conversation_id).join(conversations)
    id = db.scalar(query.where(parts.c.run_id == run.id, conversations.c.key == outcome.conversation))
    positions = [position for piece in outcome.question.evidence for position in piece]
    return {} if id is None else messages_at(db, id, positions)
