"""The flaws of a draft that show without a model, and the table that holds the other drafts."""

import json

import pytest

from models.benchmark import Message
from models.results import Label
from orchestrator.benchmarks.custom.loader import Custom
from orchestrator.features.questions import drafts, table
from orchestrator.features.questions.excerpts import Excerpt

SHOWN = (
    Message(0, "a,1", 0, "user", "We buy our rye flour from Mühle Brandt."),
    Message(1, "007", 0, "user", "我们的黑麦面粉是从布兰特磨坊买的。"),
    Message(2, "=c", 1, "user", "The cellar is at -5 °C."),
    Message(3, "d", 1, "assistant", "That is cold."),
    Message(4, "e", 1, "user", "Yes."),
)


def drafted(*written):
    """Each is a kind, a question, an answer and the numbers of the evidence."""
    shown = [Excerpt(f"q{number}", each[0], SHOWN, 1) for number, each in enumerate(written, 1)]
    replies = {
        excerpt.key: Label("written", json.dumps({"question": text, "answer": answer, "evidence": cited}))
        for excerpt, (_, text, answer, cited) in zip(shown, written, strict=True)
    }
    return list(drafts.of_conversation("@home", shown, replies, "small;model"))


@pytest.mark.parametrize(
    ("written", "dropped"),
    [
        (("single-fact", "Which mill supplies us?", "Brandt", [1]), None),
        (("single-fact", "...", "Brandt", [1]), "nothing_to_ask"),
        (("single-fact", "Which mill supplies us?", " ", [1]), "nothing_to_ask"),
        (("single-fact", "Which mill supplies us?", "Brandt", []), "bad_evidence"),
        (("single-fact", "Which mill supplies us?", "Brandt", [0, 1]), "bad_evidence"),
        (("single-fact", "Which mill supplies us?", "Brandt", [1, 2, 3, 4, 5]), "bad_evidence"),
        (("time", "When was the event in message 1?", "In May", [1]), "not_standalone"),
        (("single-fact", "Who do we BUY our rye flour from?", "Brandt", [1]), "same_words"),
        (("single-fact", "我们的黑麦面粉是从布兰特哪里来的", "磨坊", [2]), "same_words"),
        (("single-fact", "哪家磨坊供应我们的黑麦面粉", "布兰特", [2]), None),
        (("update", "Which mill supplies us?", "Brandt", [1, 1]), "bad_evidence"),
        (("update", "Which mill supplies us?", "Brandt", [1, 2]), None),
        (("multi-session", "Which mill, and how cold?", "Brandt, -5", [1, 2]), "bad_evidence"),
        (("multi-session", "Which mill, and how cold?", "Brandt, -5", [1, 3]), None),
        (("abstention", "What does the flour cost?", "", []), None),
    ],
)
def test_a_flawed_draft_is_dropped_with_its_reason(written, dropped):
    assert [each.dropped for each in drafted(written)] == [dropped]


def test_a_question_is_asked_once_even_in_other_words():
    found = drafted(
        ("single-fact", "Which mill supplies us?", "Brandt", [1]),
        ("time", "which mill supplies us", "The one in town", [2]),
        ("single-fact", "Who is our miller?", "brandt.", [1]),
        ("abstention", "What does the flour cost?", "", []),
        ("abstention", "What does the salt cost?", "", []),
    )

    assert [each.dropped for each in found] == [None, "repeat", "repeat", None, None]


def test_the_table_reads_back_as_the_questions_that_were_checked(tmp_path, caplog):
    found = drafted(
        ("multi-session", 'Which "mill", and how cold?', "-5 °C, Mühle Brandt", [1, 3]),
        ("update", "=SUM(A1) of what?", "None", [2, 3]),
        ("abstention", "What does the flour cost?", "ten", [1]),
    )
    said = [{"id": m.source_id, "session": m.session, "role": m.role, "content": m.content} for m in SHOWN]
    (logs := tmp_path / "logs.json").write_text(json.dumps([{"id": "@home", "messages": said}]))
    (sheet := tmp_path / "questions.csv").write_bytes(table.to_csv(found))
    (read,) = Custom(logs, sheet, "all").read(["@home"])

    assert read.questions == tuple(each.question for each in found)
    assert read.questions[2].rubric == ("Not mentioned",)
    assert read.questions[0].labels == {"source": "model-written by small model"}
    assert "'=SUM" in sheet.read_text() and "user: The cellar is at -5 °C." in sheet.read_text()
    assert caplog.messages == []
