"""The AutoMem backend against each trap of its server, and the fake against the real server's replies."""

import asyncio
import json
import re
from datetime import datetime
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import aiohttp
import pytest

from models.memory import Draft
from models.settings import BackendSettings
from models.sweep_file import Access
from tests.fakes.automem import AutoMemServer
from tests.fakes.memory_server import fail
from tests.harness import KEY
from tests.shared_data import shared
from worker.faults import Blocked, Failure, Throttled, Transient
from worker.memory.backends.automem.backend import AutoMem
from worker.memory.fit_to_backend import fit

MAY = datetime(2023, 5, 8, 13, 56)
NEVER = float("inf")
# What depends on the clock, on chance, on the embedder or on the server's past: only its type must agree.
VARYING = {
    *("id", "memory_id", "memory_ids", "query_time_ms", "last_accessed", "last_run", "stats"),
    *("score", "final_score", "match_score", "original_score", "score_components", "classification"),
}


@pytest.fixture
def server():
    with AutoMemServer() as server:
        yield server


@pytest.fixture
def connect(server):
    """Makes backends whose methods can be called without `await`."""

    async def open_session():
        return aiohttp.ClientSession()

    class Blocking:
        def __init__(self, api_key_env=None, **options):
            access = Access(api_key_env=api_key_env)
            settings = BackendSettings(name="automem", url=server.url, options=options, access=access)
            self._backend = AutoMem(settings, SimpleNamespace(http=http))

        def __getattr__(self, name):
            found = getattr(self._backend, name)
            return (lambda *arguments: runner.run(found(*arguments))) if callable(found) else found

    with asyncio.Runner() as runner:
        http = runner.run(open_session())
        yield Blocking
        runner.run(http.close())


@pytest.fixture
def backend(connect):
    return connect()


def drafts(*texts, time=MAY):
    return [Draft(3, index, "facts", text, time, (6, 7)) for index, text in enumerate(texts)]


def many(count):
    return drafts(*(f"fact number {n}" for n in range(count)))


def texts(hits):
    return [hit.memory.text for hit in hits]


def sent(server, path):
    return [request for request in server.requests if request.path == path]


def noted(backend, words):
    return any(words in note for note in backend.notes)


def warned(backend, words):
    return any(words in warning for warning in backend.warnings)


def outline(value, loose=False):
    if isinstance(value, dict):
        return {key: outline(inner, loose or key in VARYING) for key, inner in value.items()}
    if isinstance(value, list):
        return [outline(inner, loose) for inner in value]
    now = isinstance(value, str) and re.match(r"(?!2023)\d{4}-\d\d-\d\dT", value)  # The requests give 2023.
    return type(value) if loose or now else value


def test_the_fake_gives_the_replies_that_were_recorded_from_the_real_server():
    exchanges = json.loads(shared("../reference/automem-exchanges.json").read_text())
    opener = build_opener(ProxyHandler({}))
    with AutoMemServer(token=KEY, lag=NEVER) as server:
        for exchange in exchanges:
            asked = exchange["request"]
            if asked["path"].startswith(("/recall", "/enrichment")):  # The recording waited before these.
                server.catch_up()
            body = json.dumps(asked["json"]).encode() if "json" in asked else None
            headers = {} if exchange["note"] == "no token" else {"Authorization": f"Bearer {KEY}"}
            try:
                reply = opener.open(
                    Request(server.url + asked["path"], body, headers, method=asked["method"])
                )
            except HTTPError as error:
                reply = error
            with reply:
                got = reply.status, outline(json.load(reply))
            assert got == (exchange["status"], outline(exchange["reply"])), exchange["note"]
    assert len(exchanges) >= 10


def test_a_memory_comes_back_with_its_text_date_and_origin_and_waits_for_no_model(server, backend):
    written = backend.add("s", drafts("Ana adopted a beagle.", "Ben plays cello."))

    assert [hit.memory for hit in backend.search("s", "beagle", 5)] == written
    assert set(backend.listing("s").memories) == set(written)
    assert {each["timestamp"] for each in server.memories.values()} == {"2023-05-08T13:56:00+00:00"}
    assert (server.classified, len(sent(server, "/memory/batch")), backend.notes) == (0, 1, set())


def test_characters_that_the_server_cannot_store_are_replaced_and_noted(backend):
    written = backend.add("s", drafts("A \0 and a \ud83d, but 🙂 stays."))
    assert [hit.memory for hit in backend.search("s", "stays", 1)] == written
    assert written[0].text == "A \ufffd and a \ufffd, but 🙂 stays." and noted(backend, "U+FFFD")


def test_the_hour_of_the_ingest_is_not_taken_for_a_date(backend):
    backend.add("s", drafts("Undated.", time=None))
    assert backend.search("s", "undated", 1)[0].memory.time is None


def test_a_date_that_the_server_changed_is_shown_with_a_warning(server, backend):
    (written,) = backend.add("s", drafts("Dated."))
    server.memories[written.id]["timestamp"] = "2026-01-01T01:00:00+01:00"
    assert backend.listing("s").memories[0].time == datetime(2026, 1, 1)
    assert warned(backend, "changed the dates")


def test_the_token_is_sent_and_a_missing_one_blocks(server, connect, monkeypatch):
    server.token = KEY
    monkeypatch.setenv("TEST_KEY", KEY)
    assert connect("TEST_KEY").search("s", "anything", 1) == []
    with pytest.raises(Blocked, match="check api_key_env"):
        connect().search("s", "anything", 1)


@pytest.mark.parametrize(
    ("max_chars", "has_model", "soft_limit", "may", "did"),
    [
        (500, True, 500, False, False),
        (500, True, 200, False, True),
        (2000, True, 500, True, True),
        (2000, False, 500, True, False),
    ],
)
def test_summaries_are_avoided_or_else_noted(server, connect, max_chars, has_model, soft_limit, may, did):
    server.has_model, server.soft_limit = has_model, soft_limit
    backend, words = connect(max_chars=max_chars), [f"w{n}" for n in range(1500)]

    backend.add("s", fit(drafts(" ".join(words)), backend.traits))

    kept = sorted(backend.listing("s").memories, key=lambda memory: memory.index)
    assert (" ".join(memory.text for memory in kept).split() != words) == did
    assert (noted(backend, "may summarise"), noted(backend, "by summaries")) == (may, did)
    assert {memory.kind for memory in kept} == {"facts"}


def test_a_large_write_goes_in_batches_and_is_listed_and_deleted_past_every_cap(server, backend):
    written = backend.add("s", many(1201))

    assert [len(each.body["memories"]) for each in sent(server, "/memory/batch")] == [500, 500, 201]
    listing = backend.listing("s")
    assert listing.complete and set(listing.memories) == set(written)
    assert [len(backend.search("s", "fact", top_k)) for top_k in (20, 400)] == [20, backend.traits.max_top_k]
    backend.delete_scope("s")
    assert server.memories == server.vectors == {}


@pytest.mark.parametrize("status", [400, 401, 429, 500, 503])
def test_any_fault_after_the_first_batch_leaves_the_write_in_doubt(server, backend, status):
    server.script = lambda request: fail(status) if server.memories else None
    with pytest.raises(Transient, match=f"HTTP {status}") as raised:
        backend.add("s", many(501))
    assert raised.value.fate == "unknown"


def test_a_429_before_anything_is_written_is_only_a_wait(server, backend):
    server.script = lambda request: fail(429)
    with pytest.raises(Throttled):
        backend.add("s", many(501))


def test_a_write_that_is_taken_but_not_given_its_ids_is_in_doubt(server, backend):
    server.edit = lambda path, reply: reply | {"memory_ids": reply["memory_ids"][1:]}
    with pytest.raises(Transient) as raised:
        backend.add("s", many(2))
    assert raised.value.fate == "unknown"


def test_a_listing_whose_pages_repeat_ends_and_is_not_complete(server, backend):
    backend.add("s", many(201))
    server.script = lambda request: request.body.update(offset=0)
    listing = backend.listing("s")
    assert (len(listing.memories), listing.complete) == (200, False)


def test_scopes_are_kept_apart_whatever_their_names(server, backend):
    names = ["conv-1", "conv-10", "conv-1:s2", "conv-1/s3", "Conv-1", "conv-1,conv-10"]
    strangers = [server.plant("A stranger's secret.", "conv-1:theirs")["id"]]
    for name in names:
        backend.add(name, drafts(f"A secret of {name}"))
    server.catch_up()

    assert len(backend.search_all("secret", 10)) > 1
    for name in names:
        hits = backend.search(name, "no shared word", 10)
        assert texts(hits) == [f"A secret of {name}"] and "stranger" not in repr(hits)
        backend.delete_scope(name)
    assert list(server.memories) == strangers


def test_a_server_that_searches_outside_the_scope_fails_the_search(server, backend):
    backend.add("s", many(1))
    server.plant("A stranger's fact.", "s:theirs")
    server.script = lambda request: request.body.update(tag_match="prefix")
    with pytest.raises(Failure, match="outside the scope"):
        backend.search("s", "fact", 5)


def test_merged_results_are_noted(backend):
    backend.add("s", drafts("Ana: 我养了一只狗", "Ana: 我住在奥斯陆"))
    assert len(backend.search("s", "Ana", 5)) == 1 and noted(backend, "merged")


def test_a_memory_that_was_only_found_in_two_ways_is_not_noted_as_merged(server, backend):
    (written,) = backend.add("s", many(1))
    server.edit = lambda path, reply: {"results": [reply["results"][0] | {"deduped_from": [written.id]}]}
    assert backend.search("s", "fact", 5) and not backend.notes


def test_a_number_in_the_question_does_not_favour_the_chunk_of_that_number(backend):
    backend.add("s", [Draft(n, 0, "raw", f"Room {name}.", MAY, (n,)) for n, name in ((250, "A"), (251, "B"))])
    first, second = backend.search("s", "Which room costs 250?", 5)
    assert first.score == second.score
    assert {first.memory.chunk, second.memory.chunk} == {250, 251}


def test_weak_hits_are_cut_only_on_request(connect):
    connect().add("s", drafts("Ana adopted a beagle pup.", "A beagle barks.", "Ben sings.", "Cy swims."))
    found = [connect(adaptive_floor=on).search("s", "beagle pup", 5) for on in (False, True)]
    assert list(map(len, found)) == [4, 2]


def test_a_server_without_vectors_settles_is_warned_of_and_finds_a_future_date(server, backend):
    server.has_qdrant = False
    backend.add("s", drafts("The comet returns.", time=datetime(2261, 1, 1)))
    backend.settle("s")
    assert texts(backend.search("s", "comet \ud83d", 5)) == ["The comet returns."]
    assert warned(backend, "keyword only")


def test_settling_waits_for_enrichment(server, backend):
    server.lag = 2
    backend.add("s", many(3))
    backend.settle("s")
    assert not server.unenriched and not backend.notes and not backend.warnings


@pytest.mark.parametrize("resumed", [False, True])
def test_enrichment_that_a_restart_lost_is_warned_of_in_that_scope_alone(server, connect, resumed):
    (backend := connect()).add("s", many(3))
    server.restart()
    backend.add("s", drafts("Written after the restart."))
    (later := connect()).add("t", many(3))

    (backend := connect() if resumed else backend).settle("s")
    later.settle("t")

    assert warned(backend, "it restarted") and not later.warnings


def test_a_restart_that_lost_nothing_and_a_strangers_long_queue_are_no_warning(server, connect):
    (backend := connect(settle_seconds=0)).add("s", many(3))
    server.catch_up()
    server.restart()
    server.lag = NEVER
    connect().add("theirs", many(3))
    backend.settle("s")
    assert not backend.notes and not backend.warnings


def test_random_vectors_from_a_failed_embedder_are_warned_of(server, backend):
    server.down = {"embedder"}
    backend.add("s", drafts("Stored while the embedder was away."))
    server.down = set()
    backend.add("s", many(50))
    backend.settle("s")
    assert warned(backend, "random vectors")


def test_a_proxy_that_refuses_the_check_of_the_vectors_fails_no_ingest(server, backend):
    backend.add("s", many(1))
    server.script = lambda request: fail(414) if "embedding" in request.body else None
    backend.settle("s")
    assert noted(backend, "could not be checked") and not backend.warnings


@pytest.mark.parametrize("query", ["fact", "unshared"])
def test_a_search_that_fell_back_to_keywords_is_tried_again_and_gives_no_hits(server, backend, query):
    backend.add("s", many(2))
    server.down = {"qdrant"}
    with pytest.raises(Transient, match="check its Qdrant"):
        backend.search("s", query, 5)


def test_a_query_that_the_server_never_embeds_is_no_fault(backend):
    backend.add("s", many(2))
    assert len(backend.search("s", " * ", 5)) == 2


def test_nothing_is_deleted_while_the_vectors_would_stay(server, backend):
    backend.add("s", many(2))
    server.down = {"qdrant"}
    with pytest.raises(Transient, match="vector store is down"):
        backend.delete_scope("s")
    server.down = set()
    backend.delete_scope("s")
    assert server.memories == server.vectors == {}


@pytest.mark.parametrize("resumed", [False, True])
def test_settling_waits_for_vectors_that_were_put_off(server, connect, resumed):
    server.lag, server.defers_vectors = 2, True
    (backend := connect()).add("s", many(3))
    server.unenriched.clear()
    (connect() if resumed else backend).settle("s")
    assert len(server.vectors) == 3


def test_a_strangers_missing_vector_is_not_waited_for(server, connect):
    del server.vectors[server.plant("Never embedded.", "theirs")["id"]]
    (backend := connect(settle_seconds=0)).add("s", many(3))
    backend.settle("s")
    assert not backend.notes and not backend.warnings


def test_at_the_deadline_enrichment_is_warned_of_and_missing_vectors_fail(server, connect):
    server.lag = NEVER
    (backend := connect(settle_seconds=0.1)).add("s", many(1))
    backend.settle("s")
    assert warned(backend, "not finished enriching")

    server.defers_vectors = True
    backend.add("s", drafts("Another."))
    with pytest.raises(Failure, match="vectors are still missing"):
        backend.settle("s")


def test_a_size_of_vectors_that_the_server_adopted_is_only_noted(server, backend):
    server.edit = lambda path, reply: reply | {"vector_dimensions": {"mismatch": True}}
    backend.settle("s")
    assert noted(backend, "vectors' size") and not backend.warnings


@pytest.mark.parametrize(("store", "words"), [("falkordb", "graph store"), ("qdrant", "vector store")])
def test_a_store_that_is_down_is_seen_though_the_server_calls_it_connected(server, backend, store, words):
    server.down = {store}
    with pytest.raises(Transient, match=f"{words} is down"):
        backend.settle("s")


def test_vectors_that_outlive_their_delete_fail_it_and_later_hide_missing_ones(server, connect):
    server.keeps_vectors = True
    (backend := connect()).add("s", many(2))
    with pytest.raises(Failure, match="still finds memories"):
        backend.delete_scope("s")

    server.lag, server.defers_vectors = NEVER, True
    (backend := connect(settle_seconds=0)).add("t", many(1))
    backend.settle("t")
    assert warned(backend, "orphaned vectors")


def test_deleting_a_memory_twice_is_no_error(server, backend):
    first, second = backend.add("s", many(2))
    backend.delete("s", first.id)
    backend.delete("s", first.id)
    assert list(server.memories) == [second.id]


def test_a_reply_of_another_shape_is_a_failure_that_names_the_field(server, backend):
    server.edit = lambda path, reply: {"results": [{"id": "1", "memory": {"tags": []}}]}
    with pytest.raises(Failure, match=r"/recall has no valid results\.memory\.content"):
        backend.search("s", "anything", 1)
