"""The real Graphiti package on a real FalkorDB, with a fake model and embedder behind it."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime
from importlib import metadata

import pytest
import redis

from models.errors import BadInput
from models.store.content.scopes import fresh_name
from tests.fakes.graphiti_model import asked_for, graphiti_reply
from tests.fakes.inner_models import InnerModels
from tests.harness import KEY, SAFE_ENVIRONMENT, role, until
from tests.peers.backends import MAY, drive, frozen, said
from tests.peers.falkordb_server import PASSWORD, falkordb, left_in
from tests.shared_data import shared
from worker.faults import Blocked, Exhausted, Invalid, Throttled, Transient

SCOPE = fresh_name()
OTHER = f"{SCOPE}-1"
JUNE = datetime(2023, 6, 9)
TOFU = "My cat is called Tofu. She sleeps all day long."


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with falkordb(tmp_path_factory.mktemp("falkordb")) as url:
        yield url


@pytest.fixture(autouse=True)
def url(_server, monkeypatch):
    for name, value in (SAFE_ENVIRONMENT | {"FALKORDB_URL": _server}).items():
        monkeypatch.setenv(name, value)
    yield _server
    with redis.Redis.from_url(_server) as client:
        client.execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", -1)
        for graph in client.execute_command("GRAPH.LIST"):
            client.execute_command("GRAPH.DELETE", graph)


@pytest.fixture
def models():
    with InnerModels() as server:
        server.script = replying()
        yield server


def replying(**instead):
    """A script that gives a status or a text in place of the replies of those classes, or of embeddings."""

    def script(kind, body):
        if kind == "embeddings":
            return instead.get(kind)
        return instead.get(asked_for(body)) or graphiti_reply(body)

    return script


def arm(models, **options):
    return {"backend": "graphiti", "api_key_env": "TEST_KEY", "options": {"base_url": models.url} | options}


def episodes(url, scope):
    with redis.Redis.from_url(url, protocol=2) as client:
        return client.execute_command("GRAPH.RO_QUERY", scope, "MATCH (e:Episodic) RETURN count(e)")[1][0][0]


def test_a_fact_has_its_sources_and_its_end_and_a_deleted_scope_leaves_nothing(models, url):
    texts = [("My dentist is Dr Hale.", MAY), (TOFU, MAY), (TOFU, JUNE), ("My dentist is Dr Pest.", JUNE)]

    async def write(graphiti):
        async def fill(scope, texts):
            drafts = (
                said(graphiti, at, text, role="Ana", time=time) for at, (text, time) in enumerate(texts)
            )
            return [len(await graphiti.add(scope, each)) for each in drafts]

        return await asyncio.gather(fill(SCOPE, texts), fill(OTHER, [("My dentist is Dr Other.", None)] * 2))

    async def read(graphiti):
        async with graphiti.searchable(SCOPE):
            hits = await graphiti.search(SCOPE, "Who is the dentist?", 50)
        assert hits[0].score > 1  # Which only the keyword search and the vector search give together.
        assert {hit.memory for hit in hits} == set((await graphiti.listing(SCOPE)).memories)
        assert ["dentist" in hit.memory.text for hit in hits] == [True, True, False, False]
        assert {(hit.memory.text, hit.memory.time, hit.memory.sources) for hit in hits} == {
            ("Ana: My dentist is Dr Hale. (true until 2023-06-09)", MAY, (0,)),
            ("Ana: My dentist is Dr Pest.", JUNE, (3,)),
            ("Ana: My cat is called Tofu.", MAY, (1, 2)),
            ("Ana: She sleeps all day long.", MAY, (1, 2)),
        }
        await graphiti.delete_scope(SCOPE)
        (kept,) = (await graphiti.listing(OTHER)).memories
        assert (kept.text, kept.time) == ("Ana: My dentist is Dr Other.", None)
        for scope in (OTHER, "never-used"):
            await graphiti.delete_scope(scope)
            assert await graphiti.search(scope, "dentist", 5) == []
            assert (await graphiti.listing(scope)).memories == ()

    assert drive(frozen(**arm(models)), write) == [[1, 2, 0, 1], [1, 0]]
    until(lambda: len(left_in(url)) == 4)  # Each graph, and the log of its queries.
    drive(frozen(**arm(models)), read)

    assert left_in(url) == []
    assert sys.modules["graphiti_core.search.search_config_recipes"].EDGE_HYBRID_SEARCH_RRF.limit == 10


def test_an_entity_that_is_named_by_a_stop_word_does_not_crash_the_server(models):
    async def steps(graphiti):
        return [await graphiti.add(SCOPE, said(graphiti, at, "I was not up there.")) for at in range(2)]

    assert list(map(len, drive(frozen(**arm(models)), steps))) == [1, 0]


def test_texts_are_stored_as_written_and_listed_past_the_servers_limit(models, url):
    facts = [f'Fact {number} is "über" dull\\.' for number in range(24)]

    async def steps(graphiti):
        written = await graphiti.add(SCOPE, said(graphiti, 0, "", "facts", facts=[*facts, "A \0 \ud83d"]))
        hits = await graphiti.search(SCOPE, "Which fact is dull? \ud83d", 22)
        with redis.Redis.from_url(url) as client:
            client.execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", 10)
        return written, hits, await graphiti.listing(SCOPE)

    written, hits, listing = drive(frozen(**arm(models)), steps)

    assert [memory.text for memory in written] == [*facts, "A \ufffd \ufffd"]
    assert sorted(memory.ref for memory in listing.memories) == sorted(memory.ref for memory in written)
    assert (len(hits), models.chats) == (22, [])


def test_any_failure_of_a_model_is_a_fault_that_saves_nothing_and_a_retry_pays_only_for_the_rest(
    models, url, caplog
):
    async def steps(graphiti):
        for instead, fault in [
            ({"ExtractedEntities": "Sure! Here you go."}, Invalid),
            ({"ExtractedEntities": 402}, Blocked),
            ({"embeddings": 500}, Transient),
            ({"ExtractedEdges": '{"facts": []}'}, Invalid),
            ({"ExtractedEdges": 429}, Throttled),
            # Graphiti itself would save the facts without their dates.
            ({"EdgeTimestamps": 402}, Blocked),
            ({"EdgeTimestamps": 500}, Transient),
            ({"EdgeTimestamps": '{"date": "May"}'}, Invalid),
        ]:
            models.script = replying(**instead)
            with pytest.raises(fault) as raised:
                await graphiti.add(SCOPE, said(graphiti, 0, TOFU))
            assert KEY not in str(raised.value)
            assert (getattr(raised.value, "fate", "unsent"), episodes(url, SCOPE)) == ("unsent", 0)
        models.script, models.requests = replying(), []
        assert len(await graphiti.add(SCOPE, said(graphiti, 0, TOFU))) == 2

    drive(frozen(**arm(models)), steps)

    assert Counter(map(asked_for, models.requests)) == {"EdgeTimestamps": 2}
    assert KEY not in caplog.text


def test_an_unfinished_reply_fails_the_write_or_is_skipped_with_a_warning(models):
    async def steps(graphiti):
        return await graphiti.add(SCOPE, said(graphiti, 0, TOFU)), graphiti.warnings

    models.ending = lambda body: "length"
    with pytest.raises(Exhausted, match="length"):
        drive(frozen(**arm(models)), steps)
    made, (warning,) = drive(frozen(**arm(models, skip_unreadable=True)), steps)

    assert made == [] and "stored nothing" in warning


def test_its_options_reach_the_model_and_it_talks_only_to_the_addresses_given(models, monkeypatch):
    async def steps(graphiti):
        await graphiti.add(SCOPE, said(graphiti, 0, TOFU))
        return await graphiti.search(SCOPE, "Tofu", 5), graphiti.notes

    options = {"instructions": "Mind the pets.", "structured_output_mode": "json_object", "dimensions": 64}
    sizes, models.refused = set(), ("temperature",)
    with InnerModels() as embedder, InnerModels() as wrong:
        embedder.script = lambda kind, body: sizes.add(body["dimensions"])
        monkeypatch.setenv("OPENAI_API_KEY", "another-key")
        monkeypatch.setenv("OPENAI_BASE_URL", wrong.url)
        hits, notes = drive(frozen(**arm(models, embedding_base_url=embedder.url, **options)), steps)

    assert "Tofu" in hits[0].memory.text and "Mind the pets." in models.chats[0]
    assert {body["response_format"]["type"] for body in models.requests} == {"json_object"}
    assert notes == {"Graphiti's model refused temperature, so it was left out."}
    assert (models.keys, embedder.keys, wrong.keys, sizes) == ({KEY}, {"none"}, set(), {64})


def test_a_store_that_cannot_serve_says_why_and_its_password_stays_secret(memsweep, models, url, monkeypatch):
    with pytest.raises(BadInput, match="name of an environment variable") as raised:
        frozen(**arm(models, falkordb_env=url))
    assert PASSWORD not in str(raised.value)

    for address, fault, words in [
        ("", Blocked, "holds no redis"),
        (f"redis://:1@127.0.0.1:{KEY}", Blocked, "holds no redis"),
        (f"redis://:{KEY}@127.0.0.1:9", Transient, "cannot be reached"),
        (url.replace(PASSWORD, KEY), Blocked, "password"),
        (memsweep.redis_url, Blocked, "without the FalkorDB module"),
    ]:
        monkeypatch.setenv("GRAPHS", address)
        with pytest.raises(fault, match=words) as raised:
            settings = frozen(**arm(models, falkordb_env="GRAPHS"))
            drive(settings, lambda graphiti: graphiti.add(SCOPE, said(graphiti, 0, TOFU)))
        assert KEY not in str(raised.value)
    assert models.keys == set()


def test_a_save_that_fails_is_left_in_doubt_and_never_sent_again_blindly(models, url):
    def script(kind, body):
        if kind == "completions" and asked_for(body) == "EdgeTimestamps":  # The last call before the save.
            client.config_set("maxmemory", 1)
        return replying()(kind, body)

    models.script = script
    with redis.Redis.from_url(url) as client:
        try:
            with pytest.raises(Transient) as raised:
                drive(frozen(**arm(models)), lambda graphiti: graphiti.add(SCOPE, said(graphiti, 0, TOFU)))
        finally:
            client.config_set("maxmemory", 0)

    assert raised.value.fate == "unknown"


def test_a_missing_package_or_another_version_says_what_to_install(models, monkeypatch):
    settings = frozen(**arm(models))
    assert settings.version == f"graphiti-core {metadata.version('graphiti-core')}"
    older = settings.model_copy(update={"options": settings.options | {"package": "graphiti-core 0.1"}})
    with pytest.raises(Blocked, match=r"measures graphiti-core 0\.1"):
        drive(older, lambda graphiti: graphiti.search(SCOPE, "Tofu", 1))

    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(BadInput, match=r"pip install '\.\[graphiti\]'"):
        frozen(**arm(models))


@pytest.mark.slow
def test_the_library_is_imported_only_when_called_with_no_telemetry_and_no_env_file(tmp_path):
    (tmp_path / ".env").write_text("PLANTED=1\n")
    program = """
import os, sys
from worker.memory.backends.graphiti import backend, package
assert "graphiti_core" not in sys.modules
package.load()
from graphiti_core.telemetry import is_telemetry_enabled
assert not is_telemetry_enabled() and "PLANTED" not in os.environ
"""
    environment = {name: value for name, value in os.environ.items() if "DOTENV" not in name}
    environment["GRAPHITI_TELEMETRY_ENABLED"] = "true"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)


@pytest.mark.slow
def test_backend_check_passes(memsweep, models, url):
    file = memsweep.sweep(arms={"graphiti": arm(models)})

    ran = memsweep("backend", "check", file, "--memories", 20, "--disposable", "--json", code=None)

    (checked,) = ran.json["backends"]
    states = {each["name"]: each["state"] for each in checked["checks"]}
    del states["newer_fact"]  # It stores texts as written, and Graphiti's search knows nothing of recency.
    assert list(states.values()) == ["pass"] * 7
    assert left_in(url) == []


@pytest.mark.slow
def test_a_402_pauses_a_sweep_which_resumes_in_its_scope_and_a_repeated_fact_is_evidence(
    alone, models, url, tmp_path
):
    said_twice = [{"id": f"m{at}", "role": "user", "content": TOFU, "session": at} for at in range(2)]
    asked = {"question": "Who is called Tofu?", "answer": "cat", "evidence": ["m1"]}
    (path := tmp_path / "log.json").write_text(json.dumps({"messages": said_twice, "questions": [asked]}))
    arms = {"graphiti": arm(models) | {"strategy": "native"}}
    file = alone.sweep(benchmark={"name": "custom", "path": path}, arms=arms)
    alone.start_workers(1, "--lease", 60)

    models.script = replying(EdgeTimestamps=402)
    paused = alone.run(file, code=None)
    assert paused.code != 0 and "402" in paused.out + paused.err
    models.script = replying()
    alone.run(file)

    assert alone.report(file.stem)["retrieval"]["recall@1"] == 1
    assert alone.sql("SELECT state FROM scopes") == [("complete",)]


@pytest.mark.slow
def test_a_sweep_on_locomo_survives_a_killed_worker_and_leaves_nothing(
    alone, provider, models, url, tmp_path
):
    whole = json.loads(shared("locomo/locomo10.json").read_text())[0]
    talk = {key: value for key, value in whole["conversation"].items() if not key[8:9].isdigit()}
    talk |= {
        key: whole["conversation"][key] for n in (1, 2) for key in (f"session_{n}", f"session_{n}_date_time")
    }
    asked = [each for each in whole["qa"] if {id[:3] for id in each["evidence"]} in ({"D1:"}, {"D2:"})]
    (path := tmp_path / "locomo.json").write_text(json.dumps([whole | {"conversation": talk, "qa": asked}]))
    file = alone.sweep(
        benchmark={"name": "locomo", "path": path},
        answerer=role(provider, "answerer"),
        arms={"graphiti": arm(models) | {"strategy": "native", "top_k": 10}},
    )
    (doomed,), killed = alone.start_workers(1), threading.Event()

    def script(kind, body):
        if len(models.chats) > 20 and not killed.is_set():
            doomed.kill()
            killed.set()
        return replying()(kind, body)

    models.script = script
    alone("submit", file)
    assert killed.wait(90)
    alone.start_workers(1)
    alone.run(file)
    until(lambda: not alone.sql("SELECT 1 FROM shards WHERE state IN ('waiting', 'ready', 'running')"))

    report = alone.report(file.stem)
    assert report["scored"] == report["planned"] > 10
    assert alone.sql("SELECT DISTINCT coalesce(warnings::text, '[]') FROM scopes") == [("[]",)]
    assert report["retrieval"]["recall@10"] > 0.3
    assert alone.sql("SELECT state FROM scopes ORDER BY state") == [("abandoned",), ("complete",)]
    assert left_in(url) == []
    stored = str([alone.sql(f"SELECT * FROM {table}") for table in ("runs", "scopes", "shards", "sweeps")])
    stored += "".join(each.log.read_text() for each in alone.processes)
    assert KEY not in stored and PASSWORD not in stored


@pytest.mark.parametrize("odd", ["_", "\x1b"])
def test_what_is_no_keyword_fails_neither_a_write_nor_a_search(models, odd):
    async def steps(graphiti):
        await graphiti.add(SCOPE, said(graphiti, 0, "My loop is for _ in range(3).", role="Ana"))
        return await graphiti.search(SCOPE, f"Which loop has {odd} in it?", 5)

    (hit,) = drive(frozen(**arm(models)), steps)
    assert (hit.memory.text, hit.score) == ("Ana: My loop is for _ in range(3).", 2)
