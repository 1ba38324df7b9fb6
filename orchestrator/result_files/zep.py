"""Zep's LoCoMo files: its paper's, with a list for each conversation, and those of its later harness.

In the paper's files, `answer` is the reply. A file of responses is a file of grades less `grade`.
"""

from pydantic import AliasChoices, BaseModel, Field

from models.settings import partly_known
from orchestrator.files.validation import TextOrNumber
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Amount, Entry, Fallible, benchmark_run, score_of, usage_of
from orchestrator.result_files.found import Found, record_keys
from orchestrator.result_files.runs import Contents


class _Graded(Fallible):
    question: str = Field(validation_alias=AliasChoices("question", "query"))
    reply: TextOrNumber | None = Field(validation_alias=AliasChoices("hypothesis", "answer"))
    golden_answer: TextOrNumber | None = None
    grade: bool | None = None
    grade_reasoning: str | None = None
    category: TextOrNumber | None = None
    graph_id: str | None = None
    user_id: str | None = None
    retrieval_duration: Amount = 0  # Seconds.
    response_duration: Amount = 0
    duration_ms: Amount | None = None


class _Metrics(BaseModel):
    correct_count: int | None = None
    total_count: int | None = None


class _Run(BaseModel):
    dataset: str = "locomo"
    metrics: _Metrics = _Metrics()
    results: list[_Graded]


def recognises(found: Found) -> bool:
    keys = record_keys(found.document)
    return keys >= {"question", "answer", "golden_answer"} or keys >= {"query", "hypothesis", "golden_answer"}


def read(found: Found) -> Contents:
    if "results" in found.document:
        run = found.document_as(_Run)
        entries = [_entry(each, each.graph_id or each.user_id) for each in run.results]
        stated = run.metrics.correct_count, run.metrics.total_count
        return benchmark_run(found.path, "zep", partly_known(run.dataset), entries, stated)
    groups = found.document_as(dict[str, list[_Graded]])
    entries = [_entry(each, name) for name, group in groups.items() for each in group]
    return benchmark_run(found.path, "zep", partly_known("locomo"), entries)


def _entry(each: _Graded, group: str | None) -> Entry:
    return Entry(
        each.question,
        each.reply,
        each.golden_answer,
        each.unless_failed(score_of(each.grade)),
        conversation=ids.locomo_conversation(group) if group else None,
        category=ids.locomo_category(each.category),
        reason=each.grade_reasoning,
        search_ms=each.retrieval_duration * 1000,
        usage=usage_of(each.duration_ms or each.response_duration * 1000),
    )
