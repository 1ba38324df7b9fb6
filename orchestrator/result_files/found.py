"""A parsed file, as each form's `recognises` and `read` receive it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.files.reader import as_rows
from orchestrator.files.rows import Row
from orchestrator.files.validation import reading, validated

T = TypeVar("T")
_ADVICE = "Fix that entry of the file."


@dataclass(frozen=True)
class Found:
    path: Path
    parsed: list[Row] | dict[str, Any]

    @property
    def document(self) -> dict[str, Any]:
        """Empty unless the file is one JSON object."""
        return self.parsed if isinstance(self.parsed, dict) else {}

    @cached_property
    def rows(self) -> list[Row]:
        return as_rows(self.path, self.parsed)

    @cached_property
    def columns(self) -> set[str]:
        return {column for row in self.rows for column in row.cells}

    def document_as(self, shape: type[T]) -> T:
        with reading(self.path, _ADVICE):
            return validated(shape, self.document)

    def rows_as(self, shape: type[T]) -> Iterator[T]:
        """A row's keys are in lower case."""
        for row in self.rows:
            with reading(row.where, _ADVICE):
                yield validated(shape, row.cells)


def record_keys(value: object) -> set[str]:
    """The keys of the records in a list, or in an object of lists."""
    lists = value.values() if isinstance(value, dict) else [value]
    records = (record for each in lists if isinstance(each, list) for record in each)
    return {key for record in records if isinstance(record, dict) for key in record}
