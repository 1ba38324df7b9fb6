"""Result files of the Agent Memory Benchmark. `answer` is the reply."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from models.results import Score
from models.settings import partly_known
from orchestrator.benchmarks import catalog as benchmarks
from orchestrator.files.validation import TextOrNumber
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Amount, Entry, Fallible, Fraction, benchmark_run
from orchestrator.result_files.found import Found, record_keys
from orchestrator.result_files.runs import ONE_TIER, Contents

_CONVERSATIONS = ("sample_id", "conversation_id", "persona_id", "user_id")  # Each dataset has its own key.
_CATEGORIES = ("category", "question_type", "question_category")


class _Result(Fallible):
    query_id: TextOrNumber
    query: str
    answer: TextOrNumber | None = None
    gold_answers: list[TextOrNumber] = []  # Any one is right.
    correct: bool | None = None
    score: Fraction | None = None
    judge_reason: str | None = None
    retrieve_time_ms: Amount | None = None
    meta: dict[str, Any] = {}


class _File(BaseModel):
    dataset: str = ""
    split: str = ONE_TIER
    mode: str | None = None
    answer_llm: str | None = None
    judge_llm: str | None = None
    correct: int | None = None
    total_queries: int | None = None
    results: list[_Result]


def recognises(found: Found) -> bool:
    return record_keys(found.document.get("results")) >= {"query_id", "gold_answers"}


def read(found: Found) -> Contents:
    file = found.document_as(_File)
    tiers = {tier.lower(): tier for tier in benchmarks.find(file.dataset).tiers}
    tier = ONE_TIER if file.dataset == "locomo" else tiers.get(file.split.lower(), file.split)
    settings = partly_known(file.dataset, file.answer_llm, file.judge_llm)
    stated = file.correct, file.total_queries
    entries = (_entry(each) for each in file.results)
    if file.mode == "retrieval":  # Its `answer` only counts the memories, which no judge should be given.
        entries = (replace(each, reply=None) for each in entries)
    return benchmark_run(found.path, "amb", settings, entries, stated, tier)


def _entry(each: _Result) -> Entry:
    def first(keys: tuple[str, ...]) -> str | None:
        return next((str(each.meta[key]) for key in keys if each.meta.get(key) is not None), None)

    key, conversation = ids.locomo_question(each.query_id)
    value = float(bool(each.correct)) if each.score is None else each.score
    is_unjudged = (each.judge_reason or "").startswith("empty context")
    return Entry(
        each.query,
        each.answer,
        " or ".join(each.gold_answers),
        each.unless_failed(None if each.correct is None else Score(value, each.correct)),
        id=key,
        conversation=conversation or first(_CONVERSATIONS),
        category=first(_CATEGORIES),
        reason=each.judge_reason,
        search_ms=each.retrieve_time_ms,
        doubt="an empty search, which the harness fails without a judge" if is_unjudged else None,
    )
