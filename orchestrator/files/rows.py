"""The rows of a table, as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from operator import eq
from pathlib import Path
from typing import Any

from models.errors import BadInput

_DELIMITERS = ",;\t|"
HEADER_WITHIN = 30  # Rows.
MOST_ROWS = 150_000
_LONGEST_CELL = 1 << 28
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True, slots=True)
class Header:
    """How to know a table's header among the titles and notes that may be above it."""

    needs: tuple[tuple[str, ...], ...]  # One column of each.
    missing: str  # What to say if no line has them.

    def fits(self, cells: Iterable[str | None]) -> bool:
        names = {column(cell or "") for cell in cells}
        return all(names.intersection(choices) for choices in self.needs)


class NoHeader(BadInput):
    def __init__(self, path: Path, header: Header, start: str) -> None:
        super().__init__(f"{path}: {header.missing}")
        self.start = start  # The file's first line that is not blank.


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    cells: Mapping[str, Any]  # By column, less those that are empty.
    is_csv: bool = False
    has_unnamed: bool = False  # A value under an empty header, which is not among the cells.

    def refuse(self, cause: str) -> BadInput:
        return BadInput(f"{self.where}: {cause}")


def of_records(path: Path, records: Iterable[tuple[int, object]], unit: str = "row") -> list[Row]:
    rows = []
    for number, record in records:
        where = f"{path}, {unit} {number}"
        if not isinstance(record, dict):
            raise BadInput(f'{where}: a row is an object, such as {{"column": "value"}}.')
        if (row := of_record(where, record)).cells:
            rows.append(row)
            check_count(where, len(rows))
    return rows


def check_count(where: Path | str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise BadInput(f"{where}: the table is over the limit of {MOST_ROWS:,} rows. Split it up.")


def of_record(where: str, record: Mapping[str, Any]) -> Row:
    return _row(where, _columns(where, list(record)), list(record.values()))


def without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice")
    return record


def of_csv(path: Path, text: str, header: Header) -> list[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    lines = (found[0] for found in _LINE.finditer(text))
    top = list(islice(lines, HEADER_WITHIN))
    start, delimiter, names = _find(path, top, header)
    body = chain(top[start + 1 :], lines)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)

    def numbered() -> Iterator[tuple[int, list[str]]]:
        yield start + 1, names
        number = start + 2
        try:
            for cells in reader:
                yield number, cells
                number = start + 2 + reader.line_num
        except csv.Error as error:
            raise BadInput(f"{path}, line {number}: {error}. Look for a quote that is not closed.") from None

    return of_grid(f"{path}, line", numbered(), delimiter)


def of_grid(place: str, lines: Iterable[tuple[int, list[str]]], delimiter: str | None = None) -> list[Row]:
    """Numbered lines of cells, of which the first is the header. A workbook has no delimiter."""
    first, names = next(body := iter(lines))
    columns, rows = _columns(f"{place} {first}", names), []
    filled = ((number, cells) for number, cells in body if any(map(str.strip, cells)))
    for count, (number, cells) in enumerate(filled, 1):
        where = f"{place} {number}"
        check_count(where, count)
        if any(cell.strip() for cell in cells[len(columns) :]):
            fix = f"Put quotes around a value that holds {delimiter!r}" if delimiter else "Name every column"
            raise BadInput(f"{where}: it has {len(cells)} cells, and the header {len(columns)}. {fix}.")
        if len(cells) != len(columns) or not all(map(eq, map(column, cells), columns)):  # A repeated header.
            rows.append(_row(where, columns, cells, is_csv=delimiter is not None))
    return [row for row in rows if row.cells]


def _find(path: Path, lines: Sequence[str], header: Header) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if header.fits(cells):
                return number, delimiter, cells
    if any(line.lstrip().startswith("{") for line in lines[:HEADER_WITHIN]):
        raise BadInput(f"{path}: this looks like JSON with other text above it. Remove what is not JSON.")
    raise NoHeader(path, header, next(filter(None, map(str.strip, lines)), ""))


def column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


_shared_column = lru_cache(maxsize=1024)(column)  # The records of a file repeat their keys.


def _columns(where: str, names: Sequence[str]) -> list[str]:
    columns = list(map(_shared_column, names))
    if twice := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise BadInput(f"{where}: the column {twice[0]!r} appears twice. Rename or remove one.")
    return columns


def _row(where: str, columns: Sequence[str], values: Sequence[Any], is_csv: bool = False) -> Row:
    cells = {
        name: value
        for name, value in zip(columns, values, strict=False)
        if name and value is not None and not (isinstance(value, str) and not value.strip())
    }
    unnamed = any(not name and value for name, value in zip(columns, values, strict=False))
    return Row(where, cells, is_csv, unnamed)
