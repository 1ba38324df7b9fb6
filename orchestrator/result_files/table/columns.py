"""The other names that evaluation scripts give to a table's columns."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.files.rows import Header, Row
from orchestrator.result_files.catalog import IMPORT_HELP

IDS = ("id", "question_id", "question")
OUTCOMES = ("passed", "score", "recall")  # A table with one of these is complete in memsweep's own terms.
_REPLIES = ("hypothesis", "response", "prediction", "generated_answer", "predicted_answer", "model_answer")
_GOLDS = ("gold_answer", "golden_answer", "ground_truth", "ground_truth_answer", "expected_answer", "gold")
_VERDICTS = ("correct", "is_correct", "grade")
_GROUPS = ("conversation_id", "conversation_idx", "conv_id")
_CATEGORIES = ("question_type", "category_name")
RESULTS = ("passed", "score", "llm_score", "answer", *_VERDICTS, *_REPLIES)
HEADER = Header(
    (IDS, RESULTS),
    f"no line names the columns `id`, and `passed` or `score`. Add that header, or give {IMPORT_HELP}.",
)


def meanings(rows: Sequence[Row], columns: set[str]) -> dict[str, str]:
    """For each column that stands for another, the name that the reader knows it by."""
    found: dict[str, str] = {}

    def take(name: str, choices: Sequence[str]) -> None:
        if other := next((each for each in choices if each in columns), None):
            found[other] = name

    # Beside a reply under another name, `answer` is the benchmark's own column: the gold.
    if "answer" not in columns or not columns & {"reference", *_GOLDS}:
        take("answer", _REPLIES)
    has_other_reply = bool(found)
    if "reference" not in columns:
        take("reference", (*_GOLDS, "answer") if has_other_reply else _GOLDS)
    if has_other_reply and not columns & {"category", *OUTCOMES}:
        take("category", _CATEGORIES)
    if not columns & {"passed", "score"}:
        take("passed", _VERDICTS)
        take("score", ("llm_score",))
    if not columns & {"group", "conversation"}:
        take("group", [name for name in _GROUPS if all(name in row.cells for row in rows)])
    return found


def renamed(rows: Sequence[Row], names: dict[str, str], columns: set[str]) -> list[Row]:
    """Groups and categories also stay labels, for `--by` and `--metric`. In a complete table, all do."""
    is_complete = columns.intersection(OUTCOMES)
    kept = {old for old, new in names.items() if is_complete or new in ("group", "category")} - {"answer"}
    return [
        replace(
            row,
            cells={name: value for name, value in row.cells.items() if name in kept}
            | {names.get(name, name): value for name, value in row.cells.items()},
        )
        for row in rows
    ]
