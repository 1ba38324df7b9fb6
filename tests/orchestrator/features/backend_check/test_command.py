import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.features.backend_check import run as check
from tests.fakes.broken_memory import BrokenMemory
from tests.fakes.memory_server import fail
from worker.memory.backends.builtin.backend import Builtin

EXAMPLE = Path(__file__).parents[4] / "examples" / "memory_server.py"
CHECKS = ["searchable", "dates", "text", "isolation", "prefixes", "newer_fact", "delete", "delete_spares"]


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(check, "_RETRY_SECONDS", 0)


def checked(memsweep, url, *more, code, **arm):
    file = memsweep.sweep(arms={"mine": {"backend": "http", "url": url} | arm})
    result = memsweep("backend", "check", file, "--json", "--memories", 5, *more, code=code)
    return result.json["backends"][0], result.err


def named(backend, state):
    return [each["name"] for each in backend["checks"] if each["state"] == state]


def test_builtin_passes_once_for_all_its_arms_and_needs_no_model_or_key(memsweep):
    arms = {"raw": {}, "facts": {"strategy": "facts", "search": "fusion"}}
    file = memsweep.sweep(arms=arms, answerer={"model": "hosted", "api_key_env": "NOT_SET"}, judge={})
    scopes = "SELECT DISTINCT scope FROM builtin_memories EXCEPT SELECT name FROM scopes"
    before = memsweep.sql(scopes)
    (backend,) = memsweep("backend", "check", file, "--disposable", "--json").json["backends"]
    assert (backend["arms"], named(backend, "pass")) == (["raw", "facts"], CHECKS)
    assert "only BM25 was tried" in backend["notes"][0]
    assert set(memsweep.sql(scopes)) <= set(before)


def test_a_failed_check_shows_what_was_written_and_what_came_back(memsweep):
    with BrokenMemory("finds nothing") as server:
        file = memsweep.sweep(arms={"mine": {"backend": "http", "url": server.url}})
        said = " ".join(memsweep("backend", "check", file, code=1).out.split())
    assert re.search("wrote '.*called Vorlith.* searched for .* got back nothing", said)


def test_the_example_server_passes(memsweep):
    with subprocess.Popen([sys.executable, EXAMPLE, "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            backend, _ = checked(memsweep, url, "--disposable", code=0)
        finally:
            server.kill()
    assert named(backend, "pass") == CHECKS


@pytest.mark.parametrize(
    ("fault", "failed", "reason"),
    [
        ("finds nothing", ["searchable"], "did not find it"),
        pytest.param("indexes late", ["searchable"], "only after a wait", marks=pytest.mark.slow),
        ("drops dates", ["dates", "text"], "2021-03-14 was put in the text"),
        pytest.param("drops non-ASCII", ["text"], "other scripts", marks=pytest.mark.slow),
        pytest.param("escapes markup", ["text"], "quotes and markup", marks=pytest.mark.slow),
        pytest.param("folds white space", ["text"], "white space", marks=pytest.mark.slow),
        ("cuts long text", ["text"], "a long text: from character 501"),
        ("searches every scope", ["isolation", "prefixes", "delete"], "found a memory of"),
        ("searches by prefix", ["prefixes"], "found a memory of"),
        ("prefers the older", ["newer_fact"], "in 4 of 4 trials"),
        ("a scope delete wipes everyone", ["delete_spares"], "in one call took the memories"),
        pytest.param(
            "a scope delete goes by prefix", ["delete_spares"], "starts with its name", marks=pytest.mark.slow
        ),
    ],
)
def test_a_fault_fails_its_check(memsweep, fault, failed, reason):
    with BrokenMemory(fault) as server:
        backend, _ = checked(memsweep, server.url, "--disposable", code=1)
    assert named(backend, "fail") == failed
    assert [each["name"] for each in backend["checks"] if each["exchanges"]] == failed
    assert reason in backend["checks"][CHECKS.index(failed[0])]["reason"]
    assert server.stored == 0


def test_a_delete_that_stops_at_one_page_fails(memsweep):
    with BrokenMemory("a scope delete takes one page") as server:
        backend, _ = checked(
            memsweep, server.url, "--disposable", "--memories", 101, code=1, delete_scope=True
        )
    assert named(backend, "fail") == ["delete"]
    assert server.stored == 0  # The clean-up took the second page.


@pytest.mark.parametrize("fault", ["deletes nothing", "searches what was deleted"])
def test_a_delete_that_only_says_so_fails_and_its_scope_is_named(memsweep, fault):
    with BrokenMemory(fault) as server:
        backend, said = checked(memsweep, server.url, "--memories", 500, code=1)
    assert named(backend, "fail") == ["delete"]
    assert backend["left"]
    assert all(scope in said for scope in backend["left"])
    assert {scope for scope, memories in server.scopes.items() if memories} <= backend["left"].keys()
    assert server.stored < 50  # It was not handed the 500.


def test_a_backend_that_declares_dates_and_changes_them_fails(memsweep, monkeypatch):
    add = Builtin.add
    monkeypatch.setattr(
        Builtin,
        "add",
        lambda self, scope, drafts: add(
            self, scope, [replace(d, time=d.time.replace(hour=0)) for d in drafts]
        ),
    )
    (backend,) = memsweep("backend", "check", memsweep.sweep(), "--json", code=1).json["backends"]
    assert named(backend, "fail") == ["dates"]


def test_no_scope_is_deleted_over_http_unless_the_instance_is_disposable(memsweep):
    with BrokenMemory("a scope delete wipes everyone") as server:
        server.scopes["stranger"] = [{"id": "1", "memory": "My boat is mine."}]
        backend, _ = checked(memsweep, server.url, code=0, delete_scope=True)
    assert named(backend, "skipped") == ["delete_spares"]
    assert (server.scope_deletes, server.stored, len(server.scopes["stranger"])) == ([], 1, 1)


def test_a_server_that_refuses_the_key_fails_one_check_and_holds_nothing(memsweep):
    with BrokenMemory() as server:
        server.script = lambda _: fail(401)
        backend, _ = checked(memsweep, server.url, code=1)
    assert (named(backend, "fail"), named(backend, "skipped"), backend["left"]) == (
        CHECKS[:1],
        CHECKS[1:],
        {},
    )


def test_an_arm_is_picked_by_name(memsweep):
    other = {"backend": "http", "url": "http://127.0.0.1:9", "api_key_env": "NOT_SET"}
    file = memsweep.sweep(arms={"raw": {}, "other": other})
    assert "skipped  delete_spares" in memsweep("backend", "check", file, "--arm", "raw").out
    assert "It has raw, other" in memsweep("backend", "check", file, "--arm", "rwa", code=2).err
    assert "NOT_SET is not set" in memsweep("backend", "check", file, code=2).err
