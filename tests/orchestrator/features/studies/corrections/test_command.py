"""`study corrections`, from logs to verdicts."""

import json

import pytest

from tests.fakes.provider import content
from tests.harness import role


def write_logs(path, replies, latency):
    """A conversation for each list of replies. Its user turns have the ids u0, u1 and so on."""
    with path.open("w") as file:
        for number, turns in enumerate(replies):
            messages = []
            for at, text in enumerate([f"Book trip {number}.", *turns]):
                messages.append({"id": f"u{at}", "role": "user", "content": text})
                messages.append({"id": f"a{at}", "role": "assistant", "content": "Booked an aisle seat."})
            outcome = {"success": number % 2 == 0, "latency": latency + number, "cost": latency / 100}
            print(json.dumps({"id": f"c{number}", "messages": messages} | outcome), file=file)
    return path


def labelling(hard):
    def script(call):
        turn = call.body["messages"][-1]["content"].splitlines()[-1]
        label = hard if "Hmm" in turn else "override" if "window" in turn else "none"
        return content(json.dumps({"reason": "so it reads", "label": label}))

    return script


@pytest.fixture
def study(memsweep, provider):
    file = memsweep.sweep(judge=role(provider, "judge"))
    return lambda *more, code=0: memsweep(
        "study", "corrections", *more, "--with", file, "--workers", 0, code=code
    )


def test_a_harmful_memory_shows_in_all_but_success_and_a_failed_turn_is_no_zero(study, provider, tmp_path):
    a = write_logs(tmp_path / "a.jsonl", [["Thanks."]] * 10, 2)
    b = write_logs(tmp_path / "b.jsonl", [["Hmm."], *[["No, [red]window\x1b[2J.", "Thanks."]] * 9], 5)
    labels = tmp_path / "labels.csv"
    table = "Checked\r\n\r\nSet;Conversation;Message;Label\r\nb;c1;u1;Yes\r\nB;c1;u2;negate\r\nA;c1;u1;0\r\n"
    labels.write_text(table + "B;c0;u1;no\r\n", encoding="utf-16")

    provider.script = labelling("maybe")
    first = study(a, b, "--labels", labels, "--json", code=1).json
    second, compared = first["sets"][1], first["comparison"]
    assert [second[key] for key in ("planned", "labelled", "failed", "left_out")] == [19, 18, 1, ["c0"]]
    assert (second["corrections"]["mean"], compared["method"]) == (1, "paired")
    assert (compared["corrections"]["counts"], compared["latency"]["counts"]) == ([9, 9], [10, 10])
    verdicts = [compared[key]["verdict"] for key in ("corrections", "success", "latency", "cost")]
    assert verdicts == ["worse", "unresolved", "worse", "worse"]
    assert [first["agreement"][key] for key in ("turns", "precision", "recall")] == [3, 1, 0.5]
    assert first["agreement"]["left_out"] == {"the model gave no label": 1}

    calls, provider.script = len(provider.calls), labelling("none")
    text = study(a, b, "--labels", labels).out
    assert len(provider.calls) == calls + 1
    for words in ("19 planned, 19 labelled, 0 failed", "paired, on 10", "model-labelled", "[red]window\\x1b"):
        assert words in text
    apart = study(a, b, "--independent", "--json").json["comparison"]
    assert (apart["method"], apart["corrections"]["delta"]) == ("independent", 0.9)
    assert len(provider.calls) == calls + 1


def test_tokens_slices_and_the_slowest_latency_are_kept(study, provider, tmp_path):
    def logs(name, extra):
        path = write_logs(tmp_path / name, [["Thanks."]] * 41, 0)
        records = list(map(json.loads, path.read_text().splitlines()))
        for at, record in enumerate(records):
            record |= {"Category": "Code", "tokens": 100 + extra + at % 3} if at % 2 else {"tokens": 100}
        path.write_text("\n".join(map(json.dumps, records)))
        return path

    provider.script, files = labelling("none"), (logs("a.jsonl", 0), logs("b.jsonl", 50))
    found = study(*files, "--json").json
    assert found["sets"][0]["latency"]["p95"] == 38
    assert found["sets"][1]["slices"]["(none)"]["tokens"]["mean"] == 100
    by_slice = {name: each["tokens"]["verdict"] for name, each in found["comparison"]["slices"].items()}
    assert by_slice == {"(none)": "unresolved", "code": "worse"}
    assert "In the slice code, B is worse in tokens (+50)." in study(*files).out


def test_a_spent_budget_pauses_with_no_figure_and_a_higher_one_resumes(study, provider, tmp_path):
    logs = write_logs(tmp_path / "a.jsonl", [["The window."], ["Thanks."]], 2)
    provider.script = labelling("none")
    paused = study(logs, "--budget", 1e-9, code=3)
    assert "Left out of corrections, for a turn with no label: 2 conversations" in paused.out
    assert "--budget" in paused.err
    assert not provider.calls
    assert study(logs, "--budget", 1, "--json").json["sets"][0]["corrections"]["mean"] == 0.5


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("c9,u1,yes", "line 2: there is no conversation 'c9'"),
        ("c0,u1,yes", "line 2: both sets have a conversation 'c0'"),
        ("c1,a0,yes", "has the role assistant"),
        ("c1,u7,yes", "does not exist"),
        ("c1,u1,correct", "label is 'correct'"),
        ("c1,u1,yes\nc1,u1,no", "line 3: this turn stands also on line 2"),
        ("c1,u1,", "no row has a label"),
    ],
)
def test_a_mistake_in_the_labels_is_refused_before_any_call(study, provider, tmp_path, rows, cause):
    a, b = (write_logs(tmp_path / f"{count}.jsonl", [["Thanks."]] * count, 2) for count in (1, 2))
    (labels := tmp_path / "labels.csv").write_text(f"conversation,message,label\n{rows}\n")
    assert cause in study(a, b, "--labels", labels, code=2).err
    assert not provider.calls
