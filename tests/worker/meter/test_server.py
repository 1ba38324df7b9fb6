"""`memsweep meter`, called with OpenAI's own client while a sweep waits for workers."""

from dataclasses import dataclass

import httpx2
import openai
import pytest
from aiohttp import web

from orchestrator.infrastructure.local.server import free_port
from tests.fakes.inner_models import InnerModels
from tests.harness import KEY, Harness, until

TOKEN = "the.token-of-the-meter"
HELLO = [{"role": "user", "content": "Hello there, how are you today?"}]
SAID = "Line\u2028separator, é."
LEDGER = """SELECT count(*) FILTER (WHERE calls > 0), sum(input_tokens), sum(output_tokens), sum(cost_usd)
            FROM attempts"""


@dataclass
class Setting:
    harness: Harness
    models: InnerModels
    client: openai.OpenAI
    sweep: str

    def chat(self, **more):
        return self.client.chat.completions.create(model="thinker", messages=HELLO, **more)

    def ledger(self):
        return list(self.harness.sql(LEDGER)[0])

    def failed_and_unknown(self):
        return self.harness.sql("SELECT sum(failed), sum(unknown_cost) FROM metered_calls")[0]


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    with Harness(tmp_path_factory.mktemp("meter")) as harness, InnerModels() as models:
        meter = {"port": free_port(), "base_url": models.url, "api_key_env": "TEST_KEY"}
        meter |= {"price": {"input": 2, "output": 10, "cached_input": 1}, "embedding_price": {"input": 0.5}}
        file = harness.sweep(arms={"mine": {"backend": "http", "url": "http://127.0.0.1:9", "meter": meter}})
        harness("submit", file)
        harness.start("meter", file, MEMSWEEP_METER_KEY=TOKEN)
        until(lambda: harness.sql("SELECT 1 FROM meters"))
        with openai.OpenAI(
            base_url=f"http://127.0.0.1:{meter['port']}/v1", api_key=TOKEN, max_retries=0
        ) as client:
            yield Setting(harness, models, client, file.stem)


@pytest.fixture
def meter(serving):
    serving.harness.sql("DELETE FROM attempts; DELETE FROM metered_calls")
    serving.harness.sql("UPDATE sweeps SET paused = NULL, budget_usd = NULL, charged_usd = 0")
    serving.models.__init__()
    return serving


def chat(client, stream):
    reply = client.chat.completions.create(model="thinker", messages=HELLO, stream=stream)
    return (
        "".join(c.choices[0].delta.content or "" for c in reply)
        if stream
        else reply.choices[0].message.content
    )


def respond(client, stream):
    reply = client.responses.create(model="thinker", input=HELLO, stream=stream)
    return list(reply)[-1].response.output_text if stream else reply.output_text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("ask", [chat, respond])
def test_a_reply_comes_back_whole_and_the_ledger_has_the_providers_own_count(meter, ask, stream):
    meter.models.script = lambda *_: SAID

    assert ask(meter.client, stream) == SAID

    calls, inputs, outputs = meter.models.counted[KEY]
    cached = inputs // 2 if ask is respond else 0
    assert meter.ledger() == [
        calls,
        inputs,
        outputs,
        pytest.approx((2 * inputs - cached + 10 * outputs) / 1e6),
    ]
    assert meter.failed_and_unknown() == (0, 0)


def test_embeddings_have_their_own_price_and_the_list_of_models_is_free(meter):
    assert len(meter.client.embeddings.create(model="vectors", input=["One.", "Two."]).data) == 2
    assert [model.id for model in meter.client.models.list()] == ["inner"]

    _, inputs, _ = meter.models.counted[KEY]
    assert meter.ledger() == [1, inputs, 0, pytest.approx(0.5 * inputs / 1e6)]


def test_a_caller_that_asks_for_a_streams_usage_gets_it(meter):
    last = list(meter.chat(stream=True, stream_options={"include_usage": True}))[-1]

    assert last.usage.prompt_tokens == meter.models.counted[KEY][1]


def test_a_provider_that_refuses_to_tell_a_streams_usage_is_asked_without_and_the_cost_is_unknown(meter):
    meter.models.refused, meter.models.script = ("stream_options",), lambda *_: SAID

    assert chat(meter.client, stream=True) == SAID
    assert meter.failed_and_unknown() == (0, 1)


def test_a_stream_whose_caller_left_is_still_counted(meter):
    meter.models.latency, meter.models.script = 0.02, lambda *_: SAID

    with meter.chat(stream=True) as stream:
        next(stream)

    until(lambda: meter.ledger()[:3] == meter.models.counted[KEY])


def test_a_stream_that_breaks_off_breaks_off_for_the_caller_too(meter):
    meter.models.breaks_streams = True

    with pytest.raises((httpx2.HTTPError, openai.APIConnectionError)):
        list(meter.chat(stream=True))

    until(lambda: meter.failed_and_unknown() == (1, 1))


@pytest.mark.parametrize("key", ["none", KEY, TOKEN[:-1], f"{TOKEN}.1", "the"])
def test_a_caller_without_the_token_is_refused(meter, key):
    with pytest.raises(openai.AuthenticationError, match="MEMSWEEP_METER_KEY"):
        chat(meter.client.with_options(api_key=key), stream=False)

    assert not meter.models.keys
    assert meter.failed_and_unknown() == (1, 0)


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("files", "{}", 404, "forwards only"),
        ("chat/completions/%2e%2e/files", "{}", 404, "forwards only"),
        ("chat/completions", "[1", 400, "not a JSON object"),
        ("chat/completions", "{}", 400, "names no model"),
        ("responses", '{"model": "m", "background": true}', 400, "cannot be metered"),
    ],
)
def test_what_cannot_be_metered_is_not_forwarded(meter, route, body, status, cause):
    reply = httpx2.post(f"{meter.client.base_url}{route}", content=body, headers={"api-key": TOKEN})

    assert (reply.status_code, cause in reply.text) == (status, True)
    assert not meter.models.keys


@pytest.mark.parametrize("status", [400, 401, 500])
def test_the_providers_key_is_in_no_error(meter, status):
    meter.models.script = lambda *_: status

    with pytest.raises(openai.APIStatusError) as refused:
        meter.chat()

    assert refused.value.status_code == status
    assert "No, [key]" in refused.value.response.text
    paused = meter.harness.status(meter.sweep)["paused"]
    assert "check api_key_env" in paused if status == 401 else paused is None
    assert meter.failed_and_unknown()[0] == (status != 401)


def test_the_providers_key_is_in_no_reply(meter):
    meter.models.script = lambda *_: f"It is {KEY}."

    assert chat(meter.client, stream=False) == "It is [key]."
    assert KEY not in repr(list(meter.client.responses.create(model="m", input="Hi", stream=True))[-1])


def test_a_spent_quota_pauses_even_with_http_200_and_a_masked_key_is_taken_out(meter):
    said = {"error": {"code": "insufficient_quota", "message": f"No funds for {KEY[:8]}***{KEY[-4:]}"}}
    meter.models.script = lambda *_: web.json_response(said)

    with pytest.raises(openai.APIStatusError, match=r"No funds for \[key\]"):
        meter.chat()

    assert "the quota is spent" in meter.harness.status(meter.sweep)["paused"]


@pytest.mark.parametrize("tokens", [-5, 3 * 10**9, float("inf"), "many"])
def test_a_usage_that_cannot_be_true_is_unknown(meter, tokens):
    reply = {
        "choices": [{"message": {"content": SAID}}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 1},
    }
    meter.models.script = lambda *_: web.json_response(reply)

    assert meter.chat(max_tokens=10**400).choices[0].message.content == SAID
    assert meter.failed_and_unknown() == (0, 1)


def test_a_call_whose_caller_gave_up_during_a_wait_counts_as_failed(meter):
    throttled = web.json_response({"error": "Slow down"}, status=429, headers={"retry-after-ms": "600"})
    meter.models.script = lambda *_: throttled

    with pytest.raises(openai.APITimeoutError):
        meter.chat(timeout=0.3)

    until(lambda: meter.failed_and_unknown() == (1, 0))


def test_a_redirect_is_not_followed(meter):
    with InnerModels() as other:
        moved = {"location": f"{other.url}/chat/completions"}
        meter.models.script = lambda *_: web.Response(status=307, headers=moved)

        with pytest.raises(openai.APIStatusError, match="follows no redirect"):
            meter.chat()

    assert not other.keys


def test_a_429_is_waited_out(meter):
    throttled = web.json_response({"error": "Slow down"}, status=429, headers={"retry-after-ms": "50"})
    replies = iter([throttled, SAID])
    meter.models.script = lambda *_: next(replies)

    assert chat(meter.client, stream=False) == SAID
    assert meter.ledger()[:3] == meter.models.counted[KEY]
    assert meter.failed_and_unknown() == (0, 0)


def test_a_call_that_could_pass_the_budget_pauses_the_sweep_and_is_not_sent(meter):
    meter.harness.sql("UPDATE sweeps SET budget_usd = 0.01")
    meter.chat(max_tokens=500)

    with pytest.raises(openai.APIStatusError, match="raise budget_usd") as refused:
        meter.chat(max_tokens=500, n=2)

    assert (refused.value.status_code, meter.models.counted[KEY][0]) == (402, 1)
    assert "the budget of $0.01 cannot cover" in meter.harness.status(meter.sweep)["paused"]
