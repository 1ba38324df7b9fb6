"""A memory server that misbehaves never gives a quiet score, and a healthy one gets no warning."""

import itertools
import json
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest

from tests.fakes.memory_server import fail, upstream
from tests.fakes.quirky_memory import OneAtATime, Quirky
from worker.memory import search_checks

SAID = {
    "pottery": [
        "The weather is mild today.",
        "Our kiln is named Bertha.",
        "We buy clay from Oakhurst.",
        "Evening classes start at seven.",
        "Thanks, that helps.",
        "Thanks, that helps.",
        "My apprentice moved to Ghent.",
        "The glaze cracked on eleven bowls.",
    ],
    "sailing": [
        "What weather for a regatta!",
        "Our boat is named Petrel.",
        "We buy rope from Tarvik.",
        "The harbour dues doubled in spring.",
        "Her mast needs fresh varnish.",
    ],
}
ASKED = {
    "pottery": {"What is our kiln named?": "Bertha", "Where do we buy clay from?": "Oakhurst", "Why?": "No"},
    "sailing": {"What is our boat named?": "Petrel", "Where do we buy rope from?": "Tarvik"},
}
BARE = {"ids": False, "echo": False, "scores": False}
NATIVE = {"strategy": "native"}


@pytest.fixture
def sweep(memsweep, tmp_path):
    """Runs an arm for each server. An arm is a server, or a server and more settings."""
    path = tmp_path / "logs.jsonl"

    def run(conversations=("pottery",), code=0, keep_memories=True, **servers):
        records = [
            {
                "id": name,
                "messages": [
                    {"role": role, "content": text}
                    for said in SAID[name]
                    for role, text in (("user", said), ("assistant", "Noted."))
                ],
                "questions": [{"question": text, "answer": gold} for text, gold in ASKED[name].items()],
            }
            for name in conversations
        ]
        path.write_text("\n".join(map(json.dumps, records)))
        with ExitStack() as stack:
            arms = {}
            for name, each in servers.items():
                server, more = each if isinstance(each, tuple) else (each, {})
                url = stack.enter_context(server).url
                arms[name] = {"backend": "http", "url": url, "top_k": 3, "timeout": 15} | more
            benchmark = {"name": "custom", "path": path}
            file = memsweep.sweep(benchmark=benchmark, arms=arms, keep_memories=keep_memories)
            return {each["arm"]: each for each in memsweep.run(file, "--json", code=code).json["runs"]}

    return run


def warnings(report):
    return [each for each in report["validity"] if each.startswith(report["run"])]


def results(report):
    return report["scored"], report["passed"], warnings(report)


def failing(server, path, reply, every=2):
    calls = itertools.count()
    server.script = lambda r: reply if (r.method, r.path) == path and next(calls) % every == 0 else None
    return server


WRITE, SEARCH, LIST = ("POST", "/memories"), ("POST", "/search"), ("GET", "/memories")
HEALTHY = (3, 2, [])


def test_a_server_that_is_healthy_or_merges_by_design_gets_no_warning_and_one_ingest(sweep):
    servers = {
        "plain": (Quirky(), {"top_k": 8}),
        "bare": (Quirky(**BARE), {"top_k": 8}),
        "blind": (Quirky(**BARE, can_list=False), NATIVE | {"top_k": 8}),
        "unsorted": (Quirky("does not sort"), {}),
        "paged": (Quirky("lists one page"), {}),
        "deduplicates": (Quirky("deduplicates"), {}),
        "merges": (Quirky("merges"), {}),
        "merges-blind": (Quirky("merges", can_list=False), NATIVE),
        "updates": (Quirky("overwrites one profile"), NATIVE),
        "small-talk": (Quirky("skips small talk"), NATIVE),
    }
    reports = sweep(**servers)

    assert {arm: warnings(report) for arm, report in reports.items()} == {arm: [] for arm in servers}
    assert [len(server.scopes) for server, _ in servers.values()] == [1] * len(servers)
    assert [reports[arm]["injected"]["memories"]["mean"] for arm in ("plain", "bare", "blind")] == [8] * 3
    assert reports["small-talk"]["ingest"]["chunks_without_memories"] == 1
    assert results(reports["unsorted"]) == HEALTHY


def test_a_restart_half_way_through_ingest_is_repaired_in_a_fresh_scope(sweep):
    reports = sweep(
        raw=Quirky("restarts"),
        native=(Quirky("restarts"), NATIVE),
        bare=Quirky("restarts", **BARE),
        blind=(Quirky("restarts", **BARE, can_list=False), NATIVE),
    )

    for report in reports.values():
        assert results(report) == HEALTHY
        assert "ingested again" in str(report["ingest"]["notes"])


def test_a_server_that_refuses_large_searches_is_still_checked_and_one_that_refuses_all_is_named(sweep):
    def refusing(server, most):
        server.script = lambda r: fail(422) if r.path == "/search" and r.body["top_k"] > most else None
        return server

    reports = sweep(
        some=refusing(Quirky("restarts", can_list=False), 10), every=refusing(Quirky(can_list=False), 3)
    )

    assert results(reports["some"]) == HEALTHY and "ingested again" in str(reports["some"]["ingest"]["notes"])
    assert "no write was checked" in warnings(reports["every"])[0]


def test_a_server_that_keeps_dropping_writes_opens_every_form_with_a_warning(sweep, memsweep, tmp_path):
    reports = sweep(SAID, good=Quirky(), drops=Quirky("drops"))
    good, drops = (reports[arm]["run"] for arm in ("good", "drops"))
    (warning,) = warnings(reports["drops"])
    assert "in 2 of 2 conversations: 2 of 13 writes that the backend acknowledged were not listed" in warning

    files = ("--markdown", tmp_path / "gate.md", "--junit", tmp_path / "gate.xml")
    for command in (("report", drops), ("compare", good, drops), ("gate", drops, "--against", good, *files)):
        assert " ".join(memsweep(*command, code=None).out.split()).startswith(f"Validity: {warning}")
        assert memsweep(*command, "--json", code=None).json["validity"] == [warning]
    assert memsweep(*command, "--json", code=None).json["flags"] == [f"Validity: {warning}"]
    assert (tmp_path / "gate.md").read_text().startswith("> **Validity: ")
    assert ElementTree.parse(tmp_path / "gate.xml").find(".//testcase").get("name") == f"Validity: {warning}"


def test_warnings_and_counts_move_with_a_bundle(sweep, memsweep, tmp_path):
    report = sweep(SAID, mine=(Quirky("extracts little"), NATIVE))["mine"]
    assert "11 of 13 writes made no memory" in warnings(report)[0]

    memsweep("export", report["run"], "--format", "bundle", "-o", tmp_path / "run.json.gz")
    memsweep("import", tmp_path / "run.json.gz", "--name", name := f"{report['sweep']}-moved")

    moved = memsweep.report(name)
    assert "11 of 13 writes made no memory" in warnings(moved)[0]
    assert moved["ingest"]["chunks_without_memories"] == 11
    assert (
        moved["retrieval"]["in_flight"] == report["retrieval"]["in_flight"] != {"median": None, "most": None}
    )


def test_late_writes_are_waited_for(sweep):
    servers = {
        "pending": (Quirky("works in the background"), NATIVE),
        "blind": (Quirky("works in the background", can_list=False), NATIVE),
        "unsaid": (Quirky("lists late"), {}),
        "index": (Quirky("indexes late"), {}),
    }
    assert [results(report) for report in sweep(**servers).values()] == [HEALTHY] * 4
    assert [server.writes for server, _ in servers.values()] == [8] * 4


def test_an_error_inside_a_200_is_tried_again_or_leaves_its_questions_unscored(sweep):
    error = fail(200, {"error": "index locked", "results": []})
    reports = sweep(
        code=1,
        writes=failing(Quirky(), WRITE, error),
        searches=(failing(Quirky(), SEARCH, error), {"concurrency": 1}),
        no_write=failing(Quirky(can_list=False), WRITE, error),
        no_search=failing(Quirky(), SEARCH, error, every=1),
        no_list=failing(Quirky(), SEARCH, fail(200, {"took": 3}), every=1),
    )

    assert results(reports["writes"]) == HEALTHY and reports["writes"]["ingest"]["memories"] == {"raw": 8}
    assert reports["searches"]["scored"] + reports["searches"]["failed"] == 3
    assert reports["searches"]["injected"]["memories"]["mean"] == 3
    for arm, cause in (
        ("no_write", "index locked"),
        ("no_search", "index locked"),
        ("no_list", "no list of"),
    ):
        assert reports[arm]["scored"] == 0 and cause in reports[arm]["failures"][0]["cause"]


def test_a_broken_listing_is_named_and_holds_up_neither_scores_nor_cleanup(sweep):
    servers = {
        "status": failing(Quirky(), LIST, fail(500), every=1),
        "body": failing(Quirky(), LIST, fail(200, {"success": False}), every=1),
    }
    for arm, report in sweep(keep_memories=False, **servers).items():
        assert (report["scored"], report["passed"]) == HEALTHY[:2]
        assert "GET /memories" in warnings(report)[0] and not any(servers[arm].scopes.values())


def test_the_official_servers_502_is_its_own_error(sweep):
    store = failing(Quirky(), WRITE, upstream("datastore_unavailable"), every=99)
    reports = sweep(
        code=1, store=store, text=failing(Quirky(), WRITE, upstream("provider_bad_request"), every=1)
    )

    assert results(reports["store"]) == HEALTHY and len(store.scopes) == 1
    assert "HTTP 502" in reports["text"]["failures"][0]["cause"]


@pytest.mark.parametrize("options", [{}, {"echo": False}, BARE], ids=str)
def test_another_scopes_hit_is_never_scored_in_silence(sweep, options):
    reports = sweep(SAID, code=None, mine=(Quirky("leaks", **options, latency=0.02), NATIVE))

    assert reports["mine"]["failures"][0]["cause"] == f"answer: {search_checks.FOREIGN}"


def test_repeated_hits_are_dropped_with_a_warning(sweep):
    reports = sweep(
        plain=Quirky(),
        same=Quirky("repeats"),
        fresh=Quirky("repeats under fresh ids"),
        bare=Quirky("repeats", **BARE),
    )

    expected = reports.pop("plain")["injected"]["tokens"]
    for report in reports.values():
        assert report["injected"]["tokens"] == expected and warnings(report)[0].endswith(
            search_checks.REPEATS
        )


def test_distances_keep_the_servers_order_with_a_warning_and_refuse_min_score(sweep):
    reports = sweep(
        code=1,
        capped=(Quirky("gives distances"), {"context_tokens": 15}),
        floor=(Quirky("gives distances"), {"min_score": 0.5}),
        reversed=Quirky("puts the farthest first"),
    )

    assert reports["capped"]["passed"] == 2 and warnings(reports["capped"])[0].endswith(
        search_checks.DISTANCES
    )
    assert reports["floor"]["scored"] == 0 and "distances" in reports["floor"]["failures"][0]["cause"]
    assert "sorting distances" in warnings(reports["reversed"])[0]


def test_a_restart_between_two_searches_is_seen_without_a_listing(sweep):
    server, asked = Quirky(can_list=False), itertools.count()
    server.script = lambda r: (
        r.body.get("query") in ASKED["pottery"] and next(asked) and server.scopes.clear()
    )

    report = sweep(code=1, mine=server)["mine"]

    assert report["scored"] == 0 and "lost its memories" in report["failures"][0]["cause"]


def test_searches_of_a_server_that_serves_one_at_a_time_are_timed_alone(memsweep, tmp_path):
    # No bound on time is asserted: a search that waited for another was in flight with it.
    with OneAtATime(latency=0.03) as server:
        arms = {"mine": {"backend": "http", "url": server.url, "unit": "session", "top_k": 1}}
        file = memsweep.sweep(arms=arms, keep_memories=True)
        (report,) = memsweep.run(file, "--json").json["runs"]

    assert report["scored"] == 30 and report["retrieval"]["in_flight"]["median"] == 1
    assert (
        "in flight during a search: median 1"
        in memsweep("report", file.stem, "--full", "--html", tmp_path / "r.html").out
    )
    assert "in flight during a search: median 1" in (tmp_path / "r.html").read_text()


def test_a_top_k_that_reaches_the_whole_store_is_flagged_by_plan_and_report(memsweep, tmp_path):
    arms = {"all": {"unit": "session", "top_k": 50}, "few": {"top_k": 2}, "full": {"control": "full"}}
    file = memsweep.sweep(benchmark={"name": "sample", "conversations": "0"}, arms=arms)

    (planned,) = (
        each for each in memsweep("plan", file, "--json").json["warnings"] if "hardly tested" in each
    )
    memsweep.run(file)
    (flag,) = memsweep.report(file.stem)["flags"]

    assert "arm all injects up to 100%" in planned and flag.startswith("all/tiny injects")
    for name in (file.stem, f"{file.stem}/all"):
        assert "hardly tested" in " ".join(
            memsweep("report", name, "--html", tmp_path / "r.html").out.split()
        )
        assert "hardly tested" in (tmp_path / "r.html").read_text()
