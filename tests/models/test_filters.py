"""Dropping messages before ingest, and the count of what became of them."""

from datetime import datetime

import pytest

from models import patterns
from models.benchmark import Message
from models.errors import BadInput
from models.filters import apply_filters
from models.sweep_file import Filters
from orchestrator.analysis.census import Counts, census
from tests.harness import roles


def test_what_is_kept_is_paired_anew_and_each_drop_is_counted_in_its_week():
    said = [("System", "be brief", 7), ("user", "[cron] go", 7), ("assistant", "ok", 7), ("user", "hi", 8)]
    messages = [
        Message(n, "", 0, role, text, datetime(2024, 1, day)) for n, (role, text, day) in enumerate(said)
    ]

    filtered = apply_filters(messages, Filters(drop_roles="system", drop_patterns=r"^\[cron"), "pair")

    assert filtered.spans == [(2, 3)]
    assert census(filtered.census, ingested=False).weeks == {
        "2024-01-01": Counts(3, {r"pattern ^\[cron": 1, "role System": 1}, 1, None),
        "2024-01-08": Counts(1, {}, 1, None),
    }
    assert apply_filters(messages, Filters(drop_roles="system", min_messages=4), "pair").spans == []


def test_a_dropped_message_reaches_no_extractor_and_the_report_counts_as_the_plan_did(memsweep, provider):
    arms = {"users": {"strategy": "facts"}, "nothing": {"filters": {"min_messages": 1000}}}
    benchmark = {"name": "sample", "conversations": "0"}
    file = memsweep.sweep(
        benchmark=benchmark, filters={"drop_roles": ["assistant"]}, arms=arms, **roles(provider)
    )
    planned = memsweep("plan", file, "--json").json["census"]
    memsweep.run(file)

    asked = [call.body["messages"][-1]["content"] for call in provider.calls if call.role == "extractor"]
    assert asked and not any("assistant: " in text for text in asked)
    users, nothing = (memsweep.report(f"{file.stem}/{arm}") for arm in arms)
    total = users["ingest"]["census"]["total"]
    assert total == planned["users"]["total"] | {"stored": users["ingest"]["memories"]["facts"]}
    assert total["read"] == total["sent"] + total["dropped"]["role assistant"]
    assert nothing["ingest"]["census"]["total"]["dropped"] == {"short conversation": total["read"]}
    assert nothing["scored"] == nothing["planned"]
    assert "role assistant" in memsweep("report", f"{file.stem}/users", "--full").out
    assert "role assistant" in memsweep("plan", file).out


def test_a_pattern_that_would_never_end_is_refused_and_others_match_as_re_does(monkeypatch):
    monkeypatch.setattr(patterns, "MOST_SECONDS", 0.05)
    texts = ["fine", "Could you please remind me what we decided about the budget for next spring?"]
    messages = [Message(n, "", 0, "user", text) for n, text in enumerate(texts)]

    with pytest.raises(BadInput, match=r"drop_patterns: .*\+\$' takes over .* starts 'Could you"):
        apply_filters(messages, Filters(drop_patterns=["cron", r"^(\w+\s?)+$"]), "pair")

    odd = ["x\u00b2", "e\u0301", "\x1c", "\ud800\0\n"]
    assert patterns.first_matches([r"^\w+$", r"^\s$", "\ud800"], odd) == [0, None, 1, 2]


def test_a_broken_pattern_is_refused(memsweep):
    refusal = memsweep("submit", memsweep.sweep(filters={"drop_patterns": ["[cron"]}), code=2).err

    assert "filters.drop_patterns" in refusal and "not a regular expression" in refusal
