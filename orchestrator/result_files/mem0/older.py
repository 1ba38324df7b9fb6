"""The LoCoMo files of mem0's older `evaluation/` folder and its forks, such as Memobase's.

`answer` is the gold, and `response` the reply. The file has `llm_score` only after it has been judged.
The judge, run alone, writes `gt_answer` and `llm_label`.
"""

from pydantic import AliasChoices, Field

from models.results import PASS_MARK, Score
from models.settings import partly_known
from orchestrator.files.validation import TextOrNumber
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Entry, Fallible, Fraction, benchmark_run
from orchestrator.result_files.found import Found, record_keys
from orchestrator.result_files.runs import Contents


class _Item(Fallible):
    question: str
    answer: TextOrNumber | None = Field(None, validation_alias=AliasChoices("answer", "gt_answer"))
    response: TextOrNumber | None
    category: TextOrNumber | None = None
    score: Fraction | None = Field(None, validation_alias=AliasChoices("llm_score", "llm_label"))


def recognises(found: Found) -> bool:
    is_grouped = all(isinstance(each, list) for each in found.document.values())
    return is_grouped and record_keys(found.document) >= {"question", "response", "category"}


def read(found: Found) -> Contents:
    entries = [
        Entry(
            each.question,
            each.response,
            each.answer,
            each.unless_failed(None if each.score is None else Score(each.score, each.score >= PASS_MARK)),
            conversation=ids.locomo_conversation(name),
            category=ids.locomo_category(each.category),
        )
        for name, group in found.document_as(dict[str, list[_Item]]).items()
        for each in group
    ]
    return benchmark_run(found.path, "mem0-older", partly_known("locomo"), entries)
