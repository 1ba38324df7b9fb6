"""What the record says of one question in one run, from the search to the verdicts."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import prompts
from models.benchmark import Message
from models.errors import BadInput
from models.memory import Cut, Kind, Memory
from models.results import ORDER_ITEM, Outcome, Run, RunResults
from worker.stages import context


@dataclass(frozen=True, slots=True)
class Ranked:
    rank: int
    ref: str
    score: float | None
    cut: Cut | None
    kind: Kind | None
    tokens: int
    evidence: bool | None  # None where the memory's source messages are unknown.


@dataclass(frozen=True, slots=True)
class Graded:
    item: str
    score: float | None
    reason: str | None
    error: str | None
    probability: float | None


@dataclass(frozen=True, slots=True)
class Piece:
    """A piece of evidence, and the first hit that holds it."""

    position: int
    text: str | None
    rank: int | None
    injected: bool | None  # None where there was no search, or an untraced hit may hold it.


@dataclass(frozen=True, slots=True)
class Shown:
    run: Run
    outcome: Outcome
    memories: Mapping[str, Memory]  # By reference.
    messages: Mapping[int, Message]  # Of the evidence, by position.

    def text(self, hit: Ranked) -> str | None:
        return self.memories[hit.ref].text if hit.ref in self.memories else None


def find(results: RunResults, key: str) -> Outcome:
    by_key = {outcome.question.key: outcome for outcome in results.outcomes}
    if key in by_key:
        return by_key[key]
    nearest = [known for known in by_key if key.lower() in known.lower()][:3]
    nearest = nearest or difflib.get_close_matches(key, by_key, n=3, cutoff=0)
    raise BadInput(
        f"{results.run.name} has no question {key!r}. The nearest: {', '.join(nearest) or 'none'}. "
        f"`memsweep export {results.run.name}` lists them all."
    )


def ranking(run: Run, outcome: Outcome) -> list[Ranked]:
    if run.kind == "imported" or outcome.retrieval is None:
        return []
    wanted = set(outcome.question.evidence_positions)
    return [
        Ranked(
            rank,
            hit.ref,
            hit.score,
            hit.cut,
            hit.kind,
            hit.tokens,
            None if hit.sources is None else not wanted.isdisjoint(hit.sources),
        )
        for rank, hit in enumerate(outcome.retrieval.hits, 1)
    ]


def why_no_memories(run: Run, outcome: Outcome) -> str | None:
    if run.kind == "imported":
        return "An imported run keeps no memories."
    if outcome.retrieval is None:
        return "No search was completed."
    return None if outcome.retrieval.hits else "The search found nothing."


def highlights(hits: Sequence[Ranked], top: int) -> list[Ranked]:
    """The best hits, and the evidence further down."""
    return [*hits[:top], *(hit for hit in hits[top:] if hit.evidence)]


def graded(outcome: Outcome) -> list[Graded]:
    items = dict(enumerate(outcome.question.rubric)) | {ORDER_ITEM: "The order of events"}
    return [
        Graded(
            items.get(each.item, "The answer as a whole"),
            each.score,
            each.reason,
            each.error,
            each.probability,
        )
        for each in outcome.verdicts
    ]


def pieces(shown: Shown) -> list[Piece]:
    retrieval = None if shown.run.kind == "imported" else shown.outcome.retrieval
    hits = retrieval.hits if retrieval else ()
    traced = retrieval is not None and all(hit.sources is not None for hit in hits)
    found = []
    for piece in shown.outcome.question.evidence:
        holders = {rank: hit for rank, hit in enumerate(hits, 1) if set(piece) & set(hit.sources or ())}
        injected = any(hit.cut is None for hit in holders.values())
        message = shown.messages.get(piece[0])
        text = None if message is None else f"{message.role}: {message.content}"
        found.append(
            Piece(piece[0], text, min(holders, default=None), injected if injected or traced else None)
        )
    return found


def why_no_prompt(shown: Shown) -> str | None:
    retrieval = shown.outcome.retrieval
    if shown.run.kind == "imported":
        return "An imported run keeps no prompt."
    if shown.run.settings.answer.agent:
        return "An agent gets the task, the memories above, the files and the last test's output."
    if shown.run.settings.answer.answerer.prompt is None:
        return "The answerer is model-free, so there was no prompt."
    if retrieval is None:
        return "No search was completed, so there was no prompt."
    if any(hit.ref not in shown.memories for hit in retrieval.injected):
        return "Its memories are no longer on record."
    return None


def prompt(shown: Shown) -> list[dict[str, str]] | None:
    """Rendered again by the code that sent it."""
    template, retrieval = shown.run.settings.answer.answerer.prompt, shown.outcome.retrieval
    if template is None or retrieval is None or why_no_prompt(shown):
        return None
    memories = [shown.memories[hit.ref] for hit in retrieval.injected]
    fields = context.fields(shown.outcome.question, memories, shown.run.settings.benchmark)
    return prompts.render(template.text, fields)


def status(shown: Shown) -> str:
    """`failed` is kept for faults, so a wrong answer has another word."""
    outcome = shown.outcome
    if outcome.score is None:
        is_done = shown.run.settings.retrieval_only and outcome.retrieval
        return "failed" if outcome.error else "searched" if is_done else "pending"
    return "passed" if outcome.score.passed else "missed"
