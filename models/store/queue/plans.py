"""Storing a sweep's steps: runs, their parts, and a shard for each output that is new to the sweep."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ARRAY, BigInteger, Connection, Text, delete, exists, func, literal, select, update
from sqlalchemy.dialects.postgresql import insert

from models.db import tables
from models.db.tables import conversations, needs, outputs, parts, runs, scopes, shards
from models.settings import UNITS, RunSettings, Stage
from models.store.queue import locks, readiness
from models.store.rows import among, insert_new, pages, prefer_indexes


@dataclass(frozen=True, slots=True)
class Subject:
    """A stored conversation, and the questions asked of it."""

    conversation_id: int
    key: str
    question_ids: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Step:
    key: str  # Equal keys are one output.
    stage: Stage
    queue: str
    total: int
    needs: tuple[str, ...] = ()
    replaces: str | None = None  # An answer step that differs only in its answerer. Its searches carry over.


@dataclass(frozen=True, slots=True)
class Part:
    run_id: int
    subject: Subject
    steps: tuple[Step, ...]
    borrowed: Mapping[str, int | None] = field(default_factory=dict)  # Links to other runs' outputs.


def save_run(db: Connection, sweep_id: int, arm: str, tier: str, repeat: int, settings: RunSettings) -> int:
    frozen = {
        "settings": settings.model_dump(mode="json"),
        "stage_by_stage": settings.answer.answer_after == "all",
        "version": settings.ingest.backend.version,
    }
    new = insert(runs).values(sweep_id=sweep_id, arm=arm, tier=tier, repeat=repeat, **frozen)
    saved = new.on_conflict_do_update(index_elements=["sweep_id", "arm", "tier", "repeat"], set_=frozen)
    return int(db.execute(saved.returning(runs.c.id)).scalar_one())


def unlink(db: Connection, run_id: int, keep: Collection[int] = ()) -> None:
    """From every conversation but those to `keep`. The next `save` drops the outputs that nothing links."""
    db.execute(delete(parts).where(parts.c.run_id == run_id, parts.c.conversation_id.not_in(keep)))


def subjects(db: Connection, run_id: int) -> list[Subject]:
    query = select(parts.c.conversation_id, conversations.c.key, parts.c.question_ids).join(conversations)
    rows = db.execute(query.where(parts.c.run_id == run_id).order_by(parts.c.conversation_id))
    return [Subject(id, key, tuple(question_ids)) for id, key, question_ids in rows]


def links(db: Connection, run_id: int) -> dict[int, dict[str, int]]:
    """By conversation, the outputs that a run's verdicts depend on."""
    rows = db.execute(select(parts).where(parts.c.run_id == run_id))
    return {row.conversation_id: {"ingest_id": row.ingest_id, "answer_id": row.answer_id} for row in rows}


def has_results(db: Connection, run_id: int, of: str) -> bool:
    """Whether a model role, or the backend, has a valid result in the run."""
    link, table, valid = {
        "backend": (parts.c.ingest_id, scopes, scopes.c.written > 0),
        "extractor": (parts.c.ingest_id, tables.extractions, tables.extractions.c.facts.is_not(None)),
        "answerer": (parts.c.answer_id, tables.answers, tables.answers.c.text.is_not(None)),
        "judge": (parts.c.judge_id, tables.verdicts, tables.verdicts.c.score.is_not(None)),
    }[of]
    return bool(db.scalar(select(exists().where(parts.c.run_id == run_id, table.c.output_id == link, valid))))


def known_outputs(db: Connection, sweep_id: int) -> dict[str, bool]:
    """The keys of a sweep's outputs, each with whether it is an ingest whose clean-up has begun."""
    cleanup = shards.alias("cleanup")
    due = exists().where(
        parts.c.ingest_id == outputs.c.id,
        cleanup.c.id == parts.c.cleanup_id,
        cleanup.c.state.not_in(("waiting", "cancelled")),
    )
    released = exists().where(
        scopes.c.output_id == outputs.c.id, scopes.c.released, scopes.c.state != "abandoned"
    )
    query = select(outputs.c.key, due | released).join(shards, shards.c.id == outputs.c.id)
    known = {key: gone for key, gone in db.execute(query.where(shards.c.sweep_id == sweep_id))}
    # An ingest that no run links any longer has lost its shard, and its key may be needed again.
    unlinked = select(outputs.c.key).where(released, ~exists().where(shards.c.id == outputs.c.id))
    return dict.fromkeys(db.scalars(unlinked), True) | known


def save(db: Connection, sweep_id: int, new_parts: Sequence[Part]) -> int:
    """Links each part to its outputs, making those that are new. Returns how many shards that made."""
    prefer_indexes(db)
    steps = {step.key: (step, part) for part in reversed(new_parts) for step in part.steps}
    ordered = [steps[key] for key in dict.fromkeys(step.key for part in new_parts for step in part.steps)]
    rows = (
        {"key": s.key, "stage": s.stage, "conversation_id": part.subject.conversation_id}
        for s, part in ordered
    )
    insert_new(db, outputs, rows)
    found = select(outputs.c.key, outputs.c.id).where(among(outputs.c.key, steps))
    ids = {key: id for key, id in db.execute(found)}
    known = set(db.scalars(select(shards.c.id).where(shards.c.sweep_id == sweep_id)))
    new = [(step, part) for step, part in ordered if ids[step.key] not in known]
    made = (
        {"id": ids[step.key], "sweep_id": sweep_id, "run_id": part.run_id, "state": "waiting"}
        | {"stage": step.stage, "queue": step.queue, "total": step.total}
        for step, part in new
    )
    insert_new(db, shards, made)
    _copy_searches(db, [(step.replaces, ids[step.key]) for step, _ in new if step.replaces])
    # The judge grades the answers that there are, even if others of the conversation failed.
    # One clean-up waits for the answers of every arm that shares its ingest, those added later too.
    cleanups = [(step, part) for part in new_parts for step in part.steps if step.stage == "cleanup"]
    edges = (
        {"shard_id": ids[step.key], "needed_id": ids[needed], "strict": step.stage != "judge"}
        for step, _ in new + cleanups
        for needed in step.needs
    )
    insert_new(db, needs, edges)
    for page in pages(new_parts):
        _link(db, page, ids)
    _drop_unlinked(db, sweep_id)
    readiness.start(db, sweep_id)
    return len(new)


def _copy_searches(db: Connection, moves: Sequence[tuple[str, int]]) -> None:
    """Each move is from an output's key to another output's id."""
    if not moves:
        return
    keys, ids = zip(*moves, strict=True)
    arrays = literal(list(keys), ARRAY(Text)), literal(list(ids), ARRAY(BigInteger))
    pairs = func.unnest(*arrays).table_valued("key", "id").render_derived()
    for table in (tables.retrievals, tables.embeddings, tables.metered_calls):
        copied = [column for column in table.c if column.name != "output_id"]
        rows = select(pairs.c.id, *copied).where(
            outputs.c.key == pairs.c.key, table.c.output_id == outputs.c.id
        )
        db.execute(insert(table).from_select([table.c.output_id, *copied], rows).on_conflict_do_nothing())


def _link(db: Connection, new_parts: Iterable[Part], ids: dict[str, int]) -> None:
    rows = [
        {"run_id": part.run_id, "conversation_id": part.subject.conversation_id}
        | {"question_ids": list(part.subject.question_ids)}
        | {f"{stage}_id": None for stage in UNITS}
        | dict(part.borrowed)
        | {f"{step.stage}_id": ids[step.key] for step in part.steps}
        for part in new_parts
    ]
    new = insert(parts)
    links = {f"{stage}_id": new.excluded[f"{stage}_id"] for stage in UNITS}
    db.execute(new.on_conflict_do_update(parts.primary_key, set_=links), rows)


def _drop_unlinked(db: Connection, sweep_id: int) -> None:
    """After a role with no result was changed, its old shards are no run's, or only another arm's."""
    owners: dict[int, int] = {}
    links = [parts.c[f"{stage}_id"] for stage in UNITS]
    of_sweep = select(parts.c.run_id, *links).join(runs).where(runs.c.sweep_id == sweep_id)
    for run_id, *linked in db.execute(of_sweep.order_by(runs.c.id.desc())):
        owners |= dict.fromkeys(linked, run_id)
    moved: dict[int | None, list[int]] = defaultdict(list)
    for id, run_id in db.execute(select(shards.c.id, shards.c.run_id).where(shards.c.sweep_id == sweep_id)):
        if owners.get(id) != run_id:
            moved[owners.get(id)].append(id)
    if moved:
        locks.limit_idling(db, sweep_id)
    if unlinked := moved.pop(None, None):
        db.execute(delete(shards).where(among(shards.c.id, unlinked)))
        # The record of a scope stays, since the backend may hold what was written to it.
        users = (~exists().where(link == outputs.c.id) for link in (*links, scopes.c.output_id))
        db.execute(delete(outputs).where(among(outputs.c.id, unlinked), *users))
    for run_id, ids in moved.items():
        db.execute(update(shards).where(among(shards.c.id, ids)).values(run_id=run_id))
