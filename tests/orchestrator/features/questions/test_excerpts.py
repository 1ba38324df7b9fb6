"""Which parts of a history the model is shown."""

import json
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from models.benchmark import Message
from models.memory import estimate_tokens
from models.sweep_file import Filters
from orchestrator.features.questions import excerpts


def history(*sessions, dated=True):
    """Each text is a user's message, which gets a reply."""
    said = [
        (number, role, text if role == "user" else "Noted.")
        for number, texts in enumerate(sessions)
        for text in texts
        for role in ("user", "assistant")
    ]
    start = datetime(2025, 1, 1)
    return [
        Message(at, f"m{at}", session, role, text, start + timedelta(session) if dated else None)
        for at, (session, role, text) in enumerate(said)
    ]


def excerpt_of(messages, place, turn, total=1):
    (found,) = excerpts.choose(messages, {place: turn}, total)
    return found


@pytest.mark.parametrize("count", [7, 50, 150])
def test_places_leave_no_long_stretch_out_and_a_higher_count_keeps_them(count):
    found = excerpts.places(10_000, count)

    assert sorted(found.values()) == list(range(count))
    assert max(b - a for a, b in pairwise([*sorted(found), 10_000])) <= 2 * 10_000 / count
    assert found.items() <= excerpts.places(10_000, count + 40).items()


def test_a_short_history_has_each_place_once():
    assert sorted(excerpts.places(11, 150)) == list(range(11))


def test_every_kind_is_asked_in_every_quarter_of_the_history():
    messages = history(*([f"Garden note {day}."] for day in range(400)))
    chosen = excerpts.choose(messages, excerpts.places(400, 72), 400)
    asked = Counter((each.kind, each.messages[each.subject - 1].session // 100) for each in chosen)

    assert set(asked) == {(kind, quarter) for kind in excerpts.REQUESTS for quarter in range(4)}


def test_a_fact_is_shown_with_the_later_message_that_changes_it():
    filler = [f"Explain theorem {number}." for number in range(30)]
    messages = history(["The kiln stands in the shed."], filler, ["The kiln went to the garage."])
    found = excerpt_of(messages, 0, 0)

    assert [each.content for each in found.messages] == [
        *("The kiln stands in the shed.", "Noted.", "The kiln went to the garage.", "Noted.")
    ]
    first = json.loads(found.item().fields["messages"].splitlines()[0])
    assert first == {"number": 1, "session": 1, "date": "2025-01-01", "user": "The kiln stands in the shed."}


@pytest.mark.parametrize(("turn", "total", "asked"), [(0, 100, "m0"), (0, 3000, "m2"), (1, 3000, "m4")])
def test_in_long_logs_a_neighbour_that_suits_the_kind_is_asked_about(turn, total, asked):
    found = excerpt_of(
        history(["Explain tides.", "My kiln is red.", "The kiln is blue now."]), 0, turn, total
    )

    assert found.messages[found.subject - 1].source_id == asked


@pytest.mark.parametrize(("turn", "kind"), [(1, "update"), (2, "time"), (3, "multi-session")])
def test_a_kind_that_the_history_cannot_support_becomes_a_single_fact(turn, kind):
    assert excerpt_of(history(["Kiln hot."], ["Kiln cold."]), 0, turn).kind == kind
    assert excerpt_of(history(["Kiln hot.", "Tea cold."], dated=False), 0, turn).kind == "single-fact"


@pytest.mark.parametrize("word", ["kiln ", "窑炉很热"])
def test_long_messages_are_cut_to_fit_a_small_model(word):
    found = excerpt_of(history(*[[word * 50_000]] * 6), 0, 0)

    assert len(found.messages) == 8
    assert estimate_tokens(found.item().fields["messages"]) < 3000


@pytest.mark.parametrize("text", ["kiln " * 999, "窑炉很热" * 999, "x" * 5000])
def test_the_pieces_of_a_text_are_short_and_lose_nothing(text):
    found = list(excerpts.pieces(text))

    assert "".join(found) == text and max(map(estimate_tokens, found)) <= 420


def test_filtered_messages_are_never_shown_and_a_shared_id_is_never_cited():
    said = [("1", "A secret."), ("1", "The kiln."), ("2", "The van.")]
    messages = [Message(at, id, 0, "user", text) for at, (id, text) in enumerate(said)]

    assert excerpts.as_seen(messages, Filters(drop_patterns=["secret"])) == (
        Message(0, "", 0, "user", "The kiln."),
        Message(1, "2", 0, "user", "The van."),
    )


def test_without_the_role_user_the_speakers_messages_are_asked_about():
    roles = ["system", "customer", "tool", "agent"]
    messages = [Message(at, str(at), 0, role, "Hello.") for at, role in enumerate(roles)]

    assert [each.role for each in excerpts.statements(messages)] == ["customer", "agent"]
