"""Result files of mem0's harness. Verdicts stay as published; what is irregular is warned of."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from models.benchmark import Question
from models.errors import BadInput
from models.results import PASS_MARK, Outcome, RunResults, Score, Verdict
from models.settings import partly_known
from orchestrator.rendering.text import counted
from orchestrator.result_files import ids
from orchestrator.result_files.entries import Fraction, totals_warnings
from orchestrator.result_files.found import Found
from orchestrator.result_files.runs import (
    NO_VERDICT,
    ONE_TIER,
    UNMEASURED,
    Contents,
    by_number,
    outcome_of,
    rows_with,
    run_of,
)

_JUDGMENTS = {"PASS": True, "CORRECT": True, "FAIL": False, "WRONG": False, "ERROR": False}
_JUDGE_FAILED = re.compile(r"\s*(parse|judge) error\b", re.IGNORECASE)


def _judgment(value: str) -> str:
    if value.upper() not in _JUDGMENTS:
        raise ValueError(f"a judgment is one of {', '.join(_JUDGMENTS)}")
    return value.upper()


TextOrNumber = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)
]


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Nugget(_Finite):
    nugget: TextOrNumber
    score: Fraction | None
    reason: str | None = None


class _Result(_Finite):
    generated_answer: TextOrNumber | None = None
    score: Fraction | None = None
    judgment: Annotated[str, AfterValidator(_judgment)] | None = None
    reason: str | None = None
    error: str | None = None
    nugget_scores: list[_Nugget] | None = None


class _Search(_Finite):
    search_latency_ms: float | None = None


class _Evaluation(_Search):
    question_id: TextOrNumber
    question: str = ""
    ground_truth_answer: TextOrNumber | None = None
    question_type: str | None = None
    category_name: str | None = None
    conversation_idx: TextOrNumber | None = None
    chat_size: str | None = None
    difficulty: str | None = None
    rubric: list[TextOrNumber] | None = None
    retrieval: _Search | None = None
    cutoff_results: dict[str, _Result] | None = None


class _Metadata(_Finite):
    eval_type: str | None = None
    benchmark: str | None = None
    answerer_model: str | None = None
    judge_model: str | None = None
    total_questions: int | None = None
    merged_from_questions: str | list[str] | None = None


class _Totals(_Finite):
    total: int | None = None
    correct: int | None = None


class _Metrics(_Finite):
    overall: _Totals = _Totals()


class _File(_Finite):
    metadata: _Metadata = _Metadata()
    metrics_by_cutoff: dict[str, _Metrics] = {}
    evaluations: list[_Evaluation]


def recognises(found: Found) -> bool:
    return "evaluations" in found.document


def read(found: Found) -> Contents:
    path, file = found.path, found.document_as(_File)
    evaluations = _distinct(path, file.evaluations)
    cutoffs = dict.fromkeys(name for each in evaluations for name in each.cutoff_results or {})
    if not cutoffs:
        raise BadInput(f"{path}: no evaluation has cutoff_results. Give a file that has been judged.")
    tiers: dict[str, list[_Evaluation]] = defaultdict(list)
    for each in evaluations:
        tiers[each.chat_size or ONE_TIER].append(each)
    meta, warnings = file.metadata, list(_file_warnings(file, evaluations))
    is_locomo = ids.benchmark_of([each.question_id for each in evaluations]) == "locomo"
    benchmark = meta.benchmark or meta.eval_type or ("locomo" if is_locomo else None)
    runs: list[RunResults] = []
    for cutoff in cutoffs:
        top_k = re.fullmatch(r"top_(\d+)", cutoff)
        settings = partly_known(
            benchmark, meta.answerer_model, meta.judge_model, int(top_k[1]) if top_k else None
        )
        arm = [
            run_of(path.stem, cutoff, tier, settings, (_outcome(each, cutoff) for each in members))
            for tier, members in tiers.items()
        ]
        totals = file.metrics_by_cutoff.get(cutoff, _Metrics()).overall
        own = (*_result_warnings(evaluations, cutoff), *totals_warnings(arm, (totals.correct, totals.total)))
        warnings += [f"{cutoff}: {warning}" for warning in own]
        runs += arm
    return Contents("mem0", tuple(runs), tuple(warnings))


def _distinct(path: Path, evaluations: Sequence[_Evaluation]) -> list[_Evaluation]:
    """One for each id, with numbers in ids in numeric order."""
    kept: dict[str, _Evaluation] = {}
    for each in evaluations:
        earlier = kept.get(each.question_id)
        if earlier is None or not earlier.cutoff_results:
            kept[each.question_id] = each
        elif each.cutoff_results and each.cutoff_results != earlier.cutoff_results:
            raise BadInput(
                f"{path}: {each.question_id} appears twice, with different results. Remove one of the two."
            )
    return [kept[key] for key in sorted(kept, key=by_number)]


def _outcome(each: _Evaluation, cutoff: str) -> Outcome:
    result = (each.cutoff_results or {}).get(cutoff) or _Result(error=f"the file has no result at {cutoff}")
    nuggets, reference = result.nugget_scores or [], each.ground_truth_answer
    rubric = each.rubric or [n.nugget for n in nuggets] or ([reference] if reference else [])
    question = Question(
        key=each.question_id,
        text=each.question,
        category=each.question_type or each.category_name or "all",
        rubric=tuple(rubric),
        reference=reference,
        labels={"difficulty": each.difficulty} if each.difficulty else {},
    )
    # The harness writes 0 where it did not time the search.
    latency = each.search_latency_ms or (each.retrieval.search_latency_ms if each.retrieval else None)
    score = _score(result)
    verdicts = [
        Verdict(item, nugget.score, nugget.reason, usage=UNMEASURED)
        for item, nugget in enumerate(nuggets)
        if nugget.score is not None
    ]
    if score and not nuggets and len(rubric) == 1:
        verdicts = [Verdict(0, score.value, result.reason or result.judgment, usage=UNMEASURED)]
    conversation = each.conversation_idx or each.question_id
    score_or_cause = score or result.error or NO_VERDICT
    return outcome_of(
        conversation, question, result.generated_answer, score_or_cause, verdicts, latency or None
    )


def _score(result: _Result) -> Score | None:
    if result.score is None:
        if result.judgment in (None, "ERROR"):
            return None
        return Score(float(_JUDGMENTS[result.judgment]), _JUDGMENTS[result.judgment])
    passed = result.score >= PASS_MARK if result.judgment is None else _JUDGMENTS[result.judgment]
    return Score(result.score, passed)


def _file_warnings(file: _File, kept: Sequence[_Evaluation]) -> Iterator[str]:
    counts = Counter(each.question_id for each in file.evaluations)
    if repeated := sum(count > 1 for count in counts.values()):
        empty = sum(counts[each.question_id] > 1 and not each.cutoff_results for each in file.evaluations)
        yield (
            f"{repeated:,} of {len(kept):,} ids appear twice or more ({empty:,} duplicate rows are without "
            "results); each counts once"
        )
    if (stated := file.metadata.total_questions) not in (None, len(kept)):
        yield f"total_questions says {stated:,}, and the file holds {len(kept):,} questions"
    if merged := file.metadata.merged_from_questions:
        rows = len(merged.split(",") if isinstance(merged, str) else merged)
        yield f"merged_from_questions says that {rows:,} rows came from another run"


def _result_warnings(evaluations: Sequence[_Evaluation], cutoff: str) -> Iterator[str]:
    found: dict[str, list[str]] = defaultdict(list)
    for each in evaluations:
        result = (each.cutoff_results or {}).get(cutoff)
        if result is None or _score(result) is None:
            found["no verdict, so left unscored"].append(each.question_id)
            continue
        if result.judgment == "ERROR":
            found["the judgment ERROR, counted as not passed, as published"].append(each.question_id)
        elif not (result.generated_answer or "").strip():
            found["a verdict and no answer, so no other judge can score it"].append(each.question_id)
        parts: list[_Nugget | _Result] = [*(result.nugget_scores or ())] or [result]
        if failed := [part.reason for part in parts if part.reason and _JUDGE_FAILED.match(part.reason)]:
            yield (
                f"{counted(len(failed), 'item')} of {each.question_id} scored with the reason "
                f"{failed[0].strip()[:60]!r}: the judge failed there, and the scores are kept as published"
            )
    for what, keys in found.items():
        yield rows_with(what, keys)
