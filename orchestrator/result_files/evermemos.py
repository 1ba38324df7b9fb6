"""The files of EverMemOS's harness and its relatives, which ask the judge several times per answer."""

from collections.abc import Mapping

from pydantic import AliasChoices, BaseModel, Field

from models.results import Score
from models.settings import partly_known
from orchestrator.files.validation import TextOrNumber
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Entry, Fallible, benchmark_run, score_of
from orchestrator.result_files.found import Found, record_keys
from orchestrator.result_files.runs import Contents


class _Judged(Fallible):
    question_id: TextOrNumber | None = None
    question: str
    reply: TextOrNumber | None = Field(validation_alias=AliasChoices("generated_answer", "answer"))
    golden_answer: TextOrNumber | None = None
    category: TextOrNumber | None = None
    llm_judgments: dict[str, bool | None] = {}


class _Metadata(BaseModel):
    model: str | None = None  # The judge.


class _Totals(BaseModel):
    correct: int | None = None
    total_questions: int | None = None
    metadata: _Metadata = _Metadata()


class _Grouped(_Totals):
    detailed_results: dict[str, list[_Judged]]


def recognises(found: Found) -> bool:
    return "llm_judgments" in record_keys(found.document.get("detailed_results", found.document))


def read(found: Found) -> Contents:
    if "detailed_results" in found.document:
        file = found.document_as(_Grouped)
    else:
        file = _Grouped(detailed_results=found.document_as(dict[str, list[_Judged]]))
    groups = file.detailed_results
    benchmark = ids.benchmark_in(*groups)
    entries = [_entry(each, name, benchmark) for name, group in groups.items() for each in group]
    settings = partly_known(benchmark, judge=file.metadata.model)
    return benchmark_run(found.path, "evermemos", settings, entries, (file.correct, file.total_questions))


def _entry(each: _Judged, group: str, benchmark: str | None) -> Entry:
    is_locomo, votes = benchmark == "locomo", each.llm_judgments
    return Entry(
        each.question,
        each.reply,
        each.golden_answer,
        each.unless_failed(_majority(votes)),
        id=None if is_locomo else each.question_id,
        conversation=ids.locomo_conversation(group) if is_locomo else group,
        category=ids.locomo_category(each.category) if is_locomo else each.category,
        reason=f"{list(votes.values()).count(True)} of {len(votes)} verdicts say that it is correct.",
    )


def _majority(judgments: Mapping[str, bool | None]) -> Score | None:
    """A tie does not pass. None if the missing verdicts could have decided it."""
    votes = list(judgments.values())
    passed, might_pass = (
        2 * count > len(votes) for count in (votes.count(True), len(votes) - votes.count(False))
    )
    return score_of(passed) if votes and passed == might_pass else None
