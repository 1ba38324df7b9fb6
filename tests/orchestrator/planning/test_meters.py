import socket

import pytest

from orchestrator.planning import freeze, sweep_reader

SERVER = {"backend": "http", "url": "http://127.0.0.1:9"}
METER = {"port": 9100, "base_url": "http://127.0.0.1:9/v1"}


@pytest.mark.parametrize(
    ("arms", "cause"),
    [
        ({"a": {"meter": METER}}, "builtin makes no model calls of its own"),
        ({"a": {"backend": "mem0", "meter": METER}}, "meter.port: mem0 runs inside the worker"),
        ({"a": SERVER | {"meter": {}}}, "meter.port is missing"),
        ({"a": SERVER | {"meter": METER | {"prot": 1}}}, "port"),
        ({"a": SERVER | {"meter": METER | {"base_url": "http://localhost:9100/v1"}}}, "is the meter itself"),
        ({"a": SERVER | {"meter": {"port": 9}}}, "OPENAI_BASE_URL is the meter itself"),
        (
            {
                "a": SERVER | {"meter": METER},
                "b": SERVER | {"url": "http://localhost:9", "meter": METER | {"port": 9101}},
            },
            "the same server",
        ),
        (
            {
                "a": SERVER | {"meter": METER},
                "b": {"extends": "a", "url": "http://127.0.0.1:8", "meter": {"rpm": 5}},
            },
            "the same port",
        ),
    ],
)
def test_a_meter_that_could_not_work_is_refused(memsweep, arms, cause):
    assert cause in memsweep("submit", memsweep.sweep(arms=arms), code=2).err


def test_a_price_serves_embeddings_too_unless_they_have_their_own(memsweep):
    priced = METER | {"price": {"input": 2, "output": 8}}
    other = SERVER | {
        "url": "http://127.0.0.1:8",
        "meter": priced | {"port": 9101, "embedding_price": {"input": 1}},
    }
    arms = freeze.arms(sweep_reader.read(memsweep.sweep(arms={"a": SERVER | {"meter": priced}, "b": other})))

    assert [each.ingest.backend.meter.embeddings.price.input for each in arms.values()] == [2, 1]


def test_a_meter_that_cannot_start_says_why(memsweep):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        meter = METER | {"port": taken.getsockname()[1], "api_key_env": "ABSENT_KEY"}
        file = memsweep.sweep(arms={"a": SERVER | {"meter": meter}})

        def refusal(**environment):
            return memsweep("run", file, "--workers", 0, "--no-flower", code=2, **environment).err

        assert "MEMSWEEP_METER_KEY is not set" in refusal(MEMSWEEP_METER_KEY="")
        assert "ABSENT_KEY is not set" in refusal(MEMSWEEP_METER_KEY="token")
        assert "already in use" in refusal(MEMSWEEP_METER_KEY="token", ABSENT_KEY="key")
    assert "no sweep named" in memsweep("status", file.stem, code=2).err
    assert "nothing to serve" in memsweep("meter", memsweep.sweep(), code=2).err
