"""The daily loop: revisions, searches without answers, and what `plan` foretells of them."""

import json
import shutil
import subprocess
import sys
import tomllib
from collections import Counter

import pytest

from tests.fakes.memory_server import MemoryServer, fail
from tests.fakes.provider import error
from tests.harness import role, roles, until
from tests.pages import ROOT, run_page
from tests.shared_data import shared

TWO = {"name": "sample", "conversations": "0,1"}


@pytest.fixture
def server():
    with MemoryServer(flavour="official") as served:
        yield served


def made(provider, step):
    before = len(provider.calls)
    step()
    return Counter(call.role for call in provider.calls[before:])


def planned(memsweep, file, *flags):
    stages = memsweep("plan", file, "--json", *flags).json["stages"]
    found = zip(("extractor", "answerer", "judge"), stages.values(), strict=True)
    return +Counter({name: stage["calls"] for name, stage in found})


def requests(server, path):
    return sum((each.method, each.path) == ("POST", path) for each in server.requests)


@pytest.mark.slow
def test_a_revision_on_beam_pays_only_for_what_differs_and_plan_foretells_it(memsweep, provider):
    beam = {"name": "beam", "path": shared("beam"), "conversations": "0,1", "sample": 10}
    arms = {"facts": {"strategy": "facts", "top_k": 20}, "raw": {"top_k": 3}}
    file = memsweep.sweep(benchmark=beam, arms=arms, **roles(provider))
    name, smaller = file.stem, ("--set", "arms.facts.top_k=5")
    first = made(provider, lambda: memsweep.run(file))
    assert planned(memsweep, file) == {}
    assert memsweep("plan", file, "--json").json["stored_calls"] == first.total()

    foretold = planned(memsweep, file, *smaller, "--revise")
    refusal = memsweep.run(file, *smaller, code=2).err
    assert f"--revise\nThat takes up to {foretold.total()} model calls (about $0.0" in refusal
    assert "would refuse" in memsweep("plan", file, *smaller).err
    assert planned(memsweep, file, *smaller) == foretold
    second = made(provider, lambda: memsweep.run(file, *smaller, "--revise", "--note", "fewer"))
    assert second == foretold and second["answerer"] == 10 and "extractor" not in second

    assert planned(memsweep, file, "--revise") == {}
    ran = []
    assert made(provider, lambda: ran.append(memsweep.run(file, "--revise"))) == {}
    assert memsweep.export(f"{name}/facts") == memsweep.export(f"{name}@1/facts")
    assert memsweep.export(f"{name}/facts") != memsweep.export(f"{name}@2/facts")
    assert f"Against {name}@2" in ran[0].out

    revisions = memsweep("history", name, "--json").json["revisions"]
    assert [(each["note"], each["calls"]) for each in revisions] == [
        (None, first.total()),
        ("fewer", second.total()),
        (None, 0),
    ]
    assert revisions[1]["changes"] == [{"setting": "top_k", "before": 20, "after": 5, "arms": ["facts"]}]
    recalls = memsweep.sql(
        "SELECT avg(recall) FROM question_results WHERE (split_part(sweep, '@', 1), arm) = (%s, 'facts') "
        "GROUP BY revision ORDER BY revision",
        name,
    )
    assert [each["results"][0]["recall"] for each in revisions] == pytest.approx([r for (r,) in recalls])

    pair = (f"{name}/raw", f"{name}/facts")
    commands = [("report", name), ("compare", *pair), ("compare", name), ("diagnose", *pair)]
    commands += [("diagnose", pair[0]), ("gate", pair[1], "--against", pair[0]), ("report", pair[0])]
    for result in (ran[0], *(memsweep(*command, code=None) for command in commands)):
        *lines, last = (result.err + result.out).splitlines()
        assert len(lines) < 30 and max(map(len, lines)) <= 80, result.out
        program, *arguments = last.split()
        assert program == "memsweep" and memsweep(*arguments).out


def test_a_revision_of_an_unchanged_file_measures_the_server_anew(memsweep, provider, server):
    arms = {"mine": {"backend": "http", "url": server.url, "top_k": 2, "version": "v1"}}
    file = memsweep.sweep(benchmark=TWO, arms=arms, **roles(provider))
    memsweep.run(file)
    writes, ran = requests(server, "/memories"), []

    assert planned(memsweep, file, "--revise")["answerer"] == 10  # The server may have changed.
    assert made(provider, lambda: ran.append(memsweep.run(file, "--revise", "--json").json)) == {}

    assert (requests(server, "/memories"), any(server.scopes.values())) == (2 * writes, False)
    assert (ran[0]["sweep"], ran[0]["revision"]) == (f"{file.stem}@2", 2)
    assert ran[0]["comparisons"][0]["runs"]["base"] == [f"{file.stem}@1/mine/tiny/1"]
    rows = "SELECT DISTINCT revision, version, date < now() FROM question_results WHERE sweep = %s ORDER BY 1"
    assert memsweep.sql(rows, file.stem) == [(2, "v1", True)]


@pytest.mark.slow
def test_revisions_that_overlap_or_are_reused_pay_for_no_call_twice(memsweep, provider):
    provider.latency = 1
    settings = {"benchmark": TWO, "arms": {"facts": {"strategy": "facts"}}, **roles(provider)}
    memsweep("submit", file := memsweep.sweep(**settings))
    until(lambda: provider.calls)
    memsweep.run(file, "--revise", "--retrieval-only")
    memsweep("status", f"{file.stem}@1", "--watch")
    other = memsweep.sweep(reuse=file.stem, **settings)
    assert planned(memsweep, other) == {}
    memsweep.run(other)
    assert set(Counter(call.digest for call in provider.calls).values()) == {1}


def test_recall_is_compared_across_judges_and_a_failed_search_fails_only_its_question(
    memsweep, provider, server
):
    file = memsweep.sweep(benchmark=TWO, arms={"mine": {"backend": "http", "url": server.url}})
    memsweep.run(file)
    memsweep.run(
        memsweep.sweep(**tomllib.loads(file.read_text()) | {"judge": role(provider, "judge")}), "--revise"
    )
    pair = (f"{file.stem}@1", file.stem)
    assert "judges differ" in memsweep("compare", *pair, code=2).err
    found = memsweep("compare", *pair, "--metric", "recall", "--json").json
    assert (found["delta"], found["pass_rate"]) == (0, None)

    refused = json.loads(memsweep.export(file.stem).splitlines()[0])["question"]
    server.script = lambda request: fail(400) if request.body.get("query") == refused else None
    (run,) = memsweep.run(file, "--revise", "--retrieval-only", "--json", code=1).json["runs"]
    failed = memsweep.sql("SELECT count(error) FROM question_results WHERE sweep = %s", file.stem)
    assert run["failed"] == failed[0][0] == 1


def test_every_command_takes_a_revisions_name(memsweep):
    file = memsweep.sweep(benchmark=TWO, arms={"raw": {"top_k": 1}})
    name, wider = file.stem, ("--set", "arms.raw.top_k=3")
    memsweep.run(file, "--revise")
    assert memsweep.status(f"{name}@1")["sweep"] == name
    assert memsweep("submit", file, "--revise", *wider).out == f"{name}@2\n"
    memsweep.run(file, *wider)

    assert [memsweep.report(each)["settings"]["top_k"] for each in (f"{name}@1/raw", name)] == [1, 3]
    assert f"The latest is {name}@2" in memsweep("report", f"{name}@3", code=2).err
    assert "later revision" in memsweep("rerun", f"{name}@1").err
    assert "Leave one out" in memsweep.run(file, "--revise", "--new", code=2).err
    rescored = memsweep("judge", "rescore", name, "--model", "lexical", "--workers", 0, "--json").json
    assert (
        memsweep.report(rescored["sweep"])["scored"] == 10 and memsweep.status(name)["sweep"] == f"{name}@2"
    )
    listed = {each["sweep"]: each for each in memsweep("history", "--json").json["sweeps"]}
    assert listed[name]["revisions"] == 2
    assert listed[name]["best_pass_rate"] == memsweep.report(name)["pass_rate"]
    assert "1 other revision" in memsweep("delete", name, "--yes").err
    assert "Nothing is left" in memsweep.run(file).err and memsweep.status(name)["sweep"] == f"{name}@1"


def test_a_grid_is_ingested_once_and_gains_answers_without_another_search(memsweep, provider, server):
    arms = {"mine": {"backend": "http", "url": server.url, "top_k": [1, 2, 3, 5]}}
    bare = memsweep.sweep(benchmark=TWO, arms=arms, answerer={}, judge={"model": "x", "api_key_env": "UNSET"})

    searched = memsweep.run(bare, "--retrieval-only", "--json").json["runs"]

    assert [run["arm"] for run in searched] == [f"mine-top_k-{k}" for k in (1, 2, 3, 5)]
    assert requests(server, "/memories") == searched[0]["ingest"]["chunks"] and not any(
        server.scopes.values()
    )
    assert memsweep.status(bare.stem)["ledger"]["calls"] == 0 and searched[0]["pass_rate"] is None
    assert memsweep("compare", bare.stem, "--json").json["rankings"][0]["metric"] == "recall"
    assert "Resumed" in memsweep("resume", bare.stem).err
    memsweep("baseline", "promote", f"{bare.stem}/mine-top_k-5", "--as", bare.stem)
    assert (
        "--metric recall" in memsweep("gate", f"{bare.stem}/mine-top_k-1", "--against", bare.stem, code=3).out
    )
    asked = len(server.requests)

    # The first answerer is mistyped, and its correction must not cost the searches either.
    provider.script = lambda call: error(404, "no", code="model_not_found") if call.model == "typo" else None
    models = roles(provider)
    file = memsweep.sweep(name=bare.stem, benchmark=TWO, arms=arms, **models)
    assert memsweep("plan", file, "--json").json["backend_calls"] == 0
    memsweep.run(file, "--set", "answerer.model=typo", code=3)
    answered = memsweep.run(file, "--json").json["runs"]

    assert len(server.requests) == asked
    assert [run["retrieval"] for run in answered] == [run["retrieval"] for run in searched]
    assert [run["scored"] for run in answered] == [10] * 4


def test_retrieval_only_keeps_stored_answers_and_never_asks_for_more(memsweep, provider):
    file = memsweep.sweep(benchmark=TWO, arms={"raw": {}}, answerer=role(provider, "answerer"))
    memsweep.run(file)

    def search(*flags, code=0):
        return memsweep.run(file, "--retrieval-only", *flags, code=code)

    assert made(provider, lambda: search("--set", "arms.new.top_k=1")) == {}
    assert [run["scored"] for run in memsweep.report(file.stem)["runs"]] == [10, 0]
    assert "more are still to come" in search("--set", "benchmark.conversations=0-2", code=2).err


def test_plan_leaves_failed_shards_to_rerun(memsweep, provider):
    provider.script = lambda call: error(400, "too long", code="context_length_exceeded")
    file = memsweep.sweep(benchmark=TWO, answerer=role(provider, "answerer"))
    memsweep.run(file, code=1)
    assert planned(memsweep, file) == {} and "2 failed shards" in memsweep("plan", file).err
    assert planned(memsweep, file, "--revise") == {"answerer": 10}
    assert planned(memsweep, file, "--set", "benchmark.conversations=0-2") == {"answerer": 5}
    assert "would refuse" in memsweep("plan", file, "--set", "benchmark.sample=4").err


@pytest.mark.slow
def test_the_guide_to_the_daily_loop_prints_what_it_shows(memsweep, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = [sys.executable, tmp_path / "examples/daily-loop/server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as served:
        try:
            address = {"http://127.0.0.1:8888": served.stdout.readline().strip()}
            run_page("docs/guides/daily-loop.md", memsweep, tmp_path, address)
        finally:
            served.kill()
    revisions = memsweep("history", "loop", "--json").json["revisions"]
    recalls = [each["results"][0]["recall"] for each in revisions]
    assert len(recalls) == 7 and recalls[-1] == max(recalls) > recalls[0]
