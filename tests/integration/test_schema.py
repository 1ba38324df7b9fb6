"""The schema that the migrations make, and the fence around a shard's rows."""

from datetime import timedelta
from importlib.resources import files

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from models import database, tables
from models.results import Extraction
from models.store import outputs, shards
from orchestrator import stack
from orchestrator.submit import submit

MINUTE = timedelta(minutes=1)


@pytest.fixture
def db(memsweep):
    """A transaction that is never committed, so that the shared worker sees none of it."""
    with memsweep.entered(), stack.database().connect() as connection:
        yield connection


@pytest.fixture
def shard(memsweep, db):
    file = memsweep.sweep(benchmark={"name": "sample", "conversations": "0"})
    sweep = submit(db, file, (), shared=True, check_keys=False).sweep
    return db.scalar(tables.shards.select().filter_by(sweep_id=sweep.id, state="ready"))


def test_the_migrations_give_exactly_the_declared_tables(db):
    context = MigrationContext.configure(db, opts={"compare_server_default": True})
    assert compare_metadata(context, tables.metadata) == []


def test_the_named_schema_is_the_newest_migration():
    assert ScriptDirectory(str(files("models") / "migrations")).get_heads() == [database.SCHEMA]


def test_a_newer_schema_is_refused_with_what_to_do(memsweep):
    memsweep.sql("UPDATE alembic_version SET version_num = '9999'")
    try:
        refusal = memsweep("status", code=2).err
    finally:
        memsweep.sql("UPDATE alembic_version SET version_num = %s", database.SCHEMA)

    assert "schema is 9999" in refusal and "Upgrade memsweep" in refusal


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
