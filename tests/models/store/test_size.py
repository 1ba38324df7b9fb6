"""Work that must grow no faster than the sweep, counted in statements, rows and parameters."""

from datetime import timedelta

import pytest
from sqlalchemy import event, func, select, text

from models.db import tables
from models.store.archive import bundles, deletion, imports
from models.store.content import conversations, outputs
from models.store.queue import dispatch, shards, status, sweeps
from models.store.reading import results
from orchestrator.infrastructure import connections
from orchestrator.planning.request import Request
from orchestrator.planning.submit import submit
from tests.builders import outcome, own_benchmark, run_results

MORE_THAN_A_STATEMENT_BINDS = range(-70_000, 0)


@pytest.fixture
def submitted(memsweep, db, tmp_path):
    def submit_one(count, **settings):
        file = memsweep.sweep(benchmark=own_benchmark(tmp_path, count), **settings)
        return submit(db, Request(file), shared=True, check_keys=False).sweep

    return submit_one


def end(db, shard_id, cause=None):
    shards.finish(db, shards.claim(db, shard_id, "worker", timedelta(minutes=1)), cause)


def test_every_foreign_key_leads_an_index(db):
    unindexed = """
        SELECT conname FROM pg_constraint WHERE contype = 'f' AND NOT EXISTS (
            SELECT FROM pg_index WHERE indrelid = conrelid AND indkey[0] = conkey[1] AND indpred IS NULL
        )
    """
    assert db.scalars(text(unindexed)).all() == []


def test_no_command_makes_a_statement_or_a_parameter_for_each_conversation(db, submitted):
    made = []

    @event.listens_for(db, "before_cursor_execute")
    def note(_connection, _cursor, statement, *_):
        made.append(statement.count("%("))

    def life(count):
        made.clear()
        sweep = submitted(count)
        shards.cancel(db, sweep.id)
        shards.rerun(db, sweep.id, status.shard_ids(db, sweep.id, ["cancelled"]))
        whole = bundles.read(db, sweeps.runs_of(db, sweep)[0])
        imports.save(db, f"{sweep.name}-copy", whole.results, whole.records)
        shards.cancel(db, sweep.id)
        for name in (sweep.name, f"{sweep.name}-copy"):
            deletion.delete_sweep(db, sweeps.named(db, name), leave_memories=False)
        return list(made)

    assert life(3) == life(30)


def test_rerunning_and_reading_take_any_number_of_ids(db, submitted):
    sweep = submitted(1)
    shards.cancel(db, sweep.id)

    shards.rerun(db, sweep.id, [*MORE_THAN_A_STATEMENT_BINDS, *status.shard_ids(db, sweep.id, ["cancelled"])])

    assert status.of(db, sweep).state == "running"
    assert conversations.questions_by_id(db, MORE_THAN_A_STATEMENT_BINDS) == {}
    assert outputs.answers(db, *MORE_THAN_A_STATEMENT_BINDS) == {}


def test_a_run_of_several_pages_comes_back_as_it_was_imported(db):
    outcomes = [outcome(n % 2, key=f"q{n}", conversation=str(n), answer="Oslo") for n in range(2100)]

    run = imports.save(db, "paged", run_results(outcomes), {})

    assert list(results.read(db, run).outcomes) == outcomes


@pytest.mark.slow
def test_a_dispatch_reads_the_shards_that_it_sends_and_not_all_that_are_ready(alone, tmp_path):
    read = text("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'shards'")
    alone("submit", alone.sweep(benchmark=own_benchmark(tmp_path, 2000)))
    alone.sql("ANALYZE")
    with alone.entered(), connections.database().connect() as db:
        dispatch.announce(db, "worker", [dispatch.Pool("ingest")], 8, timedelta(minutes=1))
        before = db.scalar(read)

        sent = dispatch.mark_sent(db)

        assert db.scalar(read) - before < 100
        assert [each.title.split(" · ")[1] for each in sent] == [f"conversation {n}" for n in range(1, 9)]


def test_with_answer_after_all_each_stage_waits_for_the_whole_of_the_one_before(db, submitted):
    arms = {"few": {"top_k": 1, "answer_after": "all"}, "many": {"answer_after": "all"}}
    sweep = submitted(3, arms=arms)

    def ready(stage, arm=None):
        return sorted(status.shard_ids(db, sweep.id, ["ready"], stage, arm))

    edges = select(func.count()).join_from(
        tables.needs, tables.shards, tables.needs.c.shard_id == tables.shards.c.id
    )
    assert (
        db.scalar(edges.where(tables.shards.c.sweep_id == sweep.id)) == 3 * 2 * 3
    )  # Conversations, arms, stages.
    first, second, third = ready("ingest")
    end(db, third)
    end(db, second, "it broke")
    end(db, first)
    assert ready("answer") == []
    shards.rerun(db, sweep.id, [second])
    assert ready("answer") == []
    end(db, second)
    *answers, last = ready("answer", "few") + ready("answer", "many")
    assert len(answers) == 5

    for each in answers:
        end(db, each)
    assert (len(ready("judge")), ready("cleanup")) == (5, [])
    end(db, last)
    assert len(ready("cleanup")) == 3
