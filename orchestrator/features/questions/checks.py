"""Checking drafts as an ordinary sweep, with the user's own answerer and judge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from models.benchmark import Conversation, Message, Question
from models.errors import BadInput
from models.memory import estimate_tokens
from models.results import Outcome, Run
from models.settings import RunSettings
from models.store.content import conversations
from models.store.queue import locks, plans, shards, status, sweeps
from models.store.queue.plans import Subject
from models.store.reading import results
from models.sweep_file import ArmSection, Filters, SweepFile
from orchestrator.benchmarks.custom.loader import TIER
from orchestrator.features.questions.drafts import Draft
from orchestrator.features.questions.excerpts import ABSTENTION, History, pieces
from orchestrator.planning import freeze, steps
from worker.llm.cost import context_window

# By arm: whether a good question passes there, and why any other is dropped.
_EXPECTED = {
    "evidence": (True, "wrong_from_evidence"),
    "no-memory": (False, "right_without_memory"),
    "later": (True, "changed_later"),
    "search": (True, "answer_found"),
}
_SEARCH_HITS, _SEARCH_TOKENS = 30, 16_000
_LATER_HITS = 8
_LATER = "-later"  # Ends the id of a question that has the later messages as evidence too.


def arms(file: SweepFile) -> dict[str, RunSettings]:
    sections = {
        "evidence": ArmSection(control="oracle"),
        "no-memory": ArmSection(control="none"),
        "later": ArmSection(control="oracle"),
        "search": ArmSection(top_k=_SEARCH_HITS, allow_empty=True),
    }
    frozen = freeze.arms(
        file.model_copy(update={"arms": sections, "filters": Filters(), "keep_memories": False})
    )
    answer = frozen["search"].answer
    window = answer.answerer.context_length or context_window(answer.answerer.name)
    tokens = min(_SEARCH_TOKENS, window // 2) if window else _SEARCH_TOKENS
    limited = answer.model_copy(update={"context_tokens": tokens})
    return frozen | {"search": frozen["search"].model_copy(update={"answer": limited})}


def require_own(db: Connection, name: str) -> None:
    sweep = sweeps.find(db, name)
    if sweep and (sweep.source or any(run.arm not in _EXPECTED for run in sweeps.runs_of(db, sweep))):
        raise BadInput(f"The sweep {name} exists, and did not check questions. Change `name` in the file.")


def queue(
    db: Connection,
    name: str,
    settings: Mapping[str, RunSettings],
    drafts: Mapping[int, Sequence[Draft]],
    **values: object,
) -> list[Run]:
    """`drafts` are by the id of their stored conversation. A second call resumes."""
    subjects: dict[str, list[Subject]] = {arm: [] for arm in settings}
    tokens = settings["search"].answer.context_tokens or 0
    for written_for, each in drafts.items():
        if kept := [draft for draft in each if draft.is_kept]:
            messages, starts = _in_pieces(conversations.said(db, written_for))
            key, history = kept[0].conversation, History(messages)
            asked = [check for draft in kept for check in _checks(draft, starts, history, tokens)]
            questions = tuple({question.key: question for _, question in asked}.values())
            id, question_ids = conversations.store(db, Conversation(TIER, key, messages, questions))
            for arm in settings:
                if ids := sorted(question_ids[question.key] for its_arm, question in asked if its_arm == arm):
                    subjects[arm].append(Subject(id, key, tuple(ids)))
    locks.change_sweep(db, name)
    require_own(db, name)
    sweep = sweeps.find_or_add(db, name)
    for run in sweeps.runs_of(db, sweep):
        plans.unlink(db, run.id, keep=[each.conversation_id for each in subjects[run.arm]])
    steps.save_runs(db, sweep.id, settings, {(arm, TIER, 1): each for arm, each in subjects.items()}, {})
    shards.rerun(db, sweep.id, status.shard_ids(db, sweep.id, ["failed", "cancelled"]))
    sweeps.resume(db, sweep.id, **values)
    return sweeps.runs_of(db, sweep)


def _in_pieces(said: Iterable[Message]) -> tuple[tuple[Message, ...], list[int]]:
    """With each message's first piece. A check would have to skip a long message, and miss what it says."""
    messages: list[Message] = []
    starts = []
    for each in said:
        starts.append(len(messages))
        for piece in pieces(each.content) if each.content else [""]:
            messages.append(replace(each, position=len(messages), content=piece))
    return tuple(messages), starts


def _checks(
    draft: Draft, starts: Sequence[int], history: History, tokens: int
) -> Iterator[tuple[str, Question]]:
    """Each is an arm, and what it asks. Later messages of up to `tokens` are added to the evidence."""
    question = replace(draft.question, evidence=tuple((starts[each.position],) for each in draft.evidence))
    if question.category == ABSTENTION:
        yield "search", question
        return
    yield from (("evidence", question), ("no-memory", question))
    last = history.messages[question.evidence_positions[-1]]
    later: list[tuple[int]] = []
    for hit in history.search(f"{question.text} {last.content}"):
        # The answerer is shown a message together with one of its neighbours.
        around = history.messages[max(0, hit.position - 1) : hit.position + 2]
        size = sum(estimate_tokens(each.content) for each in around)
        if hit.position > last.position and size <= tokens and len(later) < _LATER_HITS:
            later.append((hit.position,))
            tokens -= size
    if later:
        yield "later", replace(question, key=question.key + _LATER, evidence=(*question.evidence, *later))


def applied(db: Connection, runs: Sequence[Run], drafts: Sequence[Draft]) -> list[Draft]:
    outcomes: dict[str, dict[str, Outcome]] = defaultdict(dict)
    for run in runs:
        for outcome in results.read(db, run).outcomes:
            outcomes[outcome.question.key.removesuffix(_LATER)][run.arm] = outcome
    return [_checked(draft, outcomes[draft.question.key]) if draft.is_kept else draft for draft in drafts]


def _checked(draft: Draft, by_arm: Mapping[str, Outcome]) -> Draft:
    error = None
    for arm, (should_pass, reason) in _EXPECTED.items():
        if (outcome := by_arm.get(arm)) is None:
            continue
        if outcome.score is None:
            error = outcome.cause or "it has not been checked yet"
            continue
        is_right, is_wrong = outcome.score.value == 1, not outcome.score.passed  # Half credit is neither.
        if not (is_right if should_pass else is_wrong):
            return replace(draft, dropped=reason)
    return replace(draft, error=error)
