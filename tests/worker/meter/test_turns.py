"""Whole sweeps through a memory server that calls its model by way of the meter."""

import os
import signal

import pytest

from orchestrator.infrastructure.local.server import free_port
from tests.fakes.inner_models import InnerModels
from tests.fakes.memory_server import MemoryServer
from tests.fakes.thinking_memory import ThinkingMemory
from tests.harness import KEY, until

pytestmark = pytest.mark.slow
TOKEN = "the-token-of-the-meter"
SCOPES = """SELECT scopes.name FROM scopes JOIN parts ON parts.ingest_id = scopes.output_id
            JOIN runs ON runs.id = parts.run_id JOIN sweeps ON sweeps.id = runs.sweep_id
            WHERE sweeps.name = %s AND arm = %s"""


@pytest.fixture
def models():
    with InnerModels() as server:
        yield server


@pytest.fixture
def meter(models, monkeypatch):
    monkeypatch.setenv("MEMSWEEP_METER_KEY", TOKEN)
    price = {"input": 100, "output": 200}
    return {"port": free_port(), "base_url": models.url, "api_key_env": "TEST_KEY", "price": price}


@pytest.fixture
def server(meter):
    with ThinkingMemory(f"http://127.0.0.1:{meter['port']}/v1", TOKEN, later=0.3) as thinking:
        yield thinking


def arm(server, **more):
    return {"backend": "http", "url": server.url, "strategy": "native", "top_k": 5} | more


def metered(*reports):
    rows = [row for report in reports for row in report["backend_calls"]]
    return [sum(row[name] for row in rows) for name in ("calls", "input_tokens", "output_tokens")]


def test_arms_on_one_server_each_pay_for_their_own_calls(memsweep, models, meter, server, tmp_path):
    arms = {"pairs": arm(server, meter=meter), "sessions": arm(server, unit="session"), "plain": {}}
    file = memsweep.sweep(arms=arms)

    memsweep.run(file, "--retrieval-only")
    memsweep.run(file)

    reports = {name: memsweep.report(f"{file.stem}/{name}") for name in arms}
    assert metered(*reports.values()) == models.counted[KEY]
    for name in ("pairs", "sessions"):
        report, scopes = reports[name], {row[0] for row in memsweep.sql(SCOPES, file.stem, name)}
        told = [
            sum(tokens for (done, scope), tokens in server.used.items() if done == work and scope in scopes)
            for work in ("write", "search")
        ]
        seen = {(row["stage"], row["model"]): row["input_tokens"] for row in report["backend_calls"]}
        searching = seen["answer", "vectors"]
        assert [seen["ingest", "thinker"], seen.get(("ingest", "vectors"), 0) + searching] == told
        _, inputs, outputs = metered(report)
        assert report["backend_cost_usd"] == pytest.approx((100 * inputs + 200 * outputs) / 1e6)
        assert report["whole_cost_usd"] == report["backend_cost_usd"]
        assert (report["cost_usd"], report["cost_includes_backend"], report["validity"]) == (0, True, [])
        assert 0 < report["usd_per_question"] <= 100 * searching / 1e6 / report["planned"] + 1e-12
        assert report["ingest_usd_per_million_tokens"] > 100
    assert "The backend's own model calls" in memsweep("report", f"{file.stem}/pairs", "--full").out
    assert not any(server.scopes.values())

    memsweep("export", f"{file.stem}/pairs", "-o", bundle := tmp_path / "run.json.gz", "--format", "bundle")
    memsweep("import", bundle, "--name", f"{file.stem}-copy")
    copy, keys = (
        memsweep.report(f"{file.stem}-copy/pairs"),
        ("backend_calls", "ingest_usd_per_million_tokens"),
    )
    assert [copy[key] for key in keys] == [reports["pairs"][key] for key in keys]


def test_a_meter_that_sees_no_call_is_a_warning_and_no_cost(memsweep, meter):
    with MemoryServer() as silent:
        memsweep.run(file := memsweep.sweep(arms={"mine": arm(silent, meter=meter)}))

    report = memsweep.report(f"{file.stem}/mine")
    assert (report["backend_cost_usd"], report["cost_includes_backend"]) == (None, False)
    assert "The meter saw no model call" in report["validity"][0]


def test_the_budget_pauses_first_and_no_write_made_without_the_model_is_scored(
    memsweep, models, meter, server
):
    whole = memsweep.sweep(arms={"mine": arm(server, meter=meter)})
    memsweep.run(whole)
    expected = memsweep.report(f"{whole.stem}/mine")
    budget = expected["backend_cost_usd"] / 2
    models.counted.clear()
    file = memsweep.sweep(arms={"mine": arm(server, meter=meter)}, budget_usd=budget)

    paused = memsweep.run(file, code=3)

    _, inputs, outputs = models.counted[KEY]
    assert 0 < (100 * inputs + 200 * outputs) / 1e6 <= budget
    assert "raise budget_usd" in " ".join(paused.err.split())
    memsweep.run(file, "--set", "budget_usd=100")
    report = memsweep.report(f"{file.stem}/mine")
    assert metered(report) == models.counted[KEY]
    for key in ("scored", "mean_score", "validity"):
        assert report[key] == expected[key]
    assert report["ingest_usd_per_million_tokens"] == pytest.approx(
        expected["ingest_usd_per_million_tokens"], rel=0.1
    )
    assert report["ingest"]["memories"] == expected["ingest"]["memories"]
    assert not any(server.scopes.values())


def test_a_budget_needs_a_price_and_a_failed_call_is_a_warning(memsweep, models, meter, server):
    unpriced = {key: value for key, value in meter.items() if key != "price"}
    file = memsweep.sweep(arms={"mine": arm(server, meter=unpriced)}, budget_usd=5)

    assert "thinker has no known price" in " ".join(memsweep.run(file, code=3).err.split())
    assert not models.counted

    failures = iter([500])
    models.script = lambda *_: next(failures, None)
    memsweep.run(file, "--set", "arms.mine.meter.price={input=1, output=2}")
    (warning,) = (each for each in memsweep.report(f"{file.stem}/mine")["validity"] if "model call" in each)
    assert warning.startswith("1 of the memory server's own model calls failed")


@pytest.mark.parametrize("victim", ["worker", "meter"])
def test_after_kill_9_the_count_is_right_or_is_marked_as_partial(alone, models, meter, server, victim):
    models.latency = 0.2
    file = alone.sweep(arms={"mine": arm(server, meter=meter), "other": arm(server, unit="session")})
    run = alone.start("run", file, "--no-flower", "--workers", 1)
    until(lambda: models.counted[KEY][0] > 10)
    roles = "SELECT DISTINCT application_name FROM pg_stat_activity WHERE application_name LIKE %s"
    ((name,),) = alone.sql(roles, f"memsweep-{victim}-%")

    until(lambda: alone.sql("SELECT 1 FROM attempts WHERE outcome IS NULL"))
    os.kill(int(name.rpartition("-")[2]), signal.SIGKILL)

    assert run.wait(120) == 0, run.log.read_text()
    reports = alone.report(file.stem)["runs"]
    if is_exact := metered(*reports) == models.counted[KEY]:
        assert all(report["cost_includes_backend"] for report in reports)
    else:
        assert any("no usage came back" in flag for report in reports for flag in report["flags"])
        assert not all(report["cost_includes_backend"] for report in reports)
    assert is_exact or victim == "meter"
    assert all(report["ingest"]["chunks_without_memories"] == 0 for report in reports)
    assert not any(server.scopes.values())
    assert not alone.sql("SELECT 1 FROM meters")


def test_backend_check_and_doctor_serve_the_meter_themselves(memsweep, models, meter, server):
    file = memsweep.sweep(arms={"mine": arm(server, meter=meter)})

    memsweep("doctor", file)
    assert models.embedded == ["hello"]
    memsweep("backend", "check", file, code=None)
    assert models.chats
    assert "MEMSWEEP_METER_KEY is not set" in memsweep("doctor", file, code=1, MEMSWEEP_METER_KEY="").out
