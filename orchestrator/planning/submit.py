"""Turning a sweep file into runs and shards, or bringing a stored sweep up to date with its file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from models.benchmark import Conversation
from models.errors import BadInput
from models.revisions import numbered
from models.settings import RunSettings, differences, is_after_search
from models.store.content import conversations
from models.store.queue import locks, plans, shards, status, sweeps
from models.store.queue.plans import Subject
from models.store.rows import pages
from models.sweep_file import SweepFile
from orchestrator.benchmarks import catalog
from orchestrator.planning import conflicts, controls, freeze, steps
from orchestrator.planning.earlier import frozen_arms, reused_name, reused_sweep
from orchestrator.planning.request import Request
from orchestrator.planning.steps import Place
from worker.tasks import sandbox

_CHARACTERS_PER_ROW = 2000


@dataclass(frozen=True, slots=True)
class Submission:
    sweep: sweeps.Sweep
    new_shards: int
    notes: tuple[str, ...]


def submit(db: Connection, request: Request, *, shared: bool, check_keys: bool) -> Submission:
    """In the caller's one transaction, so that bad input leaves nothing behind. May raise Conflict."""
    file = request.read()
    catalog.tiers(file.benchmark)
    arms = frozen_arms(db, file, request)
    calling = {name: each for name, each in arms.items() if each.retrieval_only == request.retrieval_only}
    if check_keys:
        freeze.require_keys(calling)
    if not shared:
        freeze.fetch_local(model for settings in calling.values() for model in settings.models.values())
        if any(each.answer.agent and each.answer.agent.sandbox != "none" for each in calling.values()):
            sandbox.require()
    wanted = _store_conversations(db, file, arms)
    locks.change_sweep(db, file.name)
    latest = sweeps.find(db, file.name) if request.revise else None
    if latest and not latest.source:
        raise BadInput(f"{file.name} was not made from a sweep file, so it cannot be revised. Change `name`.")
    sweep = sweeps.add_revision(db, latest) if latest else sweeps.find_or_add(db, file.name)
    reuse_id = _reused(db, file.reuse)
    new_shards, notes = _apply(db, sweep, file, arms, wanted, reuse_id)
    shards.rerun(db, sweep.id, status.shard_ids(db, sweep.id, ["cancelled"]))
    if request.retrieval_only and status.shard_ids(db, sweep.id, ["waiting", "ready", "running"], "judge"):
        raise BadInput(
            f"{sweep.name} has answers, and more are still to come, so it cannot be limited to searches.\n"
            f"Leave out --retrieval-only, or start a revision:\n  {replace(request, revise=True).command()}"
        )
    if latest:
        if status.of(db, latest).state in ("running", "paused"):
            old = numbered(latest.name)
            notes += (f"{old} is unfinished. To end it: memsweep cancel {old}",)
        sweeps.number_first_revision(db, file.name)
    values = {"reuse_id": reuse_id, "source": request.as_source(), "shared": shared}
    return Submission(_resume(db, sweep, file, **values, note=request.note or sweep.note), new_shards, notes)


def refresh(db: Connection, sweep: sweeps.Sweep, file: SweepFile, request: Request) -> Submission:
    """Applies a file's settings to the runs that its sweep has, and reads no benchmark data."""
    arms, stored = frozen_arms(db, file, request), sweeps.runs_of(db, sweep)
    wanted: dict[Place, list[Subject]] = {(r.arm, r.tier, r.repeat): [] for r in stored if r.arm in arms}
    reuse_id = _reused(db, file.reuse)
    try:
        new_shards, notes = _apply(db, sweep, file, arms, wanted, reuse_id)
    except conflicts.Conflict as conflict:
        raise conflict.with_advice(replace(request, revise=True).command()) from None
    return Submission(_resume(db, sweep, file, reuse_id=reuse_id), new_shards, notes)


def _resume(db: Connection, sweep: sweeps.Sweep, file: SweepFile, **values: object) -> sweeps.Sweep:
    limits = {"budget_usd": file.budget_usd, "outage_minutes": file.outage_minutes}
    return sweeps.save(db, sweep.name, **limits, **values)


def _store_conversations(
    db: Connection, file: SweepFile, arms: Mapping[str, RunSettings]
) -> dict[Place, list[Subject]]:
    tiers: dict[str, dict[str, list[Subject]]] = defaultdict(lambda: {arm: [] for arm in arms})
    loaded = controls.by_arm(arms, catalog.load(file.benchmark))
    for page in pages(loaded, lambda each: _weight(each[1].conversation)):
        stored = conversations.store_all(db, [chosen.conversation for _, chosen in page])
        for (names, chosen), (id, question_ids) in zip(page, stored, strict=True):
            asked = tuple(sorted(question_ids[question.key] for question in chosen.questions))
            for arm in names:
                tiers[chosen.conversation.tier][arm].append(Subject(id, chosen.conversation.key, asked))
    return {
        (arm, tier, repeat): subjects
        for repeat in range(1, file.repeats + 1)
        for tier, by_arm in tiers.items()
        for arm, subjects in by_arm.items()
    }


def _weight(conversation: Conversation) -> int:
    """In rows. A long message counts as several, so that a page of them still takes little memory."""
    characters = sum(len(message.content) for message in conversation.messages)
    return conversations.count_rows(conversation) + characters // _CHARACTERS_PER_ROW


def _apply(
    db: Connection,
    sweep: sweeps.Sweep,
    file: SweepFile,
    arms: Mapping[str, RunSettings],
    wanted: Mapping[Place, list[Subject]],
    reuse_id: int | None,
) -> tuple[int, tuple[str, ...]]:
    """Returns how many shards are new, and notes."""
    stored = {(run.arm, run.tier, run.repeat): run for run in sweeps.runs_of(db, sweep)}
    notes = freeze.retirements(arms)
    if file.reuse and reuse_id is None:
        notes.append(f"{file.reuse} does not exist yet, so no reply is reused.")
    altered: list[str] = []
    runs = {}
    # Runs that the file no longer names still follow their arm's settings, so that an arm stays one thing.
    for place in dict.fromkeys([*wanted, *(place for place in stored if place[0] in arms)]):
        settings, subjects = arms[place[0]], {subject.key: subject for subject in wanted.get(place, ())}
        if run := stored.get(place):
            earlier = plans.subjects(db, run.id)
            altered += conflicts.of_settings(db, run, settings)
            altered += conflicts.of_data(db, run, earlier, subjects)
            changed = differences(run.settings, settings)
            has_roles = not (run.settings.retrieval_only or settings.retrieval_only)
            notes += [
                f"{name} is now {new}; it had no result yet."
                for name, (_, new) in changed.items()
                if has_roles or not is_after_search(name)
            ]
            if subjects and any(subject.key not in subjects for subject in earlier):
                notes.append(
                    "warning: Old conversations that the file no longer names stay in the scores:\n"
                    f"{sum(each.key not in subjects for each in earlier):,} of them, in "
                    f'tier "{run.tier}". To leave them out, use `memsweep run --revise`.'
                )
            same = not changed and run.settings.ingest.keep_memories == settings.ingest.keep_memories
            if same and set(earlier).issuperset(subjects.values()):
                subjects = {}  # It has all its steps already.
            else:
                subjects = {subject.key: subject for subject in earlier} | subjects
        runs[place] = list(subjects.values())
    if altered:
        raise conflicts.Conflict(sweep.name, altered)
    if unnamed := [run.name for place, run in stored.items() if place not in wanted]:
        notes.append(f"The sweep keeps runs that the file no longer names: {', '.join(unnamed)}.")
    return steps.save_runs(db, sweep.id, arms, runs, stored), tuple(dict.fromkeys(notes))


def _reused(db: Connection, reuse: str | None) -> int | None:
    if reuse:
        locks.keep_sweep(db, reused_name(reuse))
    return reused_sweep(db, reuse)
