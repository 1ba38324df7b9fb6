"""Reading a table in any form, which its content shows: CSV, TSV, xlsx, Parquet, JSON Lines or JSON."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from models.errors import BadInput
from orchestrator.files import json_records, parquet, rows, workbook
from orchestrator.files import text as text_files

T = TypeVar("T")
_JSON_START = re.compile(r"\s*(\{|(?P<list>\[)\s*[{\]])")
_FENCED = re.compile(r"(\s*)```[^\r\n]*+(.*[\r\n])```\s*", re.DOTALL)  # As copied from a chat.


def read_rows(path: Path, header: rows.Header) -> list[rows.Row]:
    return as_rows(path, parse(path, header))


def as_rows(path: Path, parsed: list[rows.Row] | dict[str, Any]) -> list[rows.Row]:
    """A file with one JSON object is a table of one row."""
    return parsed if isinstance(parsed, list) else rows.of_records(path, [(1, parsed)])


def parse(path: Path, header: rows.Header, data: bytes | None = None) -> list[rows.Row] | dict[str, Any]:
    """The rows of a table, or the one JSON object that the file holds. `data` is its content, if read."""
    data = text_files.read_bytes(path) if data is None else data
    if data.startswith(b"PAR1"):
        return rows.of_records(path, enumerate(parquet.records(path, data=data), 1))
    if data.startswith(b"PK\x03\x04"):
        return workbook.read(path, data, header)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadInput(f"{path}: this workbook is in the old xls format, or locked. Save it as xlsx or CSV.")
    text = unfenced(text_files.decode(path, data))
    del data
    if not text.strip():
        raise BadInput(f"{path}: the file is empty.")
    start = _JSON_START.match(text)
    if start is None:
        return rows.of_csv(path, text, header)
    lines = re.sub("\r\n?", "\n", text)
    records = json_records.stream(path, [lines], object_pairs_hook=rows.without_repeats)
    if start["list"]:  # A list may be all on one line.
        return rows.of_records(path, enumerate((record for _, record in records), 1))
    firsts = list(islice(records, 2))
    if len(firsts) == 1 and isinstance(firsts[0][1], dict):
        return firsts[0][1]
    return rows.of_records(path, chain(firsts, records), "line")


def unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    return fenced[1] + fenced[2] if fenced else text  # The lines keep their numbers.


def records_at(path: Path, read: Callable[[Path], Iterator[T]], indexes: Iterable[int]) -> Iterator[T]:
    """A stream only goes forwards, so an index that is out of order reads the file again."""
    records, position = read(path), 0
    for index in indexes:
        if index < position:
            records, position = read(path), 0
        try:
            yield next(islice(records, index - position, None))
        except StopIteration:
            raise BadInput(f"{path} changed while it was being read. Try again.") from None
        position = index + 1
