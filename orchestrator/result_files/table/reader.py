"""A plain table of outcomes from any experiment. memsweep's own export is one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from models.benchmark import Question
from models.errors import BadInput
from models.results import ORDER_ITEM, ORDER_NAME, PASS_MARK, Outcome, Score, Usage, Verdict
from models.settings import partly_known
from orchestrator.files import cells
from orchestrator.files.rows import Row
from orchestrator.rendering.text import listed
from orchestrator.result_files import ids
from orchestrator.result_files.found import Found
from orchestrator.result_files.runs import (
    ERROR_REPLY,
    NO_VERDICT,
    ONE_TIER,
    UNMEASURED,
    Contents,
    as_name,
    outcome_of,
    rows_with,
    run_of,
)
from orchestrator.result_files.table.columns import IDS, OUTCOMES, RESULTS, meanings, renamed

_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|average|avg|mean|overall):?", re.IGNORECASE)
_NO_OUTCOME = "the table gives no outcome"
_PLAIN = {"id", "group", "category", "passed", "score", "cost", "latency", "error"}
_TEXTS = {"question", "answer", "reference"}
_RECALLS = ("recall", "injected_recall")
_PLACE = ("run", "arm", "tier", "repeat")  # The columns that an export of several runs adds.
_EXPORTED = re.compile(
    r"verdicts|injected_tokens|(injected_)?recall"
    r"|(retrieval|answer|judge)_(latency_ms|calls|input_tokens|output_tokens|cost_usd)"
)


def recognises(found: Found) -> bool:
    """A file with no rows is an empty table."""
    has_id, has_result = (
        found.columns.intersection(names) for names in (IDS, (*RESULTS, *OUTCOMES, "error"))
    )
    return bool(has_id and has_result) or not found.rows


def read(found: Found) -> Contents:
    path, rows = found.path, found.rows
    if not rows:
        raise BadInput(f"{path}: the table has no rows.")
    if not all({*_PLACE, "question_id"} <= row.cells.keys() for row in rows):
        return _one_run(path, rows)
    by_run: dict[tuple[str, str, int], list[Row]] = defaultdict(list)
    for row in rows:
        arm, tier, repeat = (cells.name(row, column) or "" for column in _PLACE[1:])
        if not re.fullmatch(r"[1-9][0-9]{0,5}", repeat):
            raise row.refuse(f"repeat is {repeat!r}. Write a whole number from 1.")
        own = {column: value for column, value in row.cells.items() if column not in _PLACE}
        by_run[as_name(arm), as_name(tier), int(repeat)].append(replace(row, cells=own))
    runs, warnings = [], list[str]()
    for (arm, tier, number), its_rows in by_run.items():
        one = _one_run(path, its_rows)
        runs.append(replace(one.runs[0], run=replace(one.runs[0].run, arm=arm, tier=tier, repeat=number)))
        warnings += (f"{arm}/{tier}/{number}: {warning}" for warning in one.warnings)
    return Contents("table", tuple(runs), tuple(warnings))


def _one_run(path: Path, rows: Sequence[Row]) -> Contents:
    """Of a table whose columns may have other names."""
    given = {column for row in rows for column in row.cells}
    names = meanings(rows, given)
    rows = renamed(rows, names, given) if names else rows
    columns = {column for row in rows for column in row.cells}
    has_replies = "answer" in names.values()  # A benchmark's own file has only `answer`, which is the gold.
    if not (columns & {*OUTCOMES, "error"} or has_replies or columns >= {"answer", "reference"}):
        raise BadInput(
            f"{path}: no row has `passed` or `score`. Add one of those columns or, to have the answers "
            "scored, name the replies `response` and the gold answers `reference`."
        )
    outcomes, labels = _outcomes(rows, columns)
    # A script that writes a benchmark's ids and its own replies leaves the rest to the benchmark.
    is_scripts = has_replies and "question_id" in given and given.isdisjoint(OUTCOMES)
    lacks_texts = is_scripts and not columns >= {"question", "reference"}
    benchmark = ids.benchmark_of([each.question.key for each in outcomes]) if lacks_texts else None
    run = run_of(path.stem, "table", ONE_TIER, partly_known(benchmark), outcomes)
    warnings = list(_warnings(rows, outcomes, [name for name in labels if name not in names]))
    if names:
        warnings.insert(0, "read " + ", ".join(f"`{column}` as `{name}`" for column, name in names.items()))
    return Contents("table", (run,), tuple(warnings), needs_matching=lacks_texts)


def _outcomes(rows: Sequence[Row], columns: set[str]) -> tuple[list[Outcome], list[str]]:
    """With the columns that were kept as labels."""
    key = next(name for name in IDS if name in columns)
    group = "conversation" if key != "id" and "group" not in columns else "group"
    labels = sorted(
        name for name in columns - _PLAIN - _TEXTS - {key, group} if not _EXPORTED.fullmatch(name)
    )
    marks = cells.decimal_marks(rows, ("score", "cost", "latency"))
    outcomes: dict[str, Outcome] = {}
    places: dict[str, str] = {}
    by_text = ids.TextKeys()
    no_outcome = _NO_OUTCOME if columns.intersection(OUTCOMES) else NO_VERDICT
    for row in rows:
        if (id := cells.name(row, key)) is None:
            what = "question" if key == "question" else "id"
            raise row.refuse(f"it has no {what}. Give it one, or remove the row if it is a total or a note.")
        if row.is_csv and _TOTAL.fullmatch(id) and (row is rows[-1] or "total" in id.casefold()):
            raise row.refuse(f"{id!r} looks like a total, not an outcome. Remove the row, or change its id.")
        if key == "question":
            id = by_text.next(id, cells.name(row, group))
        if id in outcomes:
            raise row.refuse(
                f"the id {id!r} is also on {places[id]}. Give each row its own id, and each arm or "
                "repeat its own file."
            )
        if group in columns and group not in row.cells:
            raise row.refuse(f"it has no {group}, and other rows have one. Fill it in.")
        places[id] = row.where.rpartition(", ")[2]
        question = _question(row, id, labels)
        outcomes[id] = _outcome(row, cells.name(row, group) or id, question, marks, no_outcome)
    return list(outcomes.values()), labels


def _question(row: Row, id: str, labels: Sequence[str]) -> Question:
    reference = cells.verbatim(row, "reference")
    items = tuple(each["item"] for each in _graded(row) if each["item"] != ORDER_NAME)
    return Question(
        key=id,
        text=cells.verbatim(row, "question") or "",
        category=cells.name(row, "category") or "all",
        rubric=items or ((reference,) if reference else ()),
        reference=reference,
        labels={label: value for label in labels if (value := cells.name(row, label))} | _recalls(row),
    )


def _recalls(row: Row) -> dict[str, str]:
    """A table has no hits to compute them from, so they are kept as labels."""
    known = {name: value for name in _RECALLS if (value := cells.number(row, name, set())) is not None}
    for name, value in known.items():
        if value > 1:
            raise row.refuse(f"{name} is {cells.words(row, name)!r}. Write it from 0 to 1, or with a % sign.")
    return {name: repr(value) for name, value in known.items()}


def _graded(row: Row) -> list[dict[str, Any]]:
    """An export's verdicts. Those of an unscored question may lack items, so they give no rubric."""
    found = row.cells.get("verdicts")
    if not isinstance(found, list) or "score" not in row.cells:
        return []
    for each in found:
        score = each.get("score") if isinstance(each, dict) else None
        if not (isinstance(score, int | float) and 0 <= score <= 1):
            raise row.refuse("each of its verdicts needs a score from 0 to 1. Export the run again.")
    return [each for each in found if isinstance(each.get("item"), str)]


def _verdicts(row: Row) -> Iterator[Verdict]:
    graded = _graded(row)
    first = ORDER_ITEM if graded and graded[0]["item"] == ORDER_NAME else 0
    for item, each in enumerate(graded, first):
        reason, chance = str(each.get("reason") or "") or None, each.get("probability")
        probability = chance if isinstance(chance, float) and 0 <= chance <= 1 else None
        yield Verdict(item, float(each["score"]), reason, usage=UNMEASURED, probability=probability)


def _outcome(row: Row, conversation: str, question: Question, marks: set[str], no_outcome: str) -> Outcome:
    cause = _error(row)
    score = None if cause else _score(row, marks)
    result = score or re.sub(r"^(answer|judge): (?=.)", "", cause or no_outcome)
    answer, usage = cells.verbatim(row, "answer"), _usage(row, marks)
    search_ms = cells.number(row, "retrieval_latency_ms", {"."})
    return outcome_of(
        conversation, question, answer, result, _verdicts(row) if score else (), search_ms, usage
    )


def _error(row: Row) -> str | None:
    text = cells.stated(row, "error")
    return None if text is None or text.casefold() in ("false", "no", "0") else text


def _score(row: Row, marks: set[str]) -> Score | None:
    value, passed = cells.number(row, "score", marks), cells.truth(row, "passed")
    if value is None:
        return None if passed is None else Score(float(passed), passed)
    if value > 1:
        raise row.refuse(f"score is {cells.words(row, 'score')!r}. Write it from 0 to 1, or with a % sign.")
    return Score(value, value >= PASS_MARK if passed is None else passed)


def _usage(row: Row, marks: set[str]) -> Usage:
    cost, seconds = cells.number(row, "cost", marks), cells.number(row, "latency", marks)
    inputs, outputs, usd, ms = (
        cells.number(row, f"answer_{name}", {"."})
        for name in ("input_tokens", "output_tokens", "cost_usd", "latency_ms")
    )
    if max(inputs or 0, outputs or 0) >= 2**31:
        raise row.refuse("it counts over two billion tokens for one answer. Fix the count.")
    ms = ms if seconds is None else seconds * 1000
    return Usage(
        calls=int(ms is not None),  # A latency counts only where there was a call.
        input_tokens=None if inputs is None else int(inputs),
        output_tokens=None if outputs is None else int(outputs),
        cost_usd=usd if cost is None else cost,
        latency_ms=ms,
    )


def _warnings(rows: Sequence[Row], outcomes: Sequence[Outcome], labels: Sequence[str]) -> Iterator[str]:
    if labels:
        yield (
            f"kept only as labels, for `compare --by` and `--metric`: {', '.join(labels)}. "
            "If one holds the group, category, cost, latency or error, give it that name"
        )
    has_scores, has_categories = (any(cells.stated(r, name) for r in rows) for name in ("score", "category"))
    found: dict[str, list[str]] = defaultdict(list)
    for row, outcome in zip(rows, outcomes, strict=True):
        if outcome.score is None and not _error(row) and outcome.cause != NO_VERDICT:
            found["no outcome, so no score"].append(outcome.question.key)
        elif outcome.score is None and (cells.stated(row, "passed") or cells.stated(row, "score")):
            found["an error beside an outcome, so no score"].append(outcome.question.key)
        elif outcome.score and has_scores and not cells.stated(row, "score"):
            found["no score where others do, so 1 if passed and 0 if not"].append(outcome.question.key)
        if outcome.score and ERROR_REPLY.match(cells.verbatim(row, "answer") or ""):
            found["a score for an answer that looks like an error message"].append(outcome.question.key)
        if ids.is_repeat(outcome.question.key) and not outcome.question.reference:
            found["an earlier row's question and no id, so only order to pair by"].append(
                outcome.question.key
            )
        if has_categories and "category" not in row.cells:
            found["no category where others do, so the category `all`"].append(outcome.question.key)
    for what, keys in found.items():
        yield rows_with(what, keys)
    spellings: dict[str, set[str]] = defaultdict(set)
    for outcome in outcomes:
        spellings[outcome.question.category.casefold()].add(outcome.question.category)
    for alike in spellings.values():
        if len(alike) > 1:
            yield f"the categories {listed(sorted(alike))} differ only in letter case, and are kept apart"
