"""Storing a run that was made elsewhere. It gets outputs and no shards, so nothing of it can be rerun."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, Table, exists, select

from models.benchmark import Conversation
from models.bundle import HeldScope, Record
from models.db import tables
from models.errors import BadInput
from models.results import Ingest, Outcome, Run, RunResults
from models.settings import Stage, digest
from models.store.content import conversations
from models.store.content.outputs import row_of
from models.store.queue import locks, plans, sweeps
from models.store.rows import among, insert_new, pages, values_of

_LONGEST_KEY = 400  # Characters. An index entry must fit a third of a page.


def save(db: Connection, name: str, results: RunResults, records: Mapping[str, Record]) -> Run:
    """Adds the run to the sweep `name`. Without records, its conversations are its questions alone."""
    asked: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in results.outcomes:
        asked[outcome.conversation].append(outcome)
    keys = (key for outcome in results.outcomes for key in (outcome.question.key, outcome.conversation))
    if len(key := max(keys, key=len, default="")) > _LONGEST_KEY:
        raise BadInput(f"The id or group {key[:40]!r}... is over {_LONGEST_KEY} characters. Shorten it.")
    run = _new_run(db, name, results.run)
    insert_new(db, tables.fingerprints, map(values_of, results.fingerprints))
    ingests = {each.conversation: each for each in results.ingests}

    def conversation(key: str) -> Conversation:
        if records:
            return records[key].conversation
        return Conversation(run.tier, key, (), tuple(outcome.question for outcome in asked[key]))

    for page in pages(asked, lambda key: conversations.count_rows(conversation(key))):
        stored = dict(zip(page, conversations.store_all(db, list(map(conversation, page))), strict=True))
        _save_parts(db, run, stored, asked, ingests, records)
    return run


def _save_parts(
    db: Connection,
    run: Run,
    stored: Mapping[str, conversations.Stored],
    asked: Mapping[str, Sequence[Outcome]],
    ingests: Mapping[str, Ingest],
    records: Mapping[str, Record],
) -> None:
    stages: dict[str, tuple[Stage, ...]] = {
        key: ("ingest", "answer", "judge") if key in ingests else ("answer", "judge") for key in stored
    }
    outputs = {
        (key, stage): {
            "key": digest("import", run.id, key, stage),
            "stage": stage,
            "conversation_id": stored[key][0],
            "cause": _cause(stage, asked[key]),
        }
        for key in stored
        for stage in stages[key]
    }
    insert_new(db, tables.outputs, outputs.values())
    new = among(tables.outputs.c.key, [row["key"] for row in outputs.values()])
    ids = {key: id for key, id in db.execute(select(*tables.outputs.c["key", "id"]).where(new))}
    # Each table stands after those that it refers to.
    rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    for key, (conversation_id, question_ids) in stored.items():
        link = {stage: ids[str(outputs[key, stage]["key"])] for stage in stages[key]}
        rows[tables.parts].append(
            {"run_id": run.id, "conversation_id": conversation_id, "ingest_id": link.get("ingest")}
            | {"answer_id": link["answer"], "judge_id": link["judge"]}
            | {"question_ids": [question_ids[outcome.question.key] for outcome in asked[key]]}
        )
        made = [row for o in asked[key] for row in _of_question(link, question_ids[o.question.key], o)]
        if ingest := ingests.get(key):
            made += [(tables.extractions, row_of(link["ingest"], None, e)) for e in ingest.extractions]
            embedded = {link["ingest"]: ingest.embeddings, link["answer"]: ingest.query_embeddings}
            made += [
                (tables.embeddings, values_of(usage, output_id=output_id, key=f"{place:09}"))
                for output_id, usages in embedded.items()
                for place, usage in enumerate(usages)
            ]
            made += [
                (tables.metered_calls, values_of(each, output_id=link["ingest"], id=UUID(int=place)))
                for place, each in enumerate(ingest.metered)
            ]
            if scope := records[key].scope:
                made += _of_scope(link["ingest"], scope, ingest)
        for table, row in made:
            rows[table].append(row)
    for table, values in rows.items():
        insert_new(db, table, values)


def _new_run(db: Connection, name: str, run: Run) -> Run:
    locks.change_sweep(db, name)
    run = replace(run, sweep=name)
    if sweep := sweeps.find(db, name):
        if sweep.source or db.scalar(select(exists().where(tables.shards.c.sweep_id == sweep.id))):
            raise BadInput(f"The sweep {name} exists, and was not imported. Choose another --name.")
        if run.name in {earlier.name for earlier in sweeps.runs_of(db, sweep)}:
            raise BadInput(f"The run {run.name} exists. Choose another --name.")
    id = plans.save_run(db, sweeps.find_or_add(db, name).id, run.arm, run.tier, run.repeat, run.settings)
    return replace(run, id=id)


def _cause(stage: Stage, outcomes: Sequence[Outcome]) -> str | None:
    """What stopped the whole stage: an error that no answer or verdict of the question carries."""
    for outcome in outcomes:
        own = {"answer": outcome.answer, "judge": any(verdict.error for verdict in outcome.verdicts)}
        if outcome.stage == stage and not own.get(stage):
            return outcome.cause
    return None


def _of_question(
    link: Mapping[Stage, int], id: int, outcome: Outcome
) -> Iterator[tuple[Table, dict[str, Any]]]:
    if outcome.retrieval:
        yield tables.retrievals, row_of(link["answer"], id, outcome.retrieval)
    if outcome.answer:
        yield tables.answers, row_of(link["answer"], id, outcome.answer)
    for attempt in outcome.attempts:
        yield tables.task_attempts, values_of(attempt, output_id=link["answer"], question_id=id)
    for verdict in outcome.verdicts:
        yield tables.verdicts, row_of(link["judge"], id, verdict)
    if outcome.score:
        yield tables.scores, row_of(link["judge"], id, outcome.score)


def _of_scope(output_id: int, scope: HeldScope, ingest: Ingest) -> Iterator[tuple[Table, dict[str, Any]]]:
    # A new name, since the scope in the backend still belongs to the database that wrote it.
    name = f"imported-{output_id}"
    yield (
        tables.scopes,
        {"name": name, "output_id": output_id, "round": 0, "state": "complete" if scope.complete else "open"}
        | {"written": scope.written, "intended": scope.written, "write_ms": scope.write_ms}
        | {"listing_complete": scope.listing_complete, "notes": ingest.notes, "warnings": ingest.warnings}
        | {
            "census": list(map(astuple, ingest.census)),
            "chunks_without_memories": ingest.chunks_without_memories,
            "metered": ingest.is_metered,
            "tokens": ingest.tokens,
        },
    )
    for memory in scope.memories:
        yield tables.memories, values_of(memory, scope=name)
