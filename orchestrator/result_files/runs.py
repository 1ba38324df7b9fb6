"""Building a run from an imported file. What the file does not give is marked unknown."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from models.benchmark import Question
from models.bundle import Record
from models.results import NOT_STORED, Answer, Outcome, Retrieval, Run, RunResults, Score, Usage, Verdict
from models.settings import RunSettings
from orchestrator.rendering.text import listed

ONE_TIER = "all"
UNMEASURED = Usage(0, None, None, None, None)
NO_VERDICT = "the file gives no verdict"
# Harnesses catch a failed call, write this in place of the reply, and have it judged.
ERROR_REPLY = re.compile(r"\s*\[?(api )?error[:\]]", re.IGNORECASE)
_NO_ANSWER = "the imported file holds no answer"


@dataclass(frozen=True, slots=True)
class Matches:
    """How many of a file's questions were found among a benchmark's."""

    benchmark: str
    matched: int
    questions: int


@dataclass(frozen=True, slots=True)
class Contents:
    """What a file holds."""

    format: str
    runs: tuple[RunResults, ...]
    warnings: tuple[str, ...] = ()
    records: Mapping[str, Record] = field(default_factory=dict)  # By conversation. Only a bundle has them.
    needs_matching: bool = False  # Its ids or texts may not be those of the benchmark that its runs name.
    matches: Matches | None = None


def outcome_of(
    conversation: str,
    question: Question,
    answer_text: str | None,
    result: Score | str,
    verdicts: Iterable[Verdict],
    search_ms: float | None,
    usage: Usage = UNMEASURED,
) -> Outcome:
    """`result` is the score, or why there is none: the judge failed if there is an answer."""
    retrieval = None if search_ms is None else Retrieval((), search_ms, hits_known=False)
    answer = Answer(answer_text, None, usage)
    if not (answer_text or "").strip():
        answer = Answer(None, _NO_ANSWER if isinstance(result, Score) else result, usage)
    if isinstance(result, Score):
        return Outcome(conversation, question, retrieval, answer, tuple(verdicts), result, None)
    if answer.text is None:
        return Outcome(conversation, question, retrieval, answer, tuple(verdicts), None, f"answer: {result}")
    failure = Verdict(0, None, error=result, usage=UNMEASURED)
    return Outcome(conversation, question, retrieval, answer, (failure,), None, f"judge: {result}")


def awaits_verdict(outcome: Outcome) -> bool:
    return outcome.stage == "judge" and outcome.cause == NO_VERDICT


def run_of(sweep: str, arm: str, tier: str, settings: RunSettings, outcomes: Iterable[Outcome]) -> RunResults:
    return RunResults(
        Run(NOT_STORED, sweep, as_name(arm), as_name(tier), 1, settings), in_order(outcomes), ()
    )


def in_order(outcomes: Iterable[Outcome]) -> tuple[Outcome, ...]:
    """As the database gives them back."""
    return tuple(sorted(outcomes, key=lambda outcome: (len(outcome.conversation), outcome.conversation)))


def by_number(id: str) -> str:
    """A sort key that puts the numbers in ids in numeric order."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), id)


def as_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", text)).strip("._-") or "unnamed"


def rows_with(what: str, keys: Sequence[str]) -> str:
    return f"{len(keys):,} {'row has' if len(keys) == 1 else 'rows have'} {what}: {listed(keys)}"
