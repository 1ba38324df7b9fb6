"""The store of the `builtin` backend."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ARRAY, Connection, Integer, Row, func, literal, select, tuple_

from models.memory import Draft, Memory
from models.store.rows import insert_new
from models.tables import builtin_memories as table

Key = tuple[int, int]
_KEY = tuple_(table.c.chunk, table.c["index"])
_PAGE = 500


def memory_id(key: Key) -> str:
    return f"{key[0]}.{key[1]}"


def add(db: Connection, scope: str, drafts: Sequence[Draft]) -> None:
    names = [column.name for column in table.c if column.name != "scope"]
    insert_new(db, table, [{"scope": scope} | {name: getattr(d, name) for name in names} for d in drafts])


def page(db: Connection, scope: str, after: Key = (-1, -1)) -> list[Memory]:
    """The next memories in the order of writing."""
    query = select(table).where(table.c.scope == scope, after < _KEY)
    return [_memory(row) for row in db.execute(query.order_by(table.c.chunk, table.c["index"]).limit(_PAGE))]


def fetch(db: Connection, scope: str, keys: Sequence[Key]) -> dict[Key, Memory]:
    wanted = select(*(func.unnest(literal([key[part] for key in keys], ARRAY(Integer))) for part in (0, 1)))
    rows = db.execute(select(table).where(table.c.scope == scope, _KEY.in_(wanted)))
    return {(row.chunk, row._mapping["index"]): _memory(row) for row in rows}


def _memory(row: Row[Any]) -> Memory:
    key = (row.chunk, row._mapping["index"])
    return Memory(memory_id(key), row.text, row.kind, row.time, *key, tuple(row.sources))
