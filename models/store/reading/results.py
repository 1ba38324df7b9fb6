"""Reading a run back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Row, any_, func, select

from models.db import tables
from models.db.tables import conversations, memories, parts, shards
from models.filters import Tally
from models.results import Answer, Ingest, Outcome, Run, RunResults, Verdict
from models.settings import STAGES
from models.store.content import builtin, fingerprints, metered, outputs, scopes, task_attempts
from models.store.content import conversations as content
from models.store.rows import among, pages, prefer_indexes


def read(db: Connection, run: Run) -> RunResults:
    prefer_indexes(db)
    query = select(parts, conversations.c.key, conversations.c.digest).join(conversations)
    # Numeric keys in numeric order, whenever each conversation joined the run.
    query = query.order_by(func.length(conversations.c.key), conversations.c.key.collate("C"))
    rows = db.execute(query.where(parts.c.run_id == run.id)).all()
    ingested = [part for part in rows if part.ingest_id is not None]
    ingests = tuple(each for page in pages(ingested) for each in _ingests(db, run, page))
    paged = pages(rows, lambda part: len(part.question_ids))
    outcomes = tuple(each for page in paged for each in _outcomes(db, run, page))
    digests = {part.key: part.digest for part in ingested}
    return RunResults(run, outcomes, ingests, fingerprints.of_run(db, run.id), digests)


def read_around(db: Connection, run: Run, question_key: str) -> RunResults | None:
    """Only the conversation that has this question, in a time that does not grow with the run."""
    prefer_indexes(db)
    asked = (tables.questions.c.key == question_key) & (tables.questions.c.id == any_(parts.c.question_ids))
    query = select(parts, conversations.c.key).select_from(parts.join(conversations).join(tables.questions))
    if not (rows := db.execute(query.where(parts.c.run_id == run.id, asked).limit(1)).all()):
        return None
    ingests = _ingests(db, run, [part for part in rows if part.ingest_id is not None])
    return RunResults(run, tuple(_outcomes(db, run, list(rows))), tuple(ingests))


def _outcomes(db: Connection, run: Run, rows: list[Row[Any]]) -> Iterator[Outcome]:
    answer_ids, judge_ids = [part.answer_id for part in rows], [part.judge_id for part in rows]
    questions = content.questions_by_id(db, [id for part in rows for id in part.question_ids])
    retrievals, answers = outputs.retrievals(db, *answer_ids), outputs.answers(db, *answer_ids)
    verdicts, scores = outputs.verdicts(db, *judge_ids), outputs.scores(db, *judge_ids)
    attempts = task_attempts.of_outputs(db, *answer_ids) if run.settings.answer.agent else {}
    used = [part.ingest_id for part in rows] + answer_ids + judge_ids
    failed = select(shards.c.id, shards.c.cause).where(among(shards.c.id, used), shards.c.state == "failed")
    causes = {id: cause for id, cause in db.execute(failed)}
    imported = select(*tables.outputs.c["id", "cause"]).where(among(tables.outputs.c.id, used))
    causes |= {id: cause for id, cause in db.execute(imported) if cause}
    for part in rows:
        stopped = {stage: causes.get(part._mapping[f"{stage}_id"]) for stage in STAGES}
        for id in sorted(part.question_ids):
            answer, items = answers.get(id), tuple(verdicts.get(id, {}).values())
            is_done = id in scores or (part.judge_id is None and id in retrievals)
            error = None if is_done else _error(answer, items, stopped)
            found = (retrievals.get(id), answer, items, scores.get(id), error, tuple(attempts.get(id, ())))
            yield Outcome(part.key, questions[id], *found)


def _error(
    answer: Answer | None, verdicts: tuple[Verdict, ...], stopped: dict[Any, str | None]
) -> str | None:
    """Why an unscored question failed, at the earliest stage that did. None if it is still to come."""
    causes = {
        "ingest": stopped["ingest"],
        "answer": answer.error if answer else stopped["answer"],
        "judge": next((verdict.error for verdict in verdicts if verdict.error), stopped["judge"]),
    }
    return next((f"{stage}: {cause}" for stage, cause in causes.items() if cause), None)


def _ingests(db: Connection, run: Run, rows: list[Row[Any]]) -> Iterator[Ingest]:
    ids = [part.ingest_id for part in rows]
    extractions, in_use = outputs.extractions_by_output(db, *ids), scopes.rows_in_use(db, ids)
    calls = builtin.calls(db, ids + [part.answer_id for part in rows])
    held = select(memories.c.scope, memories.c.kind, func.count(memories.c.id.distinct()))
    held = held.where(among(memories.c.scope, [scope.name for scope in in_use.values()]), memories.c.stored)
    kinds: dict[str, dict[str, int]] = defaultdict(dict)
    for name, kind, count in db.execute(held.group_by(memories.c.scope, memories.c.kind)):
        kinds[name][kind or "unknown"] = count
    links = {part.key: (part.ingest_id, part.answer_id, part.cleanup_id) for part in rows}
    has_meter = run.settings.ingest.backend.meter is not None
    seen = metered.by_output(db, [id for each in links.values() for id in each]) if has_meter else {}
    for part in rows:
        embedded, asked = tuple(calls[part.ingest_id]), tuple(calls[part.answer_id])
        extracted = tuple(extractions[part.ingest_id])
        empty = Ingest(part.key, False, 0, 0, {}, extracted, embeddings=embedded, query_embeddings=asked)
        scope = in_use.get(part.ingest_id)
        if has_meter:
            own = tuple(each for id in links[part.key] for each in seen[id])
            empty = replace(empty, metered=own, is_metered=scope is None or scope.metered)
        yield empty if scope is None else _with_scope(empty, scope, kinds[scope.name])


def _with_scope(ingest: Ingest, scope: Row[Any], kinds: dict[str, int]) -> Ingest:
    return replace(
        ingest,
        complete=scope.state == "complete",
        chunks=scope.written,
        write_ms=scope.write_ms,
        memories=kinds,
        notes=tuple(scope.notes or ()),
        census=tuple(Tally(*each) for each in scope.census or ()),
        warnings=tuple(scope.warnings or ()),
        chunks_without_memories=scope.chunks_without_memories,
        tokens=scope.tokens,
    )
