"""Sweeps on the fake AutoMem server, by the real command."""

import copy
import json

import pytest

from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog
from tests.fakes.automem import AutoMemServer
from tests.fakes.memory_server import fail, fail_after
from tests.harness import KEY
from tests.shared_data import shared


@pytest.fixture
def server():
    with AutoMemServer(token=KEY, lag=1) as server:
        yield server


def arms(server, **more):
    return {"automem": {"backend": "automem", "url": server.url, "api_key_env": "TEST_KEY"} | more}


def benchmark(folder, memories):
    """One chunk, which splits into that many memories of 500 characters."""
    lines = (f"line{n} ".ljust(480, "x") for n in range(memories))
    chat = [[{"role": "user", "id": 0, "content": "\n".join(lines), "time_anchor": "March-15-2024"}]]
    asked = {"summarization": [{"question": "line7?", "rubric": ["line7"], "source_chat_ids": [0]}]}
    path = folder / "beam_100K.json"
    path.write_text(json.dumps([{"conversation_id": "1", "chat": chat, "probing_questions": asked}]))
    return {"name": "beam", "path": path}


def batches(server):
    return [each for each in server.requests if each.path == "/memory/batch"]


@pytest.mark.slow
def test_4000_memories_are_all_removed_and_a_strangers_are_untouched(memsweep, server, tmp_path):
    for n in range(250):
        server.plant(f"line7 of a stranger, number {n}", ("memsweep", "theirs")[n % 2])
    before = copy.deepcopy(server.memories)
    file = memsweep.sweep(benchmark=benchmark(tmp_path, 4000), arms=arms(server, top_k=200))

    (report,) = memsweep.run(file, "--json").json["runs"]

    assert sum(len(each.body["memories"]) for each in batches(server)) == 4000
    assert report["ingest"]["memories"] == {"raw": 4000}
    assert server.memories == server.vectors == before
    assert (report["scored"], report["passed"], report["retrieval"]["mrr"]) == (1, 1, 1)
    assert list(report["ingest"]["notes"]) == ["The backend gives at most 100 results, and top_k is 200."]
    assert "stranger" not in memsweep.export(file.stem)
    assert memsweep("cleanup", file.stem, "--dry-run", "--json").json == {"scopes": []}


@pytest.mark.slow
def test_beams_longest_message_loses_no_text_but_white_space(memsweep, server):
    beam = {"name": "beam", "path": shared("beam"), "conversations": "3"}
    messages = next(catalog.load(BenchmarkSection(**beam))).conversation.messages
    file = memsweep.sweep(benchmark=beam, arms=arms(server, keep_memories=True, top_k=10))

    (report,) = memsweep.run(file, "--json").json["runs"]

    assert max(len(message.content) for message in messages) == 348_853
    stored = "".join(memory["content"] for memory in server.memories.values())
    assert "".join(stored.split()) == "".join("".join(f"{m.role}:{m.content}" for m in messages).split())
    assert {memory["timestamp"][:19] for memory in server.memories.values()} == {
        message.time.isoformat() for message in messages
    }
    assert report["scored"] == report["planned"]
    memsweep("cleanup", file.stem)
    assert server.memories == {}


@pytest.mark.parametrize(("action", "scopes"), [(fail(429), 2), (fail_after(500), 1)], ids=["429", "landed"])
def test_a_fault_in_the_second_batch_of_a_write_doubles_nothing(memsweep, server, tmp_path, action, scopes):
    server.script = lambda request: action if batches(server)[1:] == [request] else None
    file = memsweep.sweep(benchmark=benchmark(tmp_path, 501), arms=arms(server))

    (report,) = memsweep.run(file, "--json").json["runs"]

    sent = [(*item["tags"], item["content"]) for each in batches(server) for item in each.body["memories"]]
    assert len(sent) == len(set(sent)) and len({tag for tag, _ in sent}) == scopes
    assert (report["ingest"]["memories"], report["scored"], server.memories) == ({"raw": 501}, 1, {})


def test_the_report_warns_of_summaries(memsweep, server, tmp_path):
    file = memsweep.sweep(benchmark=benchmark(tmp_path, 8), arms=arms(server, options={"max_chars": 2000}))
    memsweep.run(file)
    assert "replaced some memories by summaries" in " ".join(memsweep("report", file.stem).out.split())
    assert memsweep.report(file.stem)["ingest"]["memories"] == {"raw": 2}


def test_a_size_that_the_server_would_refuse_is_refused_at_once(memsweep, server):
    file = memsweep.sweep(arms=arms(server, options={"max_chars": 2001}))
    assert "arms.automem.options.max_chars" in memsweep.run(file, code=2).err
