"""The files at `benchmark.path`, which may be a folder or a zip, and the records in each."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.files import archives, cells, json_records, parquet, reader, rows, text
from orchestrator.files.validation import reading

_JSON_START = re.compile(r'\{|\[\s*([{\[\]"]|$)')
_END_OF_LIST = object()
_BROKEN = object()
_UNNAMED = "a column with no header"


class Record(NamedTuple):
    where: str
    value: Any
    list_number: int = 0  # JSON Lines may have a list on each line.
    outer: Any = None  # The object that wraps it, if one does.


@dataclass(frozen=True, slots=True)
class LogFile:
    path: Path
    size: int
    blocks: Callable[[int], Iterator[bytes]]  # Takes a limit.
    headers: Sequence[rows.Header]  # If the file is a table, it has one of these.
    is_packed: bool = False
    limit: int = text.MAX_STREAMED
    wrapper: str | None = None  # The key under which each of the file's objects has a list of records.
    on_broken: Callable[[], None] | None = None  # If given, a line that is not JSON is skipped.

    def records(self) -> Iterator[Record]:
        for count, record in enumerate(self._json() if self._is_json() else self._table()):
            inner = record.value.get(self.wrapper) if isinstance(record.value, dict) else None
            if isinstance(inner, list):
                for number, value in enumerate(inner, 1):
                    yield Record(f"{record.where}, item {number}", value, count, record.value)
            else:
                yield record

    def _is_json(self) -> bool:
        if next(self.blocks(self.limit)).startswith((b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return False
        return bool(self.on_broken or _JSON_START.match(_start(self._text())))

    def _text(self) -> Iterator[str]:
        if _start(text.decoded(self.path, self.blocks(self.limit))).startswith("``"):
            return iter([reader.unfenced(text.decode(self.path, b"".join(self.blocks(text.MAX_HELD))))])
        return text.decoded(self.path, self.blocks(self.limit))

    def _json(self) -> Iterator[Record]:
        pieces, lists, broken = self._text(), 0, _BROKEN if self.on_broken else None
        # A decimal stays the text that it was: the answer 1.10 is not 1.1.
        for line, value in json_records.stream(
            self.path, pieces, _END_OF_LIST, broken, object_pairs_hook=rows.without_repeats, parse_float=str
        ):
            if value is _END_OF_LIST:
                lists += 1
            elif value is _BROKEN and self.on_broken:
                self.on_broken()
            else:
                yield Record(f"{self.path}, line {line}", value, lists)

    def _table(self) -> Iterator[Record]:
        if not self.is_packed and _starts_as_parquet(self.path):
            for number, value in enumerate(parquet.records(self.path), 1):
                text.check_depth(where := f"{self.path}, row {number}", value)
                yield Record(where, value)
            return
        table = self._rows(b"".join(self.blocks(text.MAX_HELD)), *self.headers)
        empty = dict.fromkeys(column for row in table for column in row.cells)
        for row in table:
            values = (
                {column: cells.verbatim(row, column) for column in row.cells} if row.is_csv else row.cells
            )
            yield Record(row.where, {**empty, **values, **({_UNNAMED: True} if row.has_unnamed else {})})

    def _rows(self, data: bytes, header: rows.Header, *others: rows.Header) -> list[rows.Row]:
        try:
            return reader.as_rows(self.path, reader.parse(self.path, header, data))
        except rows.NoHeader:
            if not others:
                raise
        return self._rows(data, *others)


def found_at(path: Path, headers: Sequence[rows.Header], stack: ExitStack) -> Iterator[LogFile]:
    """In order of name, less hidden files. A zip stays open until `stack` closes."""
    for each in _walk(path) if path.is_dir() else [path]:
        size = each.stat().st_size if each.is_file() else 0
        file = LogFile(each, size, partial(text.blocks, each), headers)
        is_zip = (each == path or each.suffix.lower() == ".zip") and archives.is_zip(each)
        members = stack.enter_context(archives.members(each)) if is_zip else None
        if members is None or "xl/workbook.xml" in members:
            yield file
            continue
        for name, member in sorted(members.items()):
            if not any(map(_is_hidden, Path(name).parts)):
                yield replace(
                    file, path=member.path, size=member.info.file_size, blocks=member.blocks, is_packed=True
                )


def _start(pieces: Iterator[str]) -> str:
    """At least two characters, after any space."""
    start = ""
    while len(start) < 2 and (piece := next(pieces, None)) is not None:
        start = (start + piece).lstrip()
    return start


def _walk(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    with reading(folder, "Fix that, or move it out of the folder."):
        for parent, folders, names in os.walk(folder, onerror=fail):
            folders[:] = [name for name in folders if not _is_hidden(name)]
            found += [Path(parent, name) for name in names if not _is_hidden(name)]
            found += [link for name in folders if (link := Path(parent, name)).is_symlink()]  # Not followed.
    return sorted(found)


def _is_hidden(name: str) -> bool:
    return name != ".." and name.startswith((".", "__MACOSX", "~$"))


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
