import json
from datetime import datetime

import openpyxl
import pytest

from models.errors import BadInput
from models.sweep_file import BenchmarkSection
from orchestrator.benchmarks import catalog
from orchestrator.benchmarks.custom import loader

ASKED = {"question": "What?", "answer": "this"}


def said(**fields):
    return {"role": "user", "content": "text"} | fields


def write(folder, *records):
    path = folder / "logs.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def load(path, **settings):
    chosen = catalog.load(BenchmarkSection(name="custom", path=path, **settings))
    return [each.conversation for each in chosen]


def messages(folder, *records):
    (log,) = loader.logs(write(folder, {"messages": records}))
    return log.conversation.messages


def from_sheet(folder, sheet):
    path = folder / "questions"
    path.write_text(sheet) if isinstance(sheet, str) else sheet.save(path)
    chat = [said(id=1), said(id="M2")]
    logs = write(folder, {"id": "007", "messages": chat}, {"id": "Idle", "messages": chat})
    return load(logs, questions=path)[0].questions


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in [("conversation", "question", "answer"), *rows]:
        book.active.append(row)
    return book


def test_logs_carry_their_outcomes_and_need_no_questions(tmp_path):
    first = {"id": 7.0, "messages": [said()], "Success": "no", "latency": 1.234, "cost": "$0.02"}
    found = list(loader.logs(write(tmp_path, first, {"messages": [said()]})))

    assert [(each.conversation.key, each.success, each.latency, each.cost) for each in found] == [
        ("7", False, 1.234, 0.02),
        ("2", None, None, None),
    ]


def test_content_parts_and_tool_calls_become_text_and_what_is_not_read_is_said(tmp_path, caplog):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "x"}}]
    call = {"function": {"name": "find"}}
    found = messages(
        tmp_path,
        said(content=parts, mood=1),
        said(content=None, tool_calls=[call]),
        said(content=42, role="Human"),
    )

    assert [each.content for each in found] == ["Look\n[image_url]", '[tool call] {"name": "find"}', "42"]
    assert all(name in caplog.text for name in ("'mood'", "image_url", "'human'"))


def test_a_session_starts_with_each_new_value_and_lends_its_date(tmp_path):
    found = messages(
        tmp_path,
        said(session="b"),
        said(time="2025-01-02", session="NaN"),
        said(session="a"),
        said(session="b"),
    )
    day = datetime(2025, 1, 2)
    assert [(each.session, each.time) for each in found] == [(0, day), (0, day), (1, None), (2, None)]


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-14T09:30:00Z",
        "2025-03-14 11:30:00+02:00",
        "2025/03/14 09:30",
        "14.03.2025 09:30",
        "3/14/2025 9:30 AM",
        "March 14th, 2025 at 9:30am",
        "Fri, 14 Mar 2025 09:30:00 GMT",
        "Fri Mar 14 2025 10:30:00 GMT+0100 (Central European Standard Time)",
        1741944600,
        1741944600.0,
        1741944600000,
    ],
)
def test_a_time_may_be_spelled_in_many_ways(tmp_path, written):
    assert messages(tmp_path, said(timestamp=written))[0].time == datetime(2025, 3, 14, 9, 30)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"messages": [said(time="03/04/2025")]}, "could be 2025-03-04 or 2025-04-03"),
        ({"messages": [said(time="14/03/25")]}, "could be 2014-03-25 or 2025-03-14"),
        ({"messages": [said(time="March 14")]}, "lacks a day, a month or a year"),
        ({"messages": [said(time="2025-03-14 09:30 EST")]}, "needs an offset"),
        ({"messages": [said(time=45730)]}, "is not a date"),
        ({"messages": [{"role": "user"}]}, "message 1: it has no content"),
        ({"messages": [said(), {"content": "x"}]}, "message 2: it has no role"),
        ({"messages": [said(role=["user"])]}, 'message 1: role must be a text, such as "user"'),
        (
            {"messages": [{"role": "user", "text": [[1]]}]},
            "message 1: content must be a text, or a list of parts",
        ),
        ({"messages": [said(content=[{"url": "x"}])]}, "message 1: a part of its content has no type"),
        ({"messages": [said(tool_calls=3)]}, "message 1: tool_calls must be a list"),
        ({"messages": "hello"}, "messages must be a list"),
        ({"messages": [said()], "questions": 3}, "questions must be a list"),
        ({"messages": [said()], "questions": [ASKED | {"answer": ["a"]}]}, "1: answer must be one text"),
        ({"messages": [said()], "questions": [ASKED | {"rubric": [["a"]]}]}, "1: rubric must be a text, or"),
        (said(), "A record is a conversation"),
        ({"id": "a", "messages": [said()]}, "is already on line 1"),
        ({"messages": [said()], "questions": [{"question": "What?"}]}, "no answer and no rubric"),
        ({"messages": [said()], "questions": [ASKED | {"evidence": [9]}]}, "'9' is the id of no message"),
        ({"messages": [said()], "questions": [ASKED | {"id": "a_q1"}]}, "'a' has a question 'a_q1' too"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(tmp_path, record, cause):
    path = write(
        tmp_path, {"id": "a", "messages": [said()], "questions": [ASKED]}, {"questions": [ASKED]} | record
    )
    with pytest.raises(BadInput, match=cause) as refusal:
        load(path)
    assert str(refusal.value).startswith(f"{path}, line 2")


def test_a_decimal_answer_keeps_its_digits(tmp_path):
    path = write(tmp_path, {"messages": [said()], "questions": [ASKED]})
    path.write_text(path.read_text().replace('"this"', "1.10"))
    assert load(path)[0].questions[0].rubric == ("1.10",)


def test_cells_hold_lists_and_ids_that_a_spreadsheet_changed(tmp_path, caplog):
    sheet = "Conversation;Question;Rubric;Labels;Evidence;Owner;\n"
    sheet += '7;What?;"one, two\r\nthree";Team=A, hard;m2, 1.0;x;y\n'
    (question,) = from_sheet(tmp_path, sheet)

    assert (question.key, question.rubric, question.evidence) == (
        "007_q1",
        ("one, two", "three"),
        ((1,), (0,)),
    )
    assert question.labels == {"hard": "true", "team": "A"}
    assert all(
        each in caplog.text for each in ("'owner'", "no header", "1 of 2 conversations have no question")
    )


@pytest.mark.parametrize("notes", ["#REF!", "####", "[1, {}]", "user: One.\nassistant: Two."])
def test_notes_are_ignored_whatever_they_hold(tmp_path, caplog, notes):
    noted = from_sheet(tmp_path, f'conversation,question,answer,Notes\n7,What?,this,"{notes}"')
    assert noted == from_sheet(tmp_path, "conversation,question,answer\n7,What?,this")
    assert "not read" not in caplog.text


def test_a_workbooks_cells_are_read_as_they_are_shown(tmp_path):
    shown = {
        "2025-03-04": (datetime(2025, 3, 4), "dd/mm/yyyy"),
        "7%": (0.07, "0%"),
        "$12.5": (12.5, '"$"#,##0.00'),
        "02139": (2139, "00000"),
        "0": (0, "General"),
    }
    book = workbook(*((7, "What?", value) for value, _ in shown.values()))
    for row, (_, pattern) in enumerate(shown.values(), 2):
        book.active.cell(row, 3).number_format = pattern
    book.create_sheet("Read me", 0).append(["Notes"])

    assert [each.reference for each in from_sheet(tmp_path, book)] == list(shown)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((7, "What?", "=1+1"), "a formula has no value"),
        ((7, "What?", "#REF!"), "a spreadsheet's error"),
        ((None, "What?", "this"), "conversation is empty"),
        ((8, "What?", "this"), "no conversation '8'"),
    ],
)
def test_a_workbooks_fault_names_its_row(tmp_path, row, cause):
    with pytest.raises(BadInput, match=f"sheet 'Sheet', row 3: .*{cause}"):
        from_sheet(tmp_path, workbook((), row))


def test_two_sheets_of_questions_are_refused(tmp_path):
    book = workbook((7, "What?", "this"))
    book.copy_worksheet(book.active)
    with pytest.raises(BadInput, match="each hold a table"):
        from_sheet(tmp_path, book)
