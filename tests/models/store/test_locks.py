"""A command that stays in mid-transaction, beside workers and other commands."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import text

from models.db.connection import connect
from models.errors import BadInput
from models.store.archive import deletion, imports
from models.store.queue import locks, shards, status, sweeps
from orchestrator.planning import rerun
from orchestrator.planning.request import Request
from orchestrator.planning.submit import submit
from tests.builders import outcome, own_benchmark, run_results
from tests.faults.gates import GatedProvider
from tests.harness import role, until


@pytest.fixture
def engine(memsweep):
    engine = connect(memsweep.database_url, connections=3)
    with memsweep.entered():
        yield engine
    engine.dispose()


@pytest.fixture
def provider():
    with GatedProvider() as server:
        yield server


def submitted(db, file):
    """For a `run` that has no worker, so that the shared one leaves it alone."""
    return submit(db, Request(file), shared=False, check_keys=False).sweep


def deleted(db, name):
    deletion.delete_sweep(db, sweeps.named(db, name), leave_memories=False)


def stored_and_cancelled(engine, file):
    with engine.begin() as db:
        shards.cancel(db, submitted(db, file).id)
    return file.stem


def overlapping(memsweep, engine, first, second):
    """Commits `first` only once `second` waits for it. Returns what `second` does."""

    def transact():
        with engine.begin() as db:
            return second(db)

    with ThreadPoolExecutor() as pool:
        with engine.begin() as db:
            first(db)
            later = pool.submit(transact)
            pid = db.scalar(text("SELECT pg_backend_pid()"))
            until(
                lambda: memsweep.sql(
                    "SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))", pid
                )
            )
        return later.result()


def test_a_sweep_finishes_beside_a_suspended_submit_rerun_import_and_delete(memsweep, engine, tmp_path):
    new, resubmitted, failed, doomed, other = (
        memsweep.sweep(benchmark=own_benchmark(tmp_path, 1)) for _ in range(5)
    )
    for file in (resubmitted, failed, doomed):
        stored_and_cancelled(engine, file)

    with engine.connect() as db:
        submitted(db, new)
        submitted(db, resubmitted)
        assert rerun.rerun(db, rerun.reread(db, sweeps.named(db, failed.stem)).sweep, None, None, None)
        imports.save(db, f"{new.stem}-imported", run_results([outcome(1, key=new.stem)]), {})
        deleted(db, doomed.stem)

        process = memsweep.start("run", other, "--workers", 0, "--no-flower")

        assert process.wait(90) == 0, process.log.read_text()


@pytest.mark.slow
def test_shards_of_a_locked_sweep_give_up_their_slots_and_repeat_no_call(
    memsweep, engine, provider, tmp_path
):
    file = memsweep.sweep(benchmark=own_benchmark(tmp_path, 5), answerer=role(provider, "answerer"))
    provider.hold("answer")
    memsweep("submit", file)
    until(lambda: len(provider.calls) == 5)  # More shards than the worker has threads.

    with engine.connect() as db:
        locks.change_sweep(db, file.stem)
        provider.release("answer")
        sweep_id = sweeps.named(db, file.stem).id
        until(lambda: not status.shard_ids(db, sweep_id, ["running"]))
        memsweep.run(memsweep.sweep(benchmark=own_benchmark(tmp_path, 1)))
        assert len(status.shard_ids(db, sweep_id, ["ready"], "answer")) == 5

    until(lambda: memsweep.status(file.stem)["state"] == "done")
    assert (provider.count(), memsweep.report(file.stem)["scored"]) == (5, 5)


def test_only_a_command_that_holds_rows_of_running_shards_may_not_idle(memsweep, db, tmp_path):
    file, limit = (
        memsweep.sweep(benchmark=own_benchmark(tmp_path, 1)),
        "SHOW idle_in_transaction_session_timeout",
    )
    (ingest,) = status.shard_ids(db, submitted(db, file).id, ["ready"])
    assert db.scalar(text(limit)) == "0"

    shards.claim(db, ingest, "worker", timedelta(minutes=1))
    submitted(db, file)

    assert db.scalar(text(limit)) == "5s"


def test_two_shards_that_finish_at_once_ready_those_that_need_both(memsweep, engine, tmp_path):
    with engine.begin() as db:
        id = submitted(
            db, memsweep.sweep(benchmark=own_benchmark(tmp_path, 2), arms={"whole": {"answer_after": "all"}})
        ).id
        one, two = (
            shards.claim(db, each, "w", timedelta(minutes=1)) for each in status.shard_ids(db, id, ["ready"])
        )

    overlapping(memsweep, engine, lambda db: shards.finish(db, one), lambda db: shards.finish(db, two))

    with engine.connect() as db:
        assert len(status.shard_ids(db, id, ["ready"], "answer")) == 2


def test_of_two_imports_or_submits_of_one_name_the_second_sees_the_first(memsweep, engine, tmp_path):
    file = memsweep.sweep(benchmark=own_benchmark(tmp_path, 2))

    def submit_it(db):
        return submit(db, Request(file), shared=False, check_keys=False).new_shards

    def import_it(db):
        imports.save(db, f"{file.stem}-imported", run_results([outcome(1)]), {})

    assert overlapping(memsweep, engine, submit_it, submit_it) == 0
    with pytest.raises(BadInput, match="exists"):
        overlapping(memsweep, engine, import_it, import_it)


def test_a_conversation_outlives_a_deletion_only_while_a_sweep_uses_it(memsweep, engine, tmp_path):
    benchmark = own_benchmark(tmp_path, 2)
    one, two, three = (memsweep.sweep(benchmark=benchmark) for _ in range(3))
    count = "SELECT count(*) FROM questions"
    ((before,),) = memsweep.sql(count)
    stored_and_cancelled(engine, one)

    # The submit finds the conversations being deleted, and stores them again.
    sweep = overlapping(memsweep, engine, lambda db: deleted(db, one.stem), lambda db: submitted(db, two))
    with engine.begin() as db:
        shards.cancel(db, sweep.id)
    with engine.begin() as submitting:
        shards.cancel(submitting, submitted(submitting, three).id)
        with engine.begin() as db:
            deleted(db, two.stem)
    assert memsweep.sql(count) == [(before + 2,)]

    stored_and_cancelled(engine, one)
    overlapping(memsweep, engine, lambda db: deleted(db, one.stem), lambda db: deleted(db, three.stem))
    assert memsweep.sql(count) == [(before,)]
