"""What a description sends, and what it makes of replies."""

from datetime import datetime
from itertools import count
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.fakes.described_memory import Recording, Supermemory, Zep
from tests.harness import KEY
from tests.peers.backends import drive, frozen, said
from worker.calls.retry import ATTEMPTS
from worker.faults import Blocked, Failure, Transient

LIST = {"method": "GET", "path": "/list/{scope}", "results": "all", "text": "says", "id": "ref"}
TWO_REQUESTS = [
    {"method": "POST", "path": "/add/{scope}", "body": ["{text}"]},
    {"method": "POST", "path": "/commit/{scope}"},
]


def described(server, api="leaderboard", timeout=300, **changes):
    options = {"api": api} | changes
    return frozen(backend="http", url=server.url, api_key_env="TEST_KEY", timeout=timeout, options=options)


def add(backend, **how):
    return backend.add("one", said(backend, 0, "My cat is called Tofu.", **how))


def search(backend):
    return backend.search("one", "Who?", 5)


@pytest.fixture
def server():
    with Recording() as started:
        yield started


def test_no_text_breaks_out_of_its_slot(server):
    server.before = lambda _: (200, {"data": []})
    step = {
        "path": "/in/{query}/x?first={query}",
        "params": {"second": "{query}"},
        "headers": {"X-Asked": "<{query}>"},
        "body": {"within": ["<{query}>"]},
    }
    settings = described(server, search=step)

    @given(st.text(min_size=1).filter(lambda text: text.strip(".")))
    @example('", "user_id": "other')
    @example("../../all?a=1&b=2#c %2e%2e+")
    @example("x\r\nAuthorization: other")
    @example("{key} {scope} \\1")
    def sends_as_data(text):
        drive(settings, lambda backend: backend.search("one", text, 5))
        sent = server.requests.pop()
        assert list(map(unquote, sent.path.split("/"))) == ["", "in", text, "x"]
        assert sent.query == {"first": text, "second": text}
        assert sent.body == {"query": text, "user_id": "one", "top_k": 5, "within": [f"<{text}>"]}
        assert "%" in text or unquote(sent.headers["x-asked"]) == f"<{text}>"
        assert [name for name, value in sent.headers.items() if KEY in value] == ["authorization"]

    sends_as_data()
    drive(settings, lambda backend: backend.search("one", "half a pair \ud83d", 5))
    assert server.requests.pop().body["query"] == "half a pair \ud83d"


@pytest.mark.parametrize("id", [".", ".."])
def test_an_id_that_would_name_the_whole_collection_is_not_sent(server, id):
    settings = described(server, list=LIST, delete={"method": "DELETE", "path": "/notes/{id}"})
    with pytest.raises(Failure, match="no value that can stand in the path"):
        drive(settings, lambda backend: backend.delete("one", id))
    assert server.requests == []


@pytest.mark.parametrize(
    "where", [{"path": "/notes/{id}"}, {"params": {"id": "{id}"}}, {"headers": {"X": "{id}"}}]
)
def test_an_empty_id_is_not_sent(server, where):
    settings = described(server, list=LIST, delete={"method": "DELETE", "path": "/notes"} | where)
    with pytest.raises(Failure, match="delete was not sent"):
        drive(settings, lambda backend: backend.delete("one", ""))
    assert server.requests == []


def test_a_date_is_sent_as_a_number_and_left_out_where_there_is_none(server):
    server.before = lambda _: (200, {"success": True})
    drive(described(server), add)
    drive(described(server), lambda backend: add(backend, time=None))
    assert [each.body["messages"] for each in server.requests] == [
        [{"role": "user", "content": "[2023-05-08] My cat is called Tofu.", "timestamp": 1683554160000}],
        [{"role": "user", "content": "My cat is called Tofu."}],
    ]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"results": []}, "search.results = 'data': it gives nothing, and not a list"),
        ({"data": {"id": 1}}, "it gives an object, and not a list"),
        ({"data": [{"id": 1, "text": "a"}]}, "search.text = 'content': it gives nothing"),
        ({"data": [{"content": "a"}]}, "search.id"),
        ({"data": [{"id": 1, "content": "a", "score": "high"}]}, "it gives text, and not a number"),
        ({"data": [{"id": 1, "content": "a", "score": float("nan")}]}, "not a finite number"),
        ({"data": [{"id": 1, "content": "a", "created_at": "Tuesday"}]}, "neither ISO 8601"),
        ({"data": [], "error": "the index is down"}, "the index is down"),
    ],
)
def test_a_reply_that_does_not_fit_is_a_failure(server, reply, cause):
    server.before = lambda _: (200, reply)
    with pytest.raises(Failure, match=cause):
        drive(described(server), search)


def test_a_write_that_does_not_meet_ok_is_a_failure(server):
    with pytest.raises(Failure, match="does not meet ok = 'success'"):
        drive(described(server), add)


def test_hits_are_dated_in_utc_and_a_place_that_no_hit_has_is_noted(server):
    times = ["2023-05-08T15:56:00+02:00", 1683554160, 1683554160000]
    server.before = lambda _: (200, {"data": [{"id": 1, "content": "a", "created_at": t} for t in times]})

    async def steps(backend):
        return await search(backend), backend.notes

    hits, notes = drive(described(server), steps)
    assert [hit.memory.time for hit in hits] == [datetime(2023, 5, 8, 13, 56)] * 3
    assert "A reply had nothing at search.score = 'score', in any result." in notes


def test_a_404_is_an_empty_scope_only_if_the_description_says_so_and_the_scope_is_not_in_use(server):
    server.before = lambda _: (404, {})

    async def for_a_question(backend):
        async with backend.searchable("one"):
            await search(backend)

    with pytest.raises(Blocked, match="set unknown_scope_is_404"):
        drive(described(server), search)
    assert drive(described(server, unknown_scope_is_404=True), search) == []
    with pytest.raises(Blocked, match=r"404 for POST /search; check url, and search\.path"):
        drive(described(server, unknown_scope_is_404=True), for_a_question)


def test_a_listing_is_read_by_offset_and_pages_that_repeat_are_a_failure(server):
    held = [{"ref": number, "says": "a"} for number in range(5)]
    server.before = lambda request: (200, {"all": held[int(request.query.get("skip", 0)) :][:2]})

    def listed(name):
        step = LIST | {"params": {name: "{offset}"}, "next": "all"}
        return drive(described(server, list=step), lambda backend: backend.listing("one"))

    assert [memory.id for memory in listed("skip").memories] == list("01234")
    with pytest.raises(Failure, match="the pages repeat"):
        listed("misspelt")


def test_a_scope_that_is_open_already_is_no_error(server):
    server.before = lambda request: (409, {}) if request.path == "/open" else (200, {"success": True})
    drive(described(server, open={"method": "POST", "path": "/open", "body": ["{scope}"]}), add)
    assert [each.path for each in server.requests] == ["/open", "/add"]


def test_a_throttled_second_request_is_sent_again_without_the_first(server):
    tries = count()
    server.before = lambda request: (429, {}) if "commit" in request.path and not next(tries) else None
    drive(described(server, add=TWO_REQUESTS), add)
    assert [each.path for each in server.requests] == ["/add/one", "/commit/one", "/commit/one"]


@pytest.mark.parametrize(("status", "kind"), [(500, Transient), (401, Blocked), (400, Failure)])
def test_half_a_write_never_passes_for_none(server, status, kind):
    server.before = lambda request: (status, {}) if "commit" in request.path else None
    with pytest.raises(kind) as fault:
        drive(described(server, add=TWO_REQUESTS, safe_retries=False), add)
    assert fault.value.fate == "unknown" if kind is Transient else fault.value.spoils_scope
    assert len(server.requests) == 2


@pytest.mark.parametrize(("fake", "ending"), [(Zep, "failed"), (Zep, "partial"), (Supermemory, "failed")])
def test_background_work_that_fails_is_a_failure(fake, ending):
    async def steps(backend):
        await add(backend)
        await backend.settle("one")

    with fake() as server, pytest.raises(Failure, match="background failed") as failure:
        server.ending = ending
        drive(described(server, fake.__name__.lower()), steps)
    assert failure.value.spoils_scope


@pytest.mark.slow
def test_background_work_that_never_ends_is_a_failure():
    with Zep() as server, pytest.raises(Failure, match="still false after 2 s"):
        server.ending = "processing"
        drive(described(server, "zep", timeout=2), add)


@pytest.mark.slow
def test_a_write_outlasts_an_outage_of_the_route_that_it_polls():
    with Zep() as server:
        errors = [(500, {})] * (ATTEMPTS + 1)
        server.before = lambda request: errors.pop() if errors and request.method == "GET" else None
        drive(described(server, "zep"), add)
    assert (errors, [len(each["edges"]) for each in server.scopes.values()]) == ([], [1])


def test_a_scope_is_found_by_its_exact_name_and_two_of_one_name_are_both_deleted():
    with Zep() as server:
        names = ["one-1", "one-10", "one-100", "one", "one"]
        server.scopes = {str(at): {"name": name, "edges": []} for at, name in enumerate(names)}
        with pytest.raises(Failure, match="two scopes of one name"):
            drive(described(server, "zep"), add)
        drive(described(server, "zep"), lambda backend: backend.delete_scope("one"))
    assert [each["name"] for each in server.scopes.values()] == names[:3]


def test_a_fact_that_zep_has_invalidated_says_so():
    edge = {"uuid": "1", "fact": "Who is in Oslo", "invalid_at": "2023-06-01T00:00:00Z"}
    with Zep() as server:
        server.scopes["id"] = {"name": "one", "edges": [edge]}
        (hit,) = drive(described(server, "zep"), search)
    assert hit.memory.text == "Who is in Oslo (no longer true since 2023-06-01T00:00:00Z)"


@pytest.mark.parametrize(
    ("counts", "held", "most", "warned"),
    [([3] * 5, 4, 9, True), ([3] * 5, 3, 9, False), ([3] * 5, 4, 3, False), ([3, 3, 2, 3, 3], 4, 9, False)],
)
def test_a_server_that_ignores_top_k_gets_a_warning(server, counts, held, most, warned):
    def reply(request):
        count = counts[int(request.body["query"])] if request.body else held
        memories = [{"id": at, "ref": at, "content": "a", "says": "a"} for at in range(count)]
        return 200, {"data": memories, "all": memories}

    async def steps(backend):
        async with backend.searchable("one"):
            for question in range(len(counts)):
                await backend.search("one", str(question), 10)
        return backend.warnings

    server.before = reply
    warnings = drive(described(server, list=LIST, max_top_k=most), steps)
    assert ["Every search gave 3 results" in each for each in warnings] == [True] * warned


def test_a_search_that_does_not_send_top_k_is_noted(server):
    async def notes(backend):
        return " ".join(backend.notes)

    assert "{top_k}" not in drive(described(server), notes)
    assert "does not send {top_k}" in drive(described(server, search={"body": {"top_k": 3}}), notes)


def test_a_404_after_a_delete_is_a_failure_of_that_scope_alone(server):
    server.before = lambda request: (404, {}) if request.method == "GET" else None

    async def steps(backend):
        await backend.delete_scope("one")
        await backend.listing("one")

    with pytest.raises(Failure, match="set unknown_scope_is_404"):
        drive(described(server, list=LIST, delete={"method": "DELETE", "path": "/{scope}"}), steps)


def test_a_mark_that_names_another_field_is_noted(server):
    server.before = lambda _: (200, {"data": [{"id": "a1", "content": "a"}]})

    async def steps(backend):
        await search(backend)
        return backend.notes

    settings = described(server, add={"body": {"origin": "{mark}"}}, search={"mark": "id"})
    assert "A reply had no {mark} at search.mark = 'id', but other text." in drive(settings, steps)


def test_a_scope_that_find_does_not_show_is_deleted_and_never_written_to():
    with Zep() as server, pytest.raises(Failure, match=r"check find\.name"):
        drive(described(server, "zep", timeout=2, find={"name": "title"}), add)
    assert (len(server.sent("/graphs")), server.sent("/episodes"), server.scopes) == (1, [], {})


def test_a_scope_that_got_no_write_can_be_searched():
    async def for_a_question(backend):
        async with backend.searchable("one"):
            return await search(backend)

    with Zep() as server:
        drive(described(server, "zep"), lambda backend: backend.settle("one"))
        assert drive(described(server, "zep"), for_a_question) == []
