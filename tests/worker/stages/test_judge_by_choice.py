"""The method `choice` with a served judge, and which judges get it."""

import json

import pytest

from models.errors import BadInput
from models.store.archive import registrations
from orchestrator.planning import freeze, stored_method, submit, sweep_reader
from orchestrator.planning.request import Request
from tests.fakes.provider import error, first_token
from tests.harness import role
from worker.scoring import threshold

ONE = {"name": "sample", "conversations": "0"}


def eager(others):
    """Tells the threshold's cases apart, but says Yes to all. `others` has the odds of Yes for the rest."""

    def script(call):
        prompt = call.body["messages"][-1]["content"]
        known = [c for c in threshold.cases() if c.question in prompt and c.fields["answer"] in prompt]
        yes = (0.99 if known[0].deserved else 0.9) if known else next(others)
        return first_token(Yes=yes, No=1 - yes)

    return script


def test_the_threshold_is_found_once_and_each_verdict_keeps_its_probability(memsweep, provider):
    odds = [0.6, 0.96, 0.97, 0.999, 0.8, 0.9999]
    provider.script = eager(iter(odds * 2))
    file = memsweep.sweep(benchmark=ONE, judge=role(provider, "judge", method="choice"))
    (report,) = memsweep.run(file, "--json").json["runs"]
    assert report["fingerprints"][0]["facts"]["threshold"] == "0.967585"
    assert provider.count() == len(threshold.cases()) + 6
    body = provider.calls[-1].body
    assert (body["max_tokens"], body["logprobs"], "response_format" in body) == (1, True, False)

    verdicts = [
        each for line in memsweep.export(file.stem).splitlines() for each in json.loads(line)["verdicts"]
    ]
    found = sorted((round(each["probability"], 6), each["score"]) for each in verdicts)
    assert found == [(p, float(p > 0.9676)) for p in sorted(odds)]
    doubtful = memsweep("show", file.stem, "--least-certain", 2, "--json").json["least_certain"]
    assert [each["probability"] for each in doubtful] == pytest.approx([0.97, 0.96])

    arguments = ("--with", file, "--set", "judge.threshold=0.5", "--name", again := f"{file.stem}-even")
    memsweep("judge", "rescore", file.stem, *arguments, "--workers", 0)
    assert (memsweep.report(again)["pass_rate"], provider.count()) == (1, len(threshold.cases()) + 12)
    assert "differ in threshold" in memsweep("compare", file.stem, again, code=2).err
    assert "0.970 against 0.968" in memsweep("judge", "agree", file.stem, again, "--least-certain", 1).out


def test_a_judge_that_cannot_tell_the_shipped_cases_apart_is_named_in_the_report(memsweep, provider):
    provider.script = lambda call: first_token(Yes=0.7, No=0.3)
    file = memsweep.sweep(benchmark=ONE, judge=role(provider, "judge", method="choice"))
    assert "gets 32 of 64 shipped cases wrong" in " ".join(memsweep.run(file).out.split())


@pytest.mark.parametrize("reply", [None, error(400, "Unsupported parameter: 'logprobs'")])
def test_a_judge_with_no_log_probabilities_pauses_the_sweep_and_says_so(memsweep, provider, reply):
    provider.script = lambda call: reply
    file = memsweep.sweep(benchmark=ONE, judge=role(provider, "judge", method="choice"))
    assert "log-probabilities" in memsweep("doctor", file, code=1).out
    assert 'set method = "reasoned"' in " ".join(memsweep.run(file, code=3).err.split())
    assert memsweep.report(file.stem)["scored"] == 0
    memsweep.run(file, "--set", "judge.method=reasoned", code=0 if reply is None else 1)


def frozen(tmp_path, *keys, earlier=None, benchmark="locomo"):
    (file := tmp_path / "sweep.toml").write_text(f'name = "a"\nbenchmark.name = "{benchmark}"')
    overrides = ["answerer.model=extractive", "judge.model=local:qwen", *(f"judge.{key}" for key in keys)]
    return freeze.arms(sweep_reader.read(file, overrides), earlier)


def test_choice_is_the_default_only_for_a_new_local_judge_with_the_shipped_prompt(tmp_path):
    def method(*keys):
        return frozen(tmp_path, *keys)["raw"].judge.judge.method

    (prompt := tmp_path / "mine.txt").write_text("Be strict.")
    assert (method(), method("model=hosted"), method(f"prompt={prompt}")) == ("choice", None, None)
    assert (method("model=hosted", "threshold=0.3"), method("method=reasoned")) == ("choice", None)
    with pytest.raises(BadInput, match="threshold is for"):
        method("method=reasoned", "threshold=0.3")


@pytest.mark.parametrize("benchmark", ["beam", "locomo"])
@pytest.mark.parametrize(("stored", "other"), [("reasoned", "choice"), ("choice", "reasoned")])
def test_another_method_gets_its_own_prompt_and_not_the_stored_one(tmp_path, benchmark, stored, other):
    earlier = frozen(tmp_path, f"method={stored}", benchmark=benchmark)
    changed = frozen(tmp_path, f"method={other}", earlier=earlier, benchmark=benchmark)
    assert changed == frozen(tmp_path, f"method={other}", benchmark=benchmark)


def test_a_stored_or_registered_sweep_keeps_its_method(memsweep, db):
    stored, registered, new = (memsweep.sweep(benchmark=ONE, judge={"model": "local:qwen"}) for _ in range(3))
    submit.submit(db, Request(stored, ["judge.method=reasoned"]), shared=True, check_keys=False)
    again = submit.submit(db, Request(stored), shared=True, check_keys=False)
    assert (again.new_shards, again.notes) == (0, ())
    registrations.add(db, registered.stem, "", {"arms": {"raw": {"judge.model": "local:qwen"}}}, [])
    methods = [
        stored_method.kept(db, sweep_reader.read(file)).judge.method for file in (stored, registered, new)
    ]
    assert methods == ["reasoned", "reasoned", None]
