"""Checking drafts as an ordinary sweep, with the user's own answerer and judge."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from models.benchmark import Conversation
from models.errors import BadInput
from models.results import Outcome, Run
from models.settings import RunSettings
from models.store.content import conversations
from models.store.queue import locks, plans, shards, status, sweeps
from models.store.queue.plans import Subject
from models.store.reading import results
from models.sweep_file import ArmSection, Filters, SweepFile
from orchestrator.benchmarks.custom.loader import TIER
from orchestrator.features.questions.drafts import Draft
from orchestrator.features.questions.excerpts import ABSTENTION
from orchestrator.planning import freeze, steps
from worker.llm.cost import context_window

# By arm: whether a good question passes there, and why any other is dropped.
_EXPECTED = {
    "evidence": (True, "wrong_from_evidence"),
    "no-memory": (False, "right_without_memory"),
    "search": (True, "answer_found"),
}
_SEARCH_HITS, _SEARCH_TOKENS = 30, 16_000


def arms(file: SweepFile) -> dict[str, RunSettings]:
    sections = {
        "evidence": ArmSection(control="oracle"),
        "no-memory": ArmSection(control="none"),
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


def queue(
    db: Connection,
    name: str,
    settings: Mapping[str, RunSettings],
    drafts: Mapping[int, Sequence[Draft]],
    **values: object,
) -> list[Run]:
    """`drafts` are by the id of their stored conversation. A second call resumes."""
    subjects: dict[str, list[Subject]] = {arm: [] for arm in settings}
    for written_for, each in drafts.items():
        if asked := [draft for draft in each if draft.is_kept]:
            key, messages = asked[0].conversation, tuple(conversations.said(db, written_for))
            questions = tuple(draft.question for draft in asked)
            id, question_ids = conversations.store(db, Conversation(TIER, key, messages, questions))
            by_arm = defaultdict(list)
            for draft in asked:
                for arm in _arms_of(draft):
                    by_arm[arm].append(question_ids[draft.question.key])
            for arm, ids in by_arm.items():
                subjects[arm].append(Subject(id, key, tuple(sorted(ids))))
    locks.change_sweep(db, name)
    sweep = sweeps.find_or_add(db, name)
    earlier = sweeps.runs_of(db, sweep)
    if sweep.source or any(run.arm not in settings for run in earlier):
        raise BadInput(f"The sweep {name} exists, and did not check questions. Change `name` in the file.")
    for run in earlier:
        plans.unlink(db, run.id, keep=[each.conversation_id for each in subjects[run.arm]])
    steps.save_runs(db, sweep.id, settings, {(arm, TIER, 1): each for arm, each in subjects.items()}, {})
    shards.rerun(db, sweep.id, status.shard_ids(db, sweep.id, ["failed", "cancelled"]))
    sweeps.resume(db, sweep.id, **values)
    return sweeps.runs_of(db, sweep)


def applied(db: Connection, runs: Sequence[Run], drafts: Sequence[Draft]) -> list[Draft]:
    outcomes = {(run.arm, o.question.key): o for run in runs for o in results.read(db, run).outcomes}
    return [_checked(draft, outcomes) if draft.is_kept else draft for draft in drafts]


def _checked(draft: Draft, outcomes: Mapping[tuple[str, str], Outcome]) -> Draft:
    error = None
    for arm in _arms_of(draft):
        outcome, (should_pass, reason) = outcomes[arm, draft.question.key], _EXPECTED[arm]
        if outcome.score is None:
            error = outcome.cause or "it has not been checked yet"
        elif outcome.score.passed != should_pass:
            return replace(draft, dropped=reason)
    return replace(draft, error=error)


def _arms_of(draft: Draft) -> tuple[str, ...]:
    return ("search",) if draft.question.category == ABSTENTION else ("evidence", "no-memory")
