"""One question of another harness's file, in the shape to which each form reduces it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from models.benchmark import Question
from models.errors import BadInput
from models.results import Outcome, RunResults, Score, Usage, Verdict
from models.settings import RunSettings
from orchestrator.files.rows import check_count
from orchestrator.rendering.text import excerpt
from orchestrator.result_files import ids
from orchestrator.result_files.runs import (
    ERROR_REPLY,
    NO_VERDICT,
    ONE_TIER,
    UNMEASURED,
    Contents,
    outcome_of,
    rows_with,
    run_of,
)

Fraction = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Tokens = Annotated[int, Field(ge=0, lt=2**31)]
Totals = tuple[int | None, int | None]  # How many passed, and of how many, as a file states it.


@dataclass(frozen=True, slots=True)
class Entry:
    question: str
    reply: str | None
    gold: str | None
    result: Score | str | None  # A text is the failure that left it unscored. None: nobody judged it.
    id: str | None = None
    conversation: str | None = None
    category: str | None = None
    reason: str | None = None
    search_ms: float | None = None
    usage: Usage = UNMEASURED
    labels: Mapping[str, str] = field(default_factory=dict)
    doubt: str | None = None  # What is irregular about its score, to follow "3 rows have".


class Fallible(BaseModel):
    """A record to which a script may have added the error that it met."""

    error: object = None

    def unless_failed(self, score: Score | None) -> Score | str | None:
        return str(self.error) if self.error else score


def score_of(passed: bool | None) -> Score | None:
    return None if passed is None else Score(float(passed), passed)


def usage_of(
    latency_ms: float | None,
    cost_usd: float | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
) -> Usage:
    """Harnesses write 0 for a call that they did not time."""
    return Usage(int(bool(latency_ms)), input_tokens, output_tokens, cost_usd, latency_ms or None)


def benchmark_run(
    path: Path,
    form: str,
    settings: RunSettings,
    entries: Iterable[Entry],
    stated: Totals = (None, None),
    tier: str = ONE_TIER,
) -> Contents:
    """The file of a memory benchmark's harness, which holds one run."""
    run, warnings = as_run(path, form, settings, list(map(_unless_error, entries)), tier)
    return Contents(form, (run,), (*warnings, *totals_warnings([run], stated)), needs_matching=True)


def as_run(
    path: Path, arm: str, settings: RunSettings, entries: Sequence[Entry], tier: str = ONE_TIER
) -> tuple[RunResults, list[str]]:
    """With its warnings."""
    check_count(path, len(entries))
    by_text = ids.TextKeys()
    keys = [each.id or by_text.next(each.question, each.conversation) for each in entries]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise BadInput(
            f"{path}: the id {repeated[0][:60]!r} appears twice in one run. Remove one of the two."
        )
    run = run_of(path.stem, arm, tier, settings, map(_outcome, keys, entries))
    return run, list(_warnings(entries))


def totals_warnings(runs: Sequence[RunResults], stated: Totals) -> Iterator[str]:
    scores = [outcome.score for run in runs for outcome in run.outcomes if outcome.score]
    passed, (correct, total) = sum(score.passed for score in scores), stated
    if correct not in (None, passed) or total not in (None, len(scores)):
        yield (
            f"the file's totals say {correct} of {total}; "
            f"its rows give {passed:,} of {len(scores):,}, which is used"
        )


def _unless_error(entry: Entry) -> Entry:
    """An error message is no reply, and must not reach another judge. But a question may ask for one."""
    if not (entry.reply and ERROR_REPLY.match(entry.reply)):
        return entry
    if "error" in f"{entry.question} {entry.gold}".casefold():
        return replace(entry, doubt="a score for an answer that looks like an error message")
    return replace(entry, reply=None, result=excerpt(entry.reply, 200))


def _outcome(key: str, entry: Entry) -> Outcome:
    gold, result = entry.gold if (entry.gold or "").strip() else None, entry.result
    question = Question(
        key, entry.question, entry.category or "all", (gold,) if gold else (), gold, labels=entry.labels
    )
    verdicts = []
    if isinstance(result, Score) and gold:
        verdicts = [Verdict(0, result.value, entry.reason, usage=UNMEASURED)]
    return outcome_of(
        entry.conversation or key,
        question,
        entry.reply,
        result or NO_VERDICT,
        verdicts,
        entry.search_ms or None,
        entry.usage,
    )


def _warnings(entries: Sequence[Entry]) -> Iterator[str]:
    found: dict[str, list[str]] = defaultdict(list)
    is_judged = any(each.result for each in entries)
    has_replies = any(each.reply for each in entries)
    for each in entries:
        name = each.id or repr(excerpt(each.question, 40))
        if isinstance(each.result, str):
            found["an error in place of a result, so no score"].append(name)
        elif each.result is None and is_judged:
            found["no verdict, so no score"].append(name)
        elif each.doubt:
            found[each.doubt].append(name)
        elif each.result and has_replies and not (each.reply or "").strip():
            found["a verdict and no answer, so no other judge can score it"].append(name)
    for what, names in found.items():
        yield rows_with(what, names)
