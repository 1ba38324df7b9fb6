"""A user's records and spreadsheet rows, checked against their schema, and as questions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pydantic import BaseModel, ValidationError

from models.benchmark import Message, Question
from models.errors import BadInput
from orchestrator.benchmarks.custom import schema
from orchestrator.files import cells, rows
from orchestrator.files.rows import Row

_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)|#{4,}")
_LINES = re.compile(r"\r\n|\r|\n")


class Records:
    """Reads the records of some files, and notes the keys that it does not read."""

    def __init__(self) -> None:
        self.unread: dict[str, None] = {}

    def row(self, where: str, record: object, shape: type[BaseModel]) -> Row:
        if not isinstance(record, dict):
            keys = ", ".join(list(shape.model_fields)[:3])
            raise BadInput(f"{where}: expected an object, with keys such as {keys}.")
        return self.validated(rows.of_record(where, record), shape)

    def validated(self, row: Row, shape: type[BaseModel]) -> Row:
        """The row with the schema's fields alone, under the schema's names."""
        try:
            record = shape.model_validate(row.cells)
        except ValidationError as error:
            raise row.refuse(schema.explain(shape, error.errors()[0])) from None
        self.unread.update(dict.fromkeys(record.model_extra or ()))
        if row.has_unnamed:
            self.unread["a column with no header"] = None
        return replace(row, cells=vars(record))

    def question_rows(self, conversation: Row) -> list[Row]:
        if not isinstance(records := conversation.cells["questions"], list):
            raise conversation.refuse("questions must be a list.")
        return [
            self.row(f"{conversation.where}, question {number}", record, schema.Question)
            for number, record in enumerate(records, 1)
        ]


def questions(records: Iterable[Row], messages: Sequence[Message], key: str) -> tuple[Question, ...]:
    positions: dict[str, list[int]] = defaultdict(list)
    for message in messages:
        positions[message.source_id].append(message.position)
    result: dict[str, Question] = {}
    for number, row in enumerate(records, 1):
        question = _question(row, f"{key}_q{number}", positions)
        if result.setdefault(question.key, question) is not question:
            raise row.refuse(f"conversation {key!r} already has a question {question.key!r}. Rename one.")
    return tuple(result.values())


def identifier(row: Row, column: str) -> str | None:
    if isinstance(row.cells.get(column), dict | list):
        raise row.refuse(f"{column} must be a text or a number.")
    name = cells.name(row, column)
    # A column of integers with a gap in it comes out of a data frame as floats.
    return name and re.sub(r"^([0-9]+)\.0$", r"\1", name)


def matching(name: str, known: Iterable[str]) -> str | None:
    """The one id that a cell can mean, once a spreadsheet has changed its case or dropped its zeros."""
    found = [each for each in known if each.casefold().lstrip("0") == name.casefold().lstrip("0")]
    if len(found) == 1:
        return found[0]
    return name if name in found else None


def _question(row: Row, default_key: str, positions: Mapping[str, list[int]]) -> Question:
    for column, value in row.cells.items():
        if isinstance(value, str) and _SPREADSHEET_ERROR.fullmatch(value.strip()):
            raise row.refuse(f"{column} is {value.strip()}, a spreadsheet's error. Fix that cell.")
    if (text := _text(row, "question")) is None:
        raise row.refuse("the question is missing. Write one, or remove the rest.")
    answer, rubric = _text(row, "answer"), _several(row, "rubric", _LINES)
    if not (rubric or answer):
        raise row.refuse("the question has no answer and no rubric. Write one of them.")
    evidence = []
    for cited in _several(row, "evidence", re.compile(r"[,;|\r\n]")):
        name = identifier(Row(row.where, {"evidence": cited}), "evidence") or ""
        found = name if name in positions else matching(name, positions)
        if not (name and found):
            raise row.refuse(
                f"the evidence {cited!r} is the id of no message in its conversation. Fix or remove it."
            )
        evidence.append(tuple(positions[found]))
    return Question(
        key=identifier(row, "id") or default_key,
        text=text,
        category=(identifier(row, "category") or "general").casefold(),
        rubric=tuple(rubric or [answer or ""]),
        reference=answer,
        evidence=tuple(dict.fromkeys(evidence)),
        labels=_labels(row),
    )


def _text(row: Row, column: str) -> str | None:
    text = cells.verbatim(row, column)
    return text and _LINES.sub("\n", unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip())


def _several(row: Row, column: str, separator: re.Pattern[str]) -> list[str]:
    parts = row.cells[column]
    if not isinstance(parts, list):
        parts = separator.split(cells.verbatim(row, column) or "")
    items = (Row(row.where, {column: part}) for part in parts)
    return [text for item in items if (text := _text(item, column))]


def _labels(row: Row) -> dict[str, str]:
    value = row.cells["labels"]
    if not isinstance(value, dict):
        pairs = [re.split("[=:]", each, maxsplit=1) for each in _several(row, "labels", re.compile("[,;\n]"))]
        value = {pair[0]: pair[1] if len(pair) > 1 else "true" for pair in pairs}
        if len(value) < len(pairs):
            raise row.refuse("labels has one name twice. Give each name one value.")
    labels = rows.of_record(row.where, value)
    return {name: text for name in sorted(labels.cells) if (text := cells.name(labels, name))}
