"""One sweep through `builtin` and four real systems, each with its own fake provider. See `make peers`."""

import os
import time
from contextlib import ExitStack

import pytest

from orchestrator.infrastructure.local.server import free_port
from tests.fakes import openviking_model
from tests.fakes.graphiti_model import graphiti_reply
from tests.fakes.inner_models import InnerModels
from tests.harness import KEY, roles, until
from tests.peers import falkordb_server, openviking_server, servers
from tests.shared_data import shared

HINDSIGHT, TOKEN = os.environ.get("HINDSIGHT_PROGRAM"), "the-token-of-the-meter"
PRICE = {"input": 1, "output": 2}
BUDGET = 0.25
pytestmark = pytest.mark.skipif(
    not (HINDSIGHT and openviking_server.PROGRAM), reason="needs the servers that `make peers` installs"
)


def test_one_sweep_ranks_five_systems_at_their_providers_own_counts(alone, provider, tmp_path):
    with ExitStack() as stack:
        names = ("mem0", "graphiti", "hindsight", "openviking")
        models = {
            name: stack.enter_context(InnerModels(1536 if name == "hindsight" else 64)) for name in names
        }
        models["graphiti"].script = lambda kind, body: (kind != "embeddings" and graphiti_reply(body)) or None
        models["openviking"].script = lambda _, body: openviking_model.reply(body)
        graphs = stack.enter_context(falkordb_server.falkordb(tmp_path / "falkordb"))
        alone.environment |= {"MEMSWEEP_METER_KEY": TOKEN, "FALKORDB_URL": graphs}
        shared_keys = {"strategy": "native", "unit": "session", "top_k": 10}
        arms = {"builtin": {"top_k": 10}}
        for name in names[:2]:
            inner = {"model": "fake", "base_url": models[name].url}
            arms[name] = shared_keys | {"backend": name, "api_key_env": "TEST_KEY", "options": inner}
            arms[name]["meter"] = {"price": PRICE}
        arms["graphiti"]["options"]["falkordb_env"] = "FALKORDB_URL"
        for number, name in enumerate(names[2:]):
            meter = {
                "port": free_port(),
                "base_url": models[name].url,
                "api_key_env": "TEST_KEY",
                "price": PRICE,
            }
            arms[name] = shared_keys | {
                "backend": "hindsight",
                "url": f"http://127.0.0.1:{number + 8}",
                "meter": meter,
            }
        arms["openviking"] |= {"backend": "http", "options": {"api": "openviking"}}

        # Both servers call their models as they start.
        alone.start("meter", alone.sweep(name="five", arms=arms))
        alone("status")
        until(lambda: len(alone.sql("SELECT 1 FROM meters")) == 2)
        metered = {name: f"http://127.0.0.1:{arms[name]['meter']['port']}/v1" for name in names[2:]}
        banks = stack.enter_context(servers.pgvector(tmp_path / "pgvector"))
        arms["hindsight"]["url"] = stack.enter_context(
            servers.hindsight(HINDSIGHT, tmp_path, banks, metered["hindsight"], TOKEN)
        )
        folder, program = tmp_path / "openviking", openviking_server.PROGRAM
        arms["openviking"]["url"] = stack.enter_context(
            openviking_server.openviking(program, folder, metered["openviking"], TOKEN)
        )
        until(lambda: models["openviking"].counted)  # Its start goes on after it says that it is healthy.
        until(lambda: not alone.sql("SELECT 1 FROM meters WHERE called_at > now() - interval '5 s'"))
        for each in models.values():
            each.counted.clear()
            each.latency = 0.05
        benchmark = {"name": "locomo", "path": shared("locomo"), "conversations": "0"}
        free = roles(provider, price={"input": 0, "output": 0})  # So only the systems' calls meet the budget.
        file = alone.sweep(name="five", benchmark=benchmark, arms=arms, budget_usd=BUDGET, **free)
        started, workers = time.monotonic(), alone.start_workers(1, "--lease", 20)

        assert "raise budget_usd" in " ".join(alone.run(file, code=3).err.split())
        billed = [(each.counted[KEY][1] + 2 * each.counted[KEY][2]) / 1e6 for each in models.values()]
        assert 0 < sum(billed) <= BUDGET

        alone("submit", file, "--set", "budget_usd=1000")
        before = models["graphiti"].counted[KEY][0]
        until(lambda: models["graphiti"].counted[KEY][0] > before + 20)
        until(lambda: alone.sql("SELECT 1 FROM attempts WHERE outcome IS NULL AND key = 'metered'"))
        workers[0].kill()
        alone.start_workers(1, "--lease", 60)
        print(alone.run(file, "--set", "budget_usd=1000").out, f"{time.monotonic() - started:.0f} s")

        print(alone("compare", "five").out)
        (ranking,) = alone("compare", "five", "--json").json["rankings"]
        assert (len(ranking["arms"]), ranking["questions"]) == (5, 199)
        for name in names:
            report = alone.report(f"five/{name}")
            seen = [
                sum(row[key] for row in report["backend_calls"])
                for key in ("calls", "input_tokens", "output_tokens")
            ]
            print(name, seen, report["backend_cost_usd"])
            assert (seen, report["cost_includes_backend"]) == (models[name].counted[KEY], True), name
        assert not list(alone.folder.glob("mem0/*"))
        assert not falkordb_server.left_in(graphs)
        assert not servers.rows_of(banks, [name for (name,) in alone.sql("SELECT name FROM scopes")])
        assert not openviking_server.left_in(arms["openviking"]["url"], folder)
