"""Whole sweeps of tasks."""

import json
import os
from collections import Counter

import psutil
import pytest
from aiohttp import web

from tests.fakes.inner_models import InnerModels
from tests.fakes.provider import content, error
from tests.harness import KEY, Harness, role, until
from tests.pages import run_page
from tests.tasks import NEEDS_BANANA, benchmark

pytestmark = pytest.mark.slow
QUEUES = ("--queues", "ingest,answer,judge,tasks")
CALLER = """
import json, os, pathlib, urllib.request
asked = {"model": "coder", "messages": [{"role": "user", "content": "Which word?"}], "max_tokens": 50}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, json.dumps(asked).encode(), headers)
try:
    word = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
except OSError:
    word = "a guess"
pathlib.Path("answer.txt").write_text(word)
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Harness(tmp_path_factory.mktemp("tasks")) as harness:
        harness.start_workers(1, *QUEUES, PIP_NO_INDEX="1")
        yield harness


@pytest.fixture
def memsweep(servers):
    yield servers
    servers.cancel_unfinished()


def writes(text, path="answer.txt"):
    return content(json.dumps({"files": [{"path": path, "content": text}]}))


def prompt(call):
    return call.body["messages"][-1]["content"]


def sleeping(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


def attempts(memsweep, run, task):
    return memsweep("show", run, f"group/{task}", "--json").json["runs"][0]["attempts"]


def test_the_example_shows_memory_helping_and_harming(memsweep, tmp_path):
    run_page("docs/guides/tasks.md", memsweep, tmp_path)

    found = memsweep("compare", "tasks/none", "tasks/memory", "--json").json

    deltas = {name: each["delta"] for name, each in found["categories"].items()}
    assert deltas == {"convention": 1, "outdated": -0.75, "plain": 0}
    assert (found["pairs"], found["clusters"], found["validity"]) == (12, 4, [])
    assert (found["tasks"]["first_pass_rate"]["delta"], found["tasks"]["cost_usd"]) == (0, None)
    report = memsweep.report("tasks/memory")
    assert (report["tasks"]["mean_repairs"], report["cost_usd"]) == (pytest.approx(10 / 12), None)
    assert report["tasks"]["seconds_to_pass"] > 0
    assert "Attempt 2: the test passed" in memsweep("show", "tasks/memory", "reports/money").out

    memsweep("export", "tasks/memory", "--format", "bundle", "-o", bundle := tmp_path / "run.json.gz")
    memsweep("import", bundle, "--name", "copy")
    assert memsweep.report("copy")["tasks"] == report["tasks"]
    memsweep("baseline", "promote", "tasks/none", "--as", "plain")
    memsweep("gate", "tasks/memory", "--against", "plain", "--metric", "first_pass_rate", "--margin", 100)
    assert (
        "no judge to replace"
        in memsweep("judge", "rescore", "tasks/memory", "--model", "lexical", code=2).err
    )
    memsweep("delete", "copy", "--yes")


def test_a_task_that_cannot_be_scored_is_unscored_and_no_model_is_paid_for_it(memsweep, provider, tmp_path):
    broken = {
        "uninstallable": {"environment/requirements.txt": "no-such-package-anywhere"},
        "easy": {"tests/test.sh": "echo All fine"},
        "impossible": {"solution/solve.sh": "echo apple > answer.txt"},
    }
    tasks = benchmark(tmp_path, **broken, sound={"solution/solve.sh": "echo banana > answer.txt"})
    provider.script = lambda call: writes("banana")
    file = memsweep.sweep(benchmark=tasks, answerer=role(provider, "answerer"))

    memsweep.run(file, code=1)

    report = memsweep.report(f"{file.stem}/raw")
    assert (report["scored"], report["failed"], report["pass_rate"], len(provider.calls)) == (1, 3, 1, 1)
    causes = " ".join(each["cause"] for each in report["failures"])
    for cause in (
        "no-such-package-anywhere",
        "passes on the untouched files",
        "own solution: No banana in apple",
    ):
        assert cause in causes
    assert attempts(memsweep, file.stem, "easy")[0]["output"] == "All fine\n"

    paying = {"arms": {"facts": {"strategy": "facts"}}, "extractor": role(provider, "extractor")}
    file = memsweep.sweep(
        benchmark=benchmark(tmp_path, **broken), answerer=role(provider, "answerer"), **paying
    )
    memsweep.run(file, code=1)
    assert (memsweep.report(f"{file.stem}/facts")["pass_rate"], len(provider.calls)) == (None, 1)


def test_the_answerer_repairs_and_a_provider_that_is_down_is_no_score(memsweep, provider, tmp_path):
    hidden = {
        "tests/test.sh": f"# The hidden test\ntouch litter; {NEEDS_BANANA}",
        "environment/notes.txt": "A note.",
        "environment/.git/config": "hidden",
    }
    tasks = benchmark(
        tmp_path, a=hidden | {"solution/solve.sh": "echo banana > answer.txt # The hidden solution"}
    )
    file = memsweep.sweep(benchmark=tasks, answerer=role(provider, "answerer"), outage_minutes=0)
    provider.script = lambda call: error(503, "Overloaded") if "attempt 2" in prompt(call) else writes("pear")

    memsweep.run(file, code=1)

    report = memsweep.report(f"{file.stem}/raw")
    assert (report["pass_rate"], report["tasks"]["first_pass_rate"]) == (None, None)
    assert "Overloaded" in report["failures"][0]["cause"]
    provider.calls.clear()
    provider.script = lambda call: writes(
        "banana", "/app/answer.txt" if "attempt 3" in prompt(call) else "../out"
    )
    memsweep("rerun", file.stem)
    memsweep.run(file)
    second, _ = map(prompt, provider.calls)
    assert all(text in second for text in ("No banana in pear", "A note.", "the word banana"))
    assert "hidden" not in second and "litter" not in second
    made = attempts(memsweep, file.stem, "a")
    assert [each["passed"] for each in made] == [False, False, True] and "not written" in made[1]["log"]
    figures = memsweep.report(f"{file.stem}/raw")["tasks"]
    assert figures["cost_usd"] == pytest.approx(memsweep.status(file.stem)["ledger"]["cost_usd"])
    assert (figures["first_pass_rate"], figures["mean_repairs"]) == (0, 2)


def test_one_error_in_every_arm_is_a_warning_and_an_agent_that_crashes_is_unscored(memsweep, tmp_path):
    lacking = {"tests/test.sh": "python -c 'import absent'; echo ERROR test_$RANDOM.py; false"}
    tasks = benchmark(tmp_path, a=lacking, b=lacking, c={"environment/crash": ""})
    command = "ls /tests /solution; touch x; test ! -e crash || { echo 'Error: no provider'; exit 1; }"
    arms = {"none": {"control": "none"}, "raw": {}}
    file = memsweep.sweep(benchmark=tasks, agent={"command": command, "repairs": 0}, arms=arms)

    memsweep.run(file, code=1)

    warnings = " ".join(memsweep.report(file.stem)["validity"])
    assert "4 of 4 failed tasks end in one error" in warnings and "No module named 'absent'" in warnings
    assert "Give them a solution" in warnings
    assert "status 1: Error: no provider" in warnings
    assert attempts(memsweep, f"{file.stem}/raw", "a")[0]["log"].count("No such file") == 2


def test_an_agent_with_no_network_reaches_its_model_through_the_meter(memsweep, tmp_path):
    (memsweep.folder / "caller.py").write_text(CALLER)
    with InnerModels() as models:
        meter = {"base_url": models.url, "api_key_env": "TEST_KEY", "price": {"input": 1000, "output": 1000}}
        agent = {"command": "python caller.py", "meter": meter}
        file = memsweep.sweep(
            benchmark=benchmark(tmp_path, a={}), agent=agent, budget_usd=0.01, outage_minutes=0
        )
        memsweep.run(file, code=3)
        assert not models.keys

        models.script = lambda *_: 503
        memsweep.run(file, "--set", "budget_usd=5", code=1)
        assert "HTTP 503" in memsweep.report(f"{file.stem}/raw")["failures"][0]["cause"]

        words = iter(["pear", "banana"])
        models.script = lambda *_: next(words)
        memsweep("rerun", file.stem)
        memsweep.run(file, "--set", "budget_usd=5")

    report, tokens = memsweep.report(f"{file.stem}/raw"), sum(models.counted[KEY][1:])
    assert (report["pass_rate"], report["tasks"]["mean_repairs"], report["tasks"]["tokens"]) == (1, 1, tokens)
    assert report["cost_usd"] == pytest.approx(tokens / 1000)


def test_after_kill_9_in_a_repair_no_reply_is_paid_for_twice(alone, provider, tmp_path):
    slow = f"date +%N; grep -q plum answer.txt && sleep 3.1415; {NEEDS_BANANA}"
    words = {"attempt 2": "plum", "attempt 3": "banana"}
    provider.script = lambda call: writes(next((w for n, w in words.items() if n in prompt(call)), "pear"))
    file = alone.sweep(
        benchmark=benchmark(tmp_path, a={"tests/test.sh": slow}), answerer=role(provider, "answerer")
    )
    alone.start_workers(1)
    alone("submit", file)
    until(lambda: alone.status(file.stem)["queues_without_worker"] == ["tasks"])
    (worker,) = alone.start_workers(1, "--queues", "tasks")

    until(lambda: sleeping("3.1415"))
    worker.kill()
    until(lambda: not sleeping("3.1415"))
    alone("run", file, "--no-flower")

    assert [each["passed"] for each in attempts(alone, file.stem, "a")] == [False, False, True]
    assert list(Counter(map(prompt, provider.calls)).values()) == [1, 1, 1]


def test_after_kill_9_an_agent_gets_the_replies_that_it_has_paid_for(alone, tmp_path):
    (alone.folder / "caller.py").write_text(f"{CALLER}os.system('sleep 2.718')")
    with InnerModels() as models:
        models.script = lambda *_: "banana"
        meter = {"base_url": models.url, "api_key_env": "TEST_KEY"}
        file = alone.sweep(
            benchmark=benchmark(tmp_path, a={}), agent={"command": "python caller.py", "meter": meter}
        )
        alone("submit", file)
        (worker,) = alone.start_workers(1, *QUEUES)
        until(lambda: sleeping("2.718"))
        worker.kill()
        alone("run", file, "--no-flower")

    report = alone.report(f"{file.stem}/raw")
    assert (report["pass_rate"], models.counted[KEY][0], report["tasks"]["tokens"]) == (
        1,
        1,
        sum(models.counted[KEY][1:]),
    )


def test_time_that_a_rate_limit_took_from_an_agent_is_no_score(memsweep, tmp_path):
    (memsweep.folder / "caller.py").write_text(CALLER)
    with InnerModels() as models:
        models.script = lambda *_: web.json_response(
            {"error": "Slow down"}, status=429, headers={"retry-after": "20"}
        )
        agent = {"command": "python caller.py", "meter": {"base_url": models.url}, "timeout": 4}
        file = memsweep.sweep(benchmark=benchmark(tmp_path, a={}), agent=agent, outage_minutes=0)
        memsweep.run(file, code=1)

    assert memsweep.report(f"{file.stem}/raw")["pass_rate"] is None


def test_without_a_sandbox_it_refuses_unless_the_file_allows_that(alone, tmp_path):
    (bwrap := tmp_path / "bwrap").write_text("#!/bin/sh\necho No namespaces here >&2; exit 1")
    bwrap.chmod(0o755)
    file = alone.sweep(
        benchmark=benchmark(tmp_path, a={}), agent={"command": "cp $MEMSWEEP_MEMORIES answer.txt"}
    )
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"

    refused = alone.start("run", file, "--no-flower", PATH=path)

    assert refused.wait() == 2 and "No namespaces here" in refused.log.read_text()
    assert alone.start("run", file, "--no-flower", "--set", "agent.sandbox=none", PATH=path).wait() == 0
    assert alone.report(f"{file.stem}/raw")["pass_rate"] == 1
