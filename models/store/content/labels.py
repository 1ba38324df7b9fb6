"""Items for a model to label. Each row holds its own prompt fields, so workers need nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from models.db.tables import labels, parts, shards
from models.results import Label
from models.store.rows import insert_new, usage_of, values_of


@dataclass(frozen=True, slots=True)
class Item:
    key: str  # Unique within its conversation.
    fields: Mapping[str, str]
    choices: tuple[str, ...]  # With none, the model writes a question, which is stored as the reason.


def add(db: Connection, run_id: int, items: Mapping[int, Sequence[Item]]) -> None:
    """`items` are by conversation id."""
    for id, output_id in db.execute(
        select(*parts.c["conversation_id", "label_id"]).filter_by(run_id=run_id)
    ).all():
        rows = [values_of(item, output_id=output_id, fields=dict(item.fields)) for item in items[id]]
        insert_new(db, labels, rows)


def open_items(db: Connection, output_id: int) -> list[Item]:
    query = select(labels).where(labels.c.output_id == output_id, labels.c.label.is_(None))
    return [Item(row.key, row.fields, tuple(row.choices)) for row in db.execute(query.order_by(labels.c.key))]


def save(db: Connection, output_id: int, key: str, label: Label) -> None:
    db.execute(update(labels).filter_by(output_id=output_id, key=key).values(values_of(label)))


def of_run(db: Connection, run_id: int) -> dict[int, dict[str, Label]]:
    """By conversation id, then by key. An item that was never reached has its shard's cause, if any."""
    columns = [column for column in labels.c if column.name != "fields"]
    query = (
        select(parts.c.conversation_id, shards.c.cause, *columns)
        .where(
            parts.c.run_id == run_id, labels.c.output_id == parts.c.label_id, shards.c.id == parts.c.label_id
        )
        .order_by(parts.c.conversation_id, labels.c.key)
    )
    found: dict[int, dict[str, Label]] = {}
    for row in db.execute(query):
        error = None if row.label else row.error or row.cause or "it has not been asked yet"
        found.setdefault(row.conversation_id, {})[row.key] = Label(
            row.label, row.reason, error, usage_of(row)
        )
    return found
