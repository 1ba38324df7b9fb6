"""Described servers in sweeps and in `backend check`."""

import asyncio
import json
import re
import subprocess
import sys
import threading

import pytest

from tests.builders import own_benchmark
from tests.fakes.described_memory import Leaderboard, Supermemory, Zep
from tests.fakes.memory_server import MemoryServer, fail, fail_after
from tests.harness import KEY, until
from tests.pages import ROOT, run_page

EXAMPLE = ROOT / "examples" / "described"
GUIDE = "docs/guides/describing-a-server.md"
FIRST = {"name": "sample", "conversations": "0"}


def arm(server, api, **more):
    keys = {"backend": "http", "url": server.url, "api_key_env": "TEST_KEY", "strategy": "native"}
    return keys | {"options": {"api": api}, "unit": "session"} | more


def inline(table):
    return re.sub(r'": ', '" = ', json.dumps(table))


def warnings(report):
    return [each for each in report["validity"] if each.startswith(report["run"])]


def words(result):
    return " ".join((result.out + result.err).split())


@pytest.fixture
def example():
    command = [sys.executable, EXAMPLE / "server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.kill()


def test_the_guide_prints_what_it_shows_with_the_examples_files(memsweep, example, tmp_path):
    _, misfit, _ = run_page(GUIDE, memsweep, tmp_path, {"http://127.0.0.1:8890": example})

    assert re.search(
        r'search POST /shelves/\S+ .*"most": 20} got back HTTP 200 {"found"', words(misfit.result)
    )
    for name in ("shelves.toml", "sweep.toml"):
        assert (EXAMPLE / name).read_text() in (ROOT / GUIDE).read_text()
    assert len((EXAMPLE / "shelves.toml").read_text().splitlines()) < 30


@pytest.mark.slow
def test_a_conversation_of_which_nothing_was_kept_is_scored(memsweep):
    with Zep() as zep, MemoryServer() as knows_no_scope:
        knows_no_scope.script = lambda request: fail(404)
        options = {"api": EXAMPLE / "shelves.toml", "unknown_scope_is_404": True}
        arms = {
            "mine": {"backend": "http", "url": knows_no_scope.url, "options": options},
            "zep": arm(zep, "zep"),
        }
        file = memsweep.sweep(benchmark=FIRST, arms=arms, filters={"min_messages": 999})
        reports = memsweep.run(file, "--json").json["runs"]

    assert [each["scored"] for each in reports] == [5, 5]


def test_a_description_is_frozen_and_only_a_change_of_its_content_is_a_changed_setting(memsweep, example):
    mine, text = memsweep.folder / "mine.toml", (EXAMPLE / "shelves.toml").read_text()
    mine.write_text(text)
    arms = {"mine": {"backend": "http", "url": example, "options": {"api": "mine.toml"}}}
    file = memsweep.sweep(benchmark=FIRST, arms=arms, keep_memories=True)
    (report,) = memsweep.run(file, "--json").json["runs"]

    mine.write_text(f"# A remark.\n{text}")
    memsweep.run(file)
    mine.write_text(text.replace('score = "fit"\n', ""))
    assert f"api was {report['settings']['api']}, and is" in memsweep.run(file, code=2).err
    mine.unlink()
    assert [each["state"] for each in memsweep("cleanup", file.stem, "--json").json["scopes"]] == ["deleted"]


def test_a_sweep_on_the_shipped_descriptions_is_scored_and_stores_no_key(memsweep):
    with Zep() as zep, Supermemory() as supermemory, Leaderboard("/v1/add") as entrant:
        elsewhere = {"api": "leaderboard", "add": {"path": "/v1/add"}}
        arms = {
            "zep": arm(zep, "zep"),
            "supermemory": arm(supermemory, "supermemory"),
            "entrant": arm(entrant, "", options=elsewhere, keep_memories=True),
        }
        file = memsweep.sweep(benchmark=FIRST, arms=arms)
        reports = {each["arm"]: each for each in memsweep.run(file, "--json").json["runs"]}
        assert (zep.scopes, supermemory.scopes, len(entrant.scopes)) == ({}, {}, 1)
        cleanup = words(memsweep("cleanup", file.stem, code=1))

    for report in reports.values():
        assert (report["scored"], warnings(report)) == (report["planned"], []) and report["passed"] > 0
    assert reports["supermemory"]["retrieval"]["mrr"] > 0
    assert "no listing" in str(reports["entrant"]) and "stays on its server" in str(reports["entrant"])
    assert "no way to delete" in cleanup and "may still hold all the memories" in cleanup
    stored = str(memsweep.sql("SELECT settings::text FROM runs UNION ALL SELECT backend::text FROM scopes"))
    assert "Api-Key {key}" in stored and KEY not in stored


@pytest.mark.slow
@pytest.mark.parametrize(("requests", "scopes"), [(1, 1), (2, 2)])
def test_a_listed_mark_confirms_a_lost_reply_only_if_that_was_the_whole_write(memsweep, requests, scopes):
    memories = {"results": "results", "id": "id", "text": "memory", "mark": "metadata.memsweep"}
    written = {"user_id": "{scope}", "messages": "{messages}", "metadata": {"memsweep": "{mark}"}}
    add = {"method": "POST", "path": "/memories", "body": written | {"infer": False}, "id": "results[].id"}
    listing = {"method": "GET", "path": "/memories?user_id={scope}"}
    steps = {
        "add": [add, listing][:requests],
        "search": {"method": "POST", "path": "/search", "body": {"user_id": "{scope}", "query": "{query}"}}
        | memories,
        "list": listing | memories,
        "delete": {"method": "DELETE", "path": "/memories/{id}"},
    }
    api = memsweep.folder / "by-id.toml"
    api.write_text("".join(f"{name} = {inline(step)}\n" for name, step in steps.items()))
    with MemoryServer(flavour="official") as server:
        faults = [fail_after(504)]
        server.script = lambda request: faults.pop() if faults else None
        arms = {"mine": {"backend": "http", "url": server.url, "options": {"api": api}, "unit": "session"}}
        (report,) = memsweep.run(memsweep.sweep(benchmark=FIRST, arms=arms), "--json").json["runs"]

    methods = [each.method for each in server.requests if each.path.startswith("/memories")]
    assert (report["scored"], warnings(report), faults) == (report["planned"], [], [])
    assert methods.count("POST") == methods.count("DELETE") > 1
    assert list(server.scopes.values()) == [[]] * scopes


@pytest.mark.slow
def test_rerun_fills_a_new_scope_after_a_task_failed(memsweep, tmp_path):
    with Zep() as zep:
        zep.ending = "partial"
        file = memsweep.sweep(benchmark=own_benchmark(tmp_path, 1), arms={"zep": arm(zep, "zep")})
        assert "background failed" in words(memsweep.run(file, code=1))
        zep.ending = "succeeded"
        memsweep("rerun", file.stem)
        (report,) = memsweep.run(file, "--json").json["runs"]
        assert (report["scored"], len(zep.sent("/graphs")), zep.scopes) == (1, 2, {})


@pytest.mark.slow
@pytest.mark.parametrize("during", ["/graphs", "/episodes"])
def test_a_worker_killed_before_a_reply_doubles_nothing_and_leaves_no_graph(alone, during):
    reached, facts = threading.Event(), set()

    async def hold_the_first(request):
        facts.update((edge["uuid"], edge["fact"]) for each in zep.scopes.values() for edge in each["edges"])
        if request.path.endswith(during) and not reached.is_set():
            reached.set()
            await asyncio.Event().wait()

    with Zep() as zep:
        zep.after = hold_the_first
        (worker,) = alone.start_workers(1)
        file = alone.sweep(benchmark=FIRST, arms={"zep": arm(zep, "zep")})
        alone("submit", file)
        until(reached.is_set)
        worker.kill()
        alone.start_workers(1)
        (report,) = alone.run(file, "--json").json["runs"]

    assert (report["scored"], warnings(report)) == (report["planned"], [])
    assert (len(zep.sent("/graphs")), zep.scopes) == (1, {})
    assert len(facts) == len({text for _, text in facts}) == alone.sql("SELECT written FROM scopes")[0][0]


def test_backend_check_says_that_nothing_can_be_deleted_from_an_entrant(memsweep):
    with Leaderboard() as entrant:
        file = memsweep.sweep(arms={"entrant": arm(entrant, "leaderboard")})
        (backend,) = memsweep("backend", "check", file, "--json", "--disposable").json["backends"]
    assert [each["name"] for each in backend["checks"] if each["state"] != "pass"] == [
        "delete",
        "delete_spares",
    ]
    assert backend["left"].keys() == entrant.scopes.keys()
    assert "all the memories" in backend["undeletable"]


def test_backend_check_deletes_a_scope_that_it_opened_and_could_not_write_to(memsweep):
    with Zep() as zep:
        options = {"api": "zep", "add": {"path": "/graphs/{scope_id}/wrong"}}
        said = words(
            memsweep("backend", "check", memsweep.sweep(arms={"zep": arm(zep, "", options=options)}), code=1)
        )
    assert "check url, and add.path" in said
    assert (len(zep.sent("/graphs")), zep.scopes) == (1, {})


def test_backend_check_shows_a_refused_request_without_its_key(memsweep):
    with Leaderboard() as entrant:
        entrant.authorization = "another"
        file = memsweep.sweep(arms={"entrant": arm(entrant, "leaderboard")})
        said = words(memsweep("backend", "check", file, code=1))
    assert re.search(
        r'POST /add Authorization: Bearer \[key\] .* HTTP 401 {"error": "Bearer \[key\] is', said
    )
    assert KEY not in said
