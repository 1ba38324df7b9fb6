"""What providers do, each met by a real worker."""

import json
import socket
from collections import Counter
from urllib.parse import urlsplit

import pytest
from redis import Redis

from tests.fakes.provider import Provider, content, drop, error, raw, slow
from tests.harness import KEY, role, until
from worker.calls.retry import ATTEMPTS

ONE = {"name": "sample", "conversations": "0"}


def sweep(memsweep, provider, kind="answerer", questions=None, **more):
    benchmark = {"name": "sample", "sample": questions} if questions else ONE
    return memsweep.sweep(benchmark=benchmark, **{kind: role(provider, kind, **more)})


def deal(provider, *hands):
    """The nth distinct call gets the nth list of replies, then normal ones. Returns the digests in order."""
    left, order = {}, []

    def script(call):
        if call.digest not in left:
            left[call.digest] = iter(hands[len(order)] if len(order) < len(hands) else ())
            order.append(call.digest)
        return next(left[call.digest], None)

    provider.script = script
    return order


def calls_of(provider, digest):
    return [call for call in provider.calls if call.digest == digest]


def ledger(memsweep, file, columns):
    mine = "sweep_id = (SELECT id FROM sweeps WHERE name = %s)"
    return memsweep.sql(f"SELECT {columns} FROM attempts WHERE {mine}", file.stem)


def rows(memsweep, file):
    return [json.loads(line) for line in memsweep.export(file.stem).splitlines()]


def causes(memsweep, file):
    failed = [row for row in rows(memsweep, file) if row["error"]]
    assert all(row["score"] is None and row["passed"] is None for row in failed)
    return sorted(row["error"].partition("fake-answerer: ")[2] for row in failed)


def finish(memsweep, file):
    (report,) = memsweep.run(file, "--json").json["runs"]
    assert (report["scored"], report["failed"]) == (report["planned"], 0)
    return report


def was_never_put_off(memsweep, file):
    claims = ledger(memsweep, file, "DISTINCT shard_id, token")
    return len(claims) == len(dict(claims))


def test_a_429_is_waited_out_and_uses_up_no_attempt(memsweep, provider):
    throttle = error(429, "Rate limit reached", headers={"retry-after-ms": 500})
    deal(provider, [*[content("")] * (ATTEMPTS - 1), throttle])
    finish(memsweep, file := sweep(memsweep, provider, concurrency=1))

    at = [call.status for call in provider.calls].index(429)
    assert provider.calls[at + 1].started - provider.calls[at].started >= 0.5
    assert was_never_put_off(memsweep, file)


@pytest.mark.parametrize("limit", [{"rpm": 600}, {"tpm": 600_000}], ids=["requests", "tokens"])
def test_a_limit_in_the_headers_is_learned_and_paces_the_calls(memsweep, provider, limit):
    provider.burst = 60  # It refuses nothing, so only the headers can slow the worker down.
    vars(provider).update(limit)
    # Uncounted, so that no unused output is given back and the requested maximum is what paces.
    provider.script = lambda call: content("An answer.", usage=False)
    finish(memsweep, sweep(memsweep, provider, questions=8, concurrency=1, params={"max_tokens": 1000}))

    assert {call.status for call in provider.calls} == {200}
    assert provider.count() == 8
    assert provider.calls[-1].started - provider.calls[0].started >= (provider.count() - 2) * 0.1 - 0.25


def test_spent_quota_pauses_within_a_few_calls_and_resume_finishes(memsweep, provider):
    provider.script = lambda call: error(429, "You exceeded your current quota", type="insufficient_quota")
    file = memsweep.sweep(answerer=role(provider, "answerer"))

    assert "the quota is spent" in memsweep.run(file, code=3).err
    until(lambda: not memsweep.status(file.stem)["shards"]["running"])
    status = memsweep.status(file.stem)
    assert (status["state"], status["shards"]["failed"], status["failures"]) == ("paused", 0, [])
    assert provider.count() <= 16
    assert max(Counter(call.digest for call in provider.calls).values()) == 1

    provider.script = None
    memsweep("resume", file.stem)
    memsweep("status", file.stem, "--watch")
    report = memsweep.report(file.stem)
    assert (report["scored"], report["failed"]) == (report["planned"], 0)


def test_no_call_that_waits_its_turn_is_sent_after_the_quota_is_spent(memsweep, provider):
    provider.latency = 0.5  # The other shards' calls line up meanwhile.
    provider.script = lambda call: error(402, "Insufficient credits")
    file = memsweep.sweep(answerer=role(provider, "answerer", concurrency=1))

    assert "the quota is spent" in memsweep.run(file, code=3).err
    until(lambda: not memsweep.status(file.stem)["shards"]["running"])
    assert provider.count() == 1


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(402, "Insufficient credits"), "the quota is spent"),
        (error(404, "The model `fake-answerer` does not exist", code="model_not_found"), "check model"),
        (error(200, "Insufficient credits", code=402), "the quota is spent"),
        (error(200, "You exceeded your current quota", code="insufficient_quota"), "the quota is spent"),
    ],
    ids=["402", "unknown model", "402 in a 200", "named code in a 200"],
)
def test_what_only_a_person_can_mend_pauses_the_sweep_with_no_retry(memsweep, provider, reply, advice):
    deal(provider, [reply])
    memsweep.run(file := sweep(memsweep, provider, questions=1), code=3)

    status = memsweep.status(file.stem)
    assert advice in status["paused"]
    assert (provider.count(), status["shards"]["failed"]) == (1, 0)


def test_what_no_retry_can_mend_fails_only_its_item_with_the_cause(memsweep, provider):
    replies = [
        error(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000"),
        error(400, "This model's maximum context length is 8192 tokens", code="context_length_exceeded"),
        error(200, "This endpoint's maximum context length is 8192 tokens", code=400),
        error(400, "The response was filtered", code="content_filter"),
        content("Half an ans", finish_reason="content_filter"),
        content(None, refusal="I cannot help with that."),
    ]
    deal(provider, *([reply] for reply in replies))
    memsweep.run(file := sweep(memsweep, provider, questions=8), code=1)

    assert causes(memsweep, file) == [
        "it refused",
        "one request is larger than the token limit; lower top_k or context_tokens",
        *["stopped by a content filter"] * 2,
        *["the request is longer than its context length allows"] * 2,
    ]
    report = memsweep.report(file.stem)
    assert (report["scored"], provider.count()) == (report["planned"] - len(replies), report["planned"])


def test_a_reasoning_models_parameters_are_learned_once_and_recorded(memsweep, provider):
    def script(call):
        if "max_tokens" in call.body:
            return error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
        if "temperature" in call.body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return None

    provider.script = script
    finish(memsweep, file := sweep(memsweep, provider, concurrency=1))

    assert [call.status for call in provider.calls].count(400) == 2
    recorded = ledger(memsweep, file, "outcome, sent")
    assert len(recorded) == provider.count()
    for outcome, sent in recorded:
        assert ("max_completion_tokens" in sent and "temperature" not in sent) == (outcome == "valid")


def test_a_refused_system_role_is_folded_into_the_user_message(memsweep, provider):
    deal(provider, [error(400, "Developer instruction is not enabled for this model")])
    finish(memsweep, sweep(memsweep, provider, questions=1))

    (system, user), (folded,) = (call.body["messages"] for call in provider.calls)
    assert system["role"] == "system"
    assert folded == {"role": "user", "content": f"{system['content']}\n\n{user['content']}"}


def test_json_schema_falls_back_to_json_object_then_to_text_that_is_still_validated(memsweep, provider):
    nonsense = iter([content("I would give it a 1."), content('{"reason": "Fine.", "score": 7}')])
    unsupported = error(400, "This response_format is not supported")
    provider.script = lambda call: unsupported if "response_format" in call.body else next(nonsense, None)
    finish(memsweep, file := sweep(memsweep, provider, "judge", concurrency=1))

    modes = [call.body.get("response_format", {}).get("type") for call in provider.calls]
    assert modes == ["json_schema", "json_object", *[None] * (len(modes) - 2)]
    assert "fits this schema" in provider.calls[-1].body["messages"][-1]["content"]
    assert ledger(memsweep, file, "outcome").count(("invalid",)) == 2


def test_passing_faults_are_retried_after_a_backoff(memsweep, provider):
    replies = [
        *(error(status, "Try later") for status in (408, 409, 500)),
        raw(502, "<html>Bad gateway</html>"),
        drop(),
        slow(30),
        error(200, "Provider returned error", code=502),
    ]
    order = deal(provider, *([reply] for reply in replies))
    finish(memsweep, file := sweep(memsweep, provider, questions=len(replies), timeout=1.5))

    for digest in order[: len(replies)]:
        first, second = calls_of(provider, digest)
        assert second.started - first.started >= 0.125 / 2  # The first backoff, at its least jitter.
    assert ledger(memsweep, file, "outcome").count(("transient",)) == len(replies)
    assert was_never_put_off(memsweep, file)


def test_faults_of_every_kind_share_one_budget_of_attempts_and_the_sdk_adds_none(memsweep, provider):
    deal(provider, [content(""), error(500, "Broken"), content(""), *[error(503, "Down")] * 50])
    benchmark, answerer = ONE | {"sample": 1}, role(provider, "answerer")
    memsweep.run(file := memsweep.sweep(benchmark=benchmark, answerer=answerer, outage_minutes=0), code=1)

    assert provider.count() == len(ledger(memsweep, file, "id")) == ATTEMPTS


def test_an_outage_puts_the_shard_off_until_the_server_is_back(memsweep, provider):
    provider.script = lambda call: error(503, "Down for maintenance")
    memsweep("submit", file := sweep(memsweep, provider, questions=1))

    (delay,) = until(lambda: memsweep.status(file.stem)["delays"])
    assert "HTTP 503: Down for maintenance" in delay["cause"]
    assert memsweep.status(file.stem)["state"] == "running"
    provider.script = None
    finish(memsweep, file)


@pytest.mark.parametrize("reached_before", [False, True])
def test_a_refused_connection_is_named_and_costs_nothing(memsweep, provider, reached_before):
    with Provider() as gone:
        url = gone.url
        if reached_before:  # Otherwise asking which server it is fails, before any call.
            memsweep.run(sweep(memsweep, provider, questions=1, base_url=url))
    with socket.socket() as closed:
        closed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        closed.bind(("127.0.0.1", urlsplit(url).port))  # Held, and never listening.
        memsweep("submit", file := sweep(memsweep, provider, questions=1, base_url=url))
        (delay,) = until(lambda: memsweep.status(file.stem)["delays"])
        memsweep("cancel", file.stem)
        until(lambda: (None,) not in ledger(memsweep, file, "outcome"))

    assert f"cannot connect to {url}" in delay["cause"]
    assert ledger(memsweep, file, "DISTINCT cost_usd") == ([(0,)] if reached_before else [])
    charged = memsweep.sql("SELECT charged_usd FROM sweeps WHERE name = %s", file.stem)[0][0]
    assert charged == pytest.approx(0)


def test_a_reply_lost_to_reasoning_is_paid_for_and_gets_a_higher_cap_once(memsweep, provider):
    spent = content("", finish_reason="length")
    order = deal(provider, [spent], [spent] * 9)
    memsweep.run(file := sweep(memsweep, provider), code=1)

    for digest in order[:2]:
        first, second = calls_of(provider, digest)
        assert second.body["max_tokens"] > first.body["max_tokens"]
    (cause,) = causes(memsweep, file)
    assert "raise params.max_tokens" in cause
    billed = sum(call.input_tokens + 2 * call.output_tokens for call in provider.calls) / 1e6
    assert memsweep.status(file.stem)["ledger"]["cost_usd"] == pytest.approx(billed)
    assert memsweep.report(file.stem)["cost_usd"] == pytest.approx(billed)


def test_nul_and_a_lone_surrogate_are_stored_and_judged(memsweep, provider):
    text = "Nul \0 and half \ud83d of a pair."
    verdict = content(json.dumps({"reason": text, "score": 1}))
    provider.script = lambda call: verdict if call.role == "judge" else content(text)
    models = {kind: role(provider, kind) for kind in ("answerer", "judge")}
    finish(memsweep, file := memsweep.sweep(benchmark=ONE | {"sample": 1}, **models))

    (row,) = rows(memsweep, file)
    assert row["answer"] == row["verdicts"][0]["reason"] == text


def test_a_model_under_a_vendors_prefix_is_priced_as_itself(memsweep, provider):
    answerer = {"model": "openai/gpt-4o-mini", "base_url": provider.url}
    report = finish(memsweep, memsweep.sweep(benchmark=ONE, answerer=answerer))

    billed = sum(0.15 * call.input_tokens + 0.6 * call.output_tokens for call in provider.calls) / 1e6
    assert report["cost_usd"] == pytest.approx(billed)


@pytest.mark.parametrize("missing", ["usage", "price"])
def test_an_unknown_cost_is_null(memsweep, provider, missing):
    provider.script = lambda call: content("An answer.", usage=missing != "usage")
    answerer = {name: value for name, value in role(provider, "answerer").items() if name != missing}
    report = finish(memsweep, file := memsweep.sweep(benchmark=ONE, answerer=answerer))

    assert report["cost_usd"] is None
    assert memsweep.status(file.stem)["ledger"]["cost_usd"] is None


def test_a_key_echoed_in_a_401_is_kept_nowhere(memsweep, provider):
    provider.key = "another-key"
    ran = memsweep.run(file := sweep(memsweep, provider, api_key_env="TEST_KEY"), code=3)
    until(lambda: not memsweep.status(file.stem)["shards"]["running"])

    assert "provided: [key]; check api_key_env" in memsweep.status(file.stem)["paused"]
    for (table,) in memsweep.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        assert not memsweep.sql(f'SELECT 1 FROM "{table}" AS t WHERE strpos(t::text, %s) > 0', KEY), table
    with Redis.from_url(memsweep.redis_url) as redis:
        readers = {
            b"string": redis.get,
            b"hash": redis.hgetall,
            b"set": redis.smembers,
            b"list": lambda name: redis.lrange(name, 0, -1),
            b"zset": lambda name: redis.zrange(name, 0, -1),
            b"none": lambda name: None,
        }
        held = repr({name: readers[redis.type(name)](name) for name in redis.scan_iter()})
    assert "memsweep:lane:" in held
    logs = [process.log.read_text() for process in memsweep.processes]
    for text in (held, *logs, ran.out, ran.err, memsweep("status", file.stem).out):
        assert KEY not in text


def test_a_key_is_sent_as_a_bearer_and_only_where_it_is_named(alone, provider):
    alone.start_workers(1, OPENAI_API_KEY="default-key-of-the-worker")
    answerer, judge = role(provider, "answerer", api_key_env="TEST_KEY"), role(provider, "judge")
    finish(alone, alone.sweep(benchmark=ONE, answerer=answerer, judge=judge))

    assert {(call.role, call.headers.get("Authorization")) for call in provider.calls} == {
        ("answerer", f"Bearer {KEY}"),
        ("judge", "Bearer none"),  # The SDK insists on something.
    }
