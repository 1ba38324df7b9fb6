"""The files of LongMemEval's own tools: the hypotheses that its judge reads, and the log that it writes."""

import json

from pydantic import BaseModel

from models.results import RunResults
from models.settings import partly_known
from orchestrator.files.validation import TextOrNumber
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Entry, Fallible, benchmark_run, score_of
from orchestrator.result_files.found import Found
from orchestrator.result_files.runs import Contents


class _Label(BaseModel):
    model: str | None = None
    label: bool | None


class _Line(Fallible):
    question_id: TextOrNumber
    hypothesis: TextOrNumber | None = None
    autoeval_label: _Label | bool | None = None
    # The judge keeps whatever else a line had, which is often the dataset's own fields.
    question: str = ""
    question_type: str | None = None
    answer: TextOrNumber | None = None


def recognises(found: Found) -> bool:
    is_log = "autoeval_label" in found.columns and not found.columns & {"passed", "score"}
    return is_log or found.columns == {"question_id", "hypothesis"}


def read(found: Found) -> Contents:
    lines = list(found.rows_as(_Line))
    labels = [each.autoeval_label for each in lines]
    judges = sorted({each.model for each in labels if isinstance(each, _Label) and each.model})
    entries = [
        Entry(
            line.question,
            line.hypothesis,
            line.answer,
            line.unless_failed(score_of(label.label if isinstance(label, _Label) else label)),
            id=line.question_id,
            category=line.question_type,
        )
        for line, label in zip(lines, labels, strict=True)
    ]
    benchmark = ids.benchmark_of([each.question_id for each in lines]) or "longmemeval"
    return benchmark_run(found.path, "longmemeval", partly_known(benchmark, judge=", ".join(judges)), entries)


def write(results: RunResults, measurements: bool) -> bytes:
    """That judge would score a blank, so unanswered questions are left out."""
    rows = (
        {"question_id": each.question.key, "hypothesis": each.answer.text}
        for each in results.outcomes
        if each.answer and each.answer.text is not None
    )
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
