"""Real BEAM data through real workers."""

import json
import shutil
from collections import Counter

import psutil
import pytest

from tests.fakes.memory_server import MemoryServer
from tests.harness import roles, until
from tests.shared_data import shared

STRATEGIES = {name: {"strategy": name} for name in ("raw", "facts", "hybrid")}


def beam(**more):
    return {"name": "beam", "path": shared("beam"), "tiers": ["100K"]} | more


@pytest.mark.slow
def test_three_arms_score_all_of_100k_on_two_workers_and_share_their_extractions(alone, provider):
    provider.keep_bodies = False
    alone.start_workers(2, "--lease", 15)
    arms = {name: arm | {"context_tokens": 4000} for name, arm in STRATEGIES.items()}
    file = alone.sweep(benchmark=beam(), arms=arms, **roles(provider))

    plan = alone("plan", file, "--json").json
    raw, facts, hybrid = alone.run(file, "--json").json["runs"]

    for report in (raw, facts, hybrid):
        assert (report["planned"], report["scored"], report["failed"]) == (400, 400, 0)
    assert raw["retrieval"]["recall@10"] >= 0.50
    assert max(Counter(call.digest for call in provider.calls).values()) == 1
    assert 2866 <= provider.count("extractor") < 2950  # Long chunks take more than one call.
    assert facts["stages"]["ingest"] == hybrid["stages"]["ingest"]
    ledger = alone.status(file.stem)["ledger"]
    assert ledger["calls"] == provider.count()
    assert ledger["input_tokens"] == sum(call.input_tokens for call in provider.calls)
    assert ledger["output_tokens"] == sum(call.output_tokens for call in provider.calls)
    assert plan["calls"] == pytest.approx(ledger["calls"], rel=0.05)
    assert plan["input_tokens"] == pytest.approx(ledger["input_tokens"], rel=0.25)
    assert all("stage=judge " in worker.log.read_text() for worker in alone.processes)


@pytest.mark.slow
def test_after_everything_is_killed_the_same_command_gives_the_undisturbed_export(alone, memsweep, provider):
    arms = {"facts": {"strategy": "facts", "top_k": 20}}
    settings = {"benchmark": beam(conversations="0-1"), "arms": arms}
    calm = memsweep.sweep(**settings, **roles(provider))
    memsweep.run(calm)
    needed, provider.calls, provider.latency = provider.count(), [], 0.05
    file = alone.sweep(**settings, **roles(provider, concurrency=8))
    local_mode = {"MEMSWEEP_DATABASE_URL": "", "MEMSWEEP_REDIS_URL": ""}

    first = psutil.Process(alone.start("run", file, "--no-flower", **local_mode).pid)
    until(lambda: provider.count() > 100)
    servers = [
        psutil.Process(int((folder / "pid").read_text().split()[0]))
        for folder in (alone.postgres, alone.redis)
    ]
    for process in [
        process for root in (first, *servers) for process in (root, *root.children(recursive=True))
    ]:
        process.kill()
    assert provider.count() < needed
    provider.latency = 0

    assert alone.start("run", file, "--no-flower", **local_mode).wait(120) == 0
    assert alone.export(file.stem) == memsweep.export(calm.stem)
    assert provider.count() <= needed + 8


def test_no_gold_field_reaches_a_backend_the_extractor_or_the_answerer(memsweep, provider, tmp_path):
    folder = shutil.copytree(shared("beam/100K/1"), tmp_path / "100K" / "1", copy_function=shutil.copyfile)
    path = folder / "probing_questions" / "probing_questions.json"
    questions = json.loads(path.read_text())
    for question in (question for category in questions.values() for question in category):
        marked = {key: "GOLDMARK" for key in question if key not in ("question", "source_chat_ids")}
        question |= marked | {"rubric": ["GOLDMARK item"], "source_chat_ids": [9090901]}
    path.write_text(json.dumps(questions))
    chat = json.loads((folder / "chat.json").read_text())
    chat[0]["turns"][0][0]["id"] = 9090901
    (folder / "chat.json").write_text(json.dumps(chat))

    with MemoryServer() as server:
        native = {"backend": "http", "url": server.url, "strategy": "native", "top_k": 5}
        arms = {"hybrid": {"strategy": "hybrid", "top_k": 5}, "native": native}
        memsweep.run(memsweep.sweep(benchmark=beam(path=tmp_path), arms=arms, **roles(provider)))

    def sent(*kinds):
        return json.dumps([call.body for call in provider.calls if call.role in kinds])

    outside = sent("extractor", "answerer") + json.dumps([(r.path, r.body) for r in server.requests])
    assert "GOLDMARK" in sent("judge")
    assert all((provider.count("extractor"), provider.count("answerer"), server.searched))
    for mark in ("GOLDMARK", "9090901", "100K_0_q", *(category for category in questions if "_" in category)):
        assert mark not in outside
