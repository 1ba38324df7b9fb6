"""The store of the `builtin` backend."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, select, tuple_

from models.memory import Draft, Memory
from models.store.rows import insert_new
from models.tables import builtin_memories as table

Key = tuple[int, int]
_KEY = tuple_(table.c.chunk, table.c["index"])
_PAGE = 500


def memory_id(key: Key) -> str:
    return f"{key[0]}.{key[1]}"


def add(db: Connection, scope: str, drafts: Sequence[Draft]) -> None:
    names = [column.name for column in table.c if column.name not in ("scope", "vector")]
    insert_new(db, table, [{"scope": scope} | {name: getattr(d, name) for name in names} for d in drafts])


def remove(db: Connection, scope: str) -> None:
    db.execute(delete(table).where(table.c.scope == scope))


def page(db: Connection, scope: str, after: Key = (-1, -1)) -> list[Memory]:
    """The next memories in the order of writing."""
    query = select(table).where(table.c.scope == scope, after < _KEY)
    return [_memory(row) for row in db.execute(query.order_by(table.c.chunk, table.c["index"]).limit(_PAGE))]


def _memory(row: Sequence[Any]) -> Memory:
    _, chunk, index, body, kind, time, sources, _ = row
    return Memory(memory_id((chunk, index)), body, kind, time, chunk, index, tuple(sources))
