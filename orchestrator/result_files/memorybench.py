"""The `report.json` of Supermemory's MemoryBench."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from models.results import PASS_MARK, Score
from models.settings import partly_known
from orchestrator.files.validation import TextOrNumber
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Amount, Entry, Fraction, benchmark_run, usage_of
from orchestrator.result_files.found import Found, record_keys
from orchestrator.result_files.runs import Contents

_JUDGE_FAILED = "Failed to parse judge response"  # The harness then guesses a score from the reply's words.


class _CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Evaluation(_CamelCase):
    question_id: TextOrNumber
    question_type: str | None = None
    question: str = ""
    hypothesis: TextOrNumber | None = None
    ground_truth: TextOrNumber | None = None
    score: Fraction | None = None
    explanation: str | None = None
    search_duration_ms: Amount | None = None
    answer_duration_ms: Amount | None = None


class _Summary(_CamelCase):
    correct_count: int | None = None
    total_questions: int | None = None


class _Report(_CamelCase):
    benchmark: str | None = None
    judge: str | None = None
    answering_model: str | None = None
    summary: _Summary = _Summary()
    evaluations: list[_Evaluation]


def recognises(found: Found) -> bool:
    return "questionId" in record_keys(found.document.get("evaluations"))


def read(found: Found) -> Contents:
    report = found.document_as(_Report)
    settings = partly_known(report.benchmark, report.answering_model, report.judge)
    stated = report.summary.correct_count, report.summary.total_questions
    return benchmark_run(found.path, "memorybench", settings, map(_entry, report.evaluations), stated)


def _entry(each: _Evaluation) -> Entry:
    key, conversation = ids.locomo_question(each.question_id)
    score = None if each.score is None else Score(each.score, each.score >= PASS_MARK)
    return Entry(
        each.question,
        each.hypothesis,
        None if each.ground_truth == "undefined" else each.ground_truth,  # JavaScript's word for no answer.
        _JUDGE_FAILED if each.explanation == _JUDGE_FAILED else score,
        id=key,
        conversation=conversation,
        category=each.question_type,
        reason=each.explanation,
        search_ms=each.search_duration_ms,
        usage=usage_of(each.answer_duration_ms),
    )
