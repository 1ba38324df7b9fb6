import json

import pytest

from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog
from tests.tasks import benchmark


def load(section):
    (chosen,) = catalog.load(BenchmarkSection(**section))
    return chosen.conversation


def test_a_task_as_windows_saves_it_is_the_same_task(tmp_path):
    clean = {"instruction.md": "Do it.\nNow.", "tests/test.sh": "true\nfalse\n"}
    clean["task.toml"] = '[metadata]\ncategory = "rule"\n[verifier]\ntimeout_sec = 5\n[environment]\ncpus = 1'
    saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in clean.items()}
    saved["task.toml"] = saved["task.toml"].replace("category", "Category").replace("rule", "Rule")

    one, two = (load(benchmark(tmp_path, a=files)) for files in (clean, saved))

    assert one == two
    (question,) = one.questions
    assert (question.key, question.category, question.task.test_seconds) == ("group/a", "rule", 5)


def test_a_link_to_a_shared_test_is_followed(tmp_path):
    section = benchmark(tmp_path, a={"tests/test.sh": None, "tests/data": ""})
    (shared := tmp_path / "shared.sh").write_text("false")
    (section["path"] / "group/a/tests/test.sh").symlink_to(shared)

    assert load(section).questions[0].task.tests["test.sh"][1] == "false"


def test_a_history_is_one_conversation_in_the_order_of_time(tmp_path):
    section = benchmark(tmp_path, a={})
    chats = [
        {"messages": [{"role": "user", "content": day, "time": day}]} for day in ("2025-03-01", "2025-01-01")
    ]
    (section["path"] / "group/history.jsonl").write_text("\n".join(map(json.dumps, chats)))

    said = [(each.position, each.session, each.content) for each in load(section).messages]

    assert said == [(0, 0, "2025-01-01"), (1, 1, "2025-03-01")]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"instruction.md": None}, "instruction.md"),
        ({"instruction.md": " "}, "is empty"),
        ({"tests/test.sh": None}, "tests/test.sh is missing"),
        ({"solution/other.sh": ""}, "solution/solve.sh is missing"),
        ({"task.toml": "[verifier]\ntimeout = 5"}, "The time limit is"),
        ({"task.toml": "[verifier]\ntimeout_sec = -1"}, "verifier.timeout_sec"),
        ({"task.toml": "category ="}, "not valid TOML"),
        ({"environment/big": b"0" * 21_000_000}, "more than 20 MB"),
    ],
)
def test_a_broken_task_is_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(BadInput, match=cause):
        load(benchmark(tmp_path, a=files))


def test_a_path_one_level_off_is_named(tmp_path):
    section = benchmark(tmp_path, a={})

    with pytest.raises(BadInput, match="is one group or one task"):
        load(section | {"path": section["path"] / "group"})


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({}, "Tasks need an agent"),
        ({"agent": {"network": True}}, "agent.network is for your own agent"),
        ({"agent": {"command": "true", "mounts": ["/"]}}, "overlaps the tasks' folder"),
        ({"agent": {"command": "true", "variables": ["ABSENT_KEY"]}}, "ABSENT_KEY is not set"),
        ({"agent": {"command": "true", "network": True}, "budget_usd": 1}, "Give it a meter"),
        (
            {"agent": {"command": "true"}, "arms": {"a": {"control": "planted"}}},
            "this control asks questions",
        ),
        ({"agent": {"repairs": 1}, "benchmark": {"name": "sample"}}, "[agent] is for the benchmark"),
    ],
)
def test_an_agent_that_could_not_work_is_refused(memsweep, tmp_path, more, cause):
    file = memsweep.sweep(**{"benchmark": benchmark(tmp_path, a={})} | more)

    assert cause in memsweep("submit", file, code=2).err
