"""A shard's rows: the fence around them, and reading them back."""

from datetime import datetime, timedelta

import pytest

from models.benchmark import Conversation, Message
from models.db import tables
from models.memory import Memory
from models.results import Extraction, Fingerprint, Retrieval
from models.settings import BackendSettings
from models.store.content import conversations, fingerprints, outputs, scopes
from models.store.queue import shards, status, sweeps
from orchestrator.planning.request import Request
from orchestrator.planning.submit import submit

MINUTE = timedelta(minutes=1)


@pytest.fixture
def shard(memsweep, db):
    file = memsweep.sweep(benchmark={"name": "sample", "conversations": "0"})
    sweep = submit(db, Request(file), shared=True, check_keys=False).sweep
    return db.scalar(tables.shards.select().filter_by(sweep_id=sweep.id, state="ready"))


def test_a_second_claim_of_a_shard_does_nothing(db, shard):
    lease = shards.claim(db, shard, "first", MINUTE)

    assert shards.claim(db, shard, "second", MINUTE) is None
    assert shards.held(db, [lease]) == {lease}


def test_a_stale_token_can_neither_commit_a_result_nor_end_the_shard(db, shard):
    stale = shards.claim(db, shard, "first", -MINUTE)
    shards.reap(db)
    fresh = shards.claim(db, shard, "second", MINUTE)
    entries = [outputs.Entry(stale, Extraction(0, ("old",))), outputs.Entry(fresh, Extraction(1, ("new",)))]

    assert outputs.commit(db, entries) == [False, True]
    shards.finish(db, stale)

    assert list(outputs.extractions(db, shard)) == [1]
    assert shards.held(db, [stale, fresh]) == {fresh}


def test_a_stale_token_confirms_no_write_and_a_repeated_confirmation_counts_once(db, shard):
    stale = shards.claim(db, shard, "first", -MINUTE)
    scope = scopes.open_one(db, shard, 0, BackendSettings(name="builtin")).name
    shards.reap(db)
    fresh = shards.claim(db, shard, "second", MINUTE)
    old, new = Memory("1", "old"), Memory("2", "new\0", sources=(0, 1))

    with pytest.raises(shards.LeaseLost):
        scopes.confirm(db, stale, scope, 5, [old], 10, 6)
    for _ in range(2):
        scopes.confirm(db, fresh, scope, 1, [new], 10, 2)

    assert scopes.by_ref(db, scope, [old.ref, new.ref]) == {new.ref: new}
    row = db.execute(tables.scopes.select().filter_by(name=scope)).one()
    assert (row.written, row.intended, row.write_ms) == (1, 2, 10)


def test_searches_are_not_stored_once_another_arm_has_given_their_scope_up(db, shard):
    part = db.execute(tables.parts.select().filter_by(ingest_id=shard)).one()
    found = {part.question_ids[0]: Retrieval((), 1)}
    lost = scopes.open_one(db, shard, 0, BackendSettings(name="builtin")).name
    assert scopes.give_up(db, lost)
    fresh = scopes.open_one(db, shard, 1, BackendSettings(name="builtin")).name

    assert not outputs.commit_searches(db, part.answer_id, lost, found)
    assert outputs.retrievals(db, part.answer_id) == {}
    assert outputs.commit_searches(db, part.answer_id, fresh, found)
    assert not scopes.give_up(db, fresh)


def test_a_cancelled_shard_keeps_its_lease_until_it_is_handed_back(db, shard):
    lease = shards.claim(db, shard, "worker", MINUTE)
    sweep = sweeps.every(db)[-1]

    shards.cancel(db, sweep.id)

    assert shards.renew(db, {lease: shards.Heartbeat(0, waiting_for="nul\0")}, MINUTE) == {lease: True}
    shards.hand_back(db, lease)
    assert status.of(db, sweep).shards["cancelled"] == 4


@pytest.mark.parametrize(("stage", "must_stop"), [("ingest", False), ("judge", True)])
def test_a_rerun_spares_only_the_cancelled_shards_that_it_names(db, shard, stage, must_stop):
    lease, sweep = shards.claim(db, shard, "worker", MINUTE), sweeps.every(db)[-1]
    shards.cancel(db, sweep.id)

    shards.rerun(db, sweep.id, status.shard_ids(db, sweep.id, ["cancelled"], stage))

    assert shards.renew(db, {lease: shards.Heartbeat(0)}, MINUTE) == {lease: must_stop}


def test_a_message_comes_back_as_it_was_stored_whatever_its_characters(db):
    texts = ["", "\\N", "\\.", "tab\tline\nreturn\r\\", "nul\0 half\ud83d \uf8fe0041 \U0001f600"]
    said = tuple(Message(at, text, 0, text, text, datetime(1, 1, at + 1)) for at, text in enumerate(texts))

    id, _ = conversations.store(db, Conversation("tier", "key", said, ()))

    assert tuple(conversations.said(db, id)) == said


def test_of_two_judges_that_start_at_once_only_the_first_judges_the_run(memsweep, db):
    sweep = submit(db, Request(memsweep.sweep()), shared=True, check_keys=False).sweep
    mine = {"sweep_id": sweep.id, "stage": "judge"}
    db.execute(tables.shards.update().filter_by(**mine).values(state="ready"))
    one, two, *_ = db.execute(tables.shards.select().filter_by(**mine))
    intel, arm = (Fingerprint(name, {"hardware": name}, True) for name in ("intel", "arm"))
    lease, _ = (shards.claim(db, shard.id, "worker", MINUTE) for shard in (one, two))

    assert fingerprints.start_judging(db, one.run_id, one.id, intel) == intel
    assert fingerprints.start_judging(db, two.run_id, two.id, arm) == intel
    shards.hand_back(db, lease)  # It gave no verdict, so the run is free for another judge.
    assert fingerprints.start_judging(db, two.run_id, two.id, arm) == arm
