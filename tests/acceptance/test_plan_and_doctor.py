from tests.fakes.memory_server import MemoryServer
from tests.fakes.provider import Provider
from tests.harness import KEY, role, roles


def test_plan_counts_shared_extractions_once_and_spends_nothing(memsweep, provider):
    arms = {"facts": {"strategy": "facts"}, "hybrid": {"strategy": "hybrid"}}
    file = memsweep.sweep(benchmark={"name": "sample", "conversations": "0"}, arms=arms, **roles(provider))
    once, twice = (memsweep("plan", file, "--json", "--set", f"repeats={n}").json for n in (1, 2))
    assert provider.count() == 0
    memsweep("status", file.stem, code=2)
    memsweep.run(file)
    assert once["stages"]["ingest"]["calls"] == provider.count("extractor")
    assert twice["calls"] == 2 * once["calls"]


def test_plan_warns_of_uneven_context_and_of_a_budget_that_is_too_small(memsweep, provider):
    arms = {"small": {"top_k": 1}, "large": {"top_k": 8}}
    warned = memsweep("plan", memsweep.sweep(arms=arms, budget_usd=0.001, **roles(provider))).err
    assert "arm large injects" in warned
    assert "budget_usd" in warned
    assert not memsweep("plan", memsweep.sweep(**roles(provider))).err


def test_plan_gives_no_cost_for_a_model_of_unknown_price(memsweep, provider):
    file = memsweep.sweep(judge={"model": "fake-judge", "base_url": provider.url})
    assert memsweep("plan", file, "--json").json["cost_usd"] is None


def test_doctor_makes_one_call_to_each_endpoint_and_names_the_one_that_fails(memsweep, provider):
    with Provider(key="another-key") as locked, MemoryServer() as server:
        file = memsweep.sweep(
            answerer=role(provider, "answerer"),
            judge=role(locked, "judge", api_key_env="TEST_KEY"),
            arms={"mine": {"backend": "http", "url": server.url, "strategy": "native"}},
        )
        result = memsweep("doctor", file, "--json", code=1)
    checks = {check["name"]: check for check in result.json["checks"]}
    assert [name for name, check in checks.items() if not check["ok"]] == ["judge fake-judge"]
    assert "api_key_env" in checks["judge fake-judge"]["detail"]
    assert "ingest" in checks["workers"]["detail"]
    assert (provider.count(), locked.count(), len(server.requests)) == (1, 1, 1)
    assert KEY not in result.out


def test_doctor_reports_a_broker_that_is_away(memsweep):
    result = memsweep("doctor", code=2, MEMSWEEP_REDIS_URL="redis://127.0.0.1:9/0")
    assert "FAILED  broker" in result.out
