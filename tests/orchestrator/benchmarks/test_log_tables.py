"""Logs with one message per row."""

import csv
from datetime import datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from models.errors import BadInput
from models.sweep_file import Columns
from orchestrator.benchmarks.custom.index import ChatIndex
from tests.saved_logs import read, write

RIGHT = {"7": ["user: Hi", "assistant: Hello"]}


@pytest.fixture
def table(tmp_path):
    def save(*lines):
        (path := tmp_path / "log.csv").write_text("\n".join(lines))
        return path

    return save


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "json", "jsonl"])
def test_named_columns_come_before_the_usual_ones_in_every_kind_of_table(tmp_path, kind):
    when, path = datetime(2024, 3, 1, 8), tmp_path / f"log.{kind}"
    names = ["Case No", "Who", "Words", "When", "role", "text"]
    lines = [[7, "Human", "Hi", when, "admin", "x"], [7, "bot", "Hello", when, "admin", "x"]]
    records = [dict(zip(names, line, strict=True)) for line in lines]
    if kind == "csv":
        with path.open("w") as file:
            csv.writer(file, delimiter=";").writerows([["Our chats"], names, *lines])
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for line in (names, *lines):
            book.active.append(line)
        book.save(path)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    else:
        records = [each | {"When": str(when)} for each in records]
        write(path, *([records] if kind == "json" else records))
    columns = Columns(conversation="case no", role="Who", content="Words", time="When")

    assert read(path, columns=columns)[0] == RIGHT
    assert ChatIndex(path, columns=columns).messages("7")[0].time == when


@pytest.mark.parametrize(
    ("column", "first", "second"),
    [("created_at", "2024-03-01 08:01", "2024-03-01 08:00"), ("turn", "10", "9")],
)
def test_rows_are_put_in_order_with_a_warning(table, caplog, column, first, second):
    path = table(f"chat_id,sender,message,{column}", f"7,assistant,Hello,{first}", f"7,user,Hi,{second}")
    assert read(path)[0] == RIGHT
    assert "The rows of 1 chat were not in order" in caplog.text


def test_rows_with_one_time_keep_their_turns_when_the_newest_come_first(table):
    lines = [f"7,{role},{day},2024-03-0{day}" for day in (2, 1) for role in ("assistant", "user")]
    said, _ = read(table("session_id,role,text,date", *lines))
    assert said["7"] == ["user: 1", "assistant: 1", "user: 2", "assistant: 2"]


def test_a_time_of_day_needs_a_date_beside_it(table):
    dated = ChatIndex(table("role,text,date,time", "user,Hi,2024-03-01,08:30"))
    assert dated.messages("1")[0].time == datetime(2024, 3, 1, 8, 30)
    assert read(table("role,text,timestamp", "user,Hi,00:00:13"))[1] == {"times of day with no date": 1}


def test_a_speaker_beside_the_role_is_in_the_text_and_an_empty_row_is_counted(table):
    said, left_out = read(table("thread,role,speaker,content", "7,user,Ines,Hi", "7,user,Ines,"))
    assert (said, left_out) == ({"7": ["user: Ines: Hi"]}, {"empty messages": 1})


def test_a_cell_may_hold_a_whole_chat(table):
    assert read(table("id,messages", '7,"[{""role"": ""user"", ""content"": ""Hi""}]"'))[0] == {
        "7": ["user: Hi"]
    }


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (("case,role,text", "1,user,Hi", "2,user,Hi"), "No column names the conversation"),
        (("id,role,text", "1,user,Hi", "1,user,Hi", "2,user,Hi"), "No column names the conversation"),
        (("chat,user_id,role,text", "1,a,user,Hi", "1,b,user,Hi"), "several values of user_id"),
    ],
)
def test_rows_that_may_be_of_several_conversations_are_not_pooled_silently(table, caplog, lines, warning):
    read(table(*lines))
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("lines", "columns", "cause"),
    [
        (("who,words", "user,Hi"), None, "(?s)starts with 'who,words'.*benchmark.columns"),
        (("role,text", "user,Hi"), Columns(time="at"), "benchmark.columns.time: .* no column 'at'"),
        (("chat_id,role,text", "7,user,Hi", ",user,Hi"), None, "line 3: chat_id is empty"),
        (("role,text", "user,Hi", ",Hi"), None, "line 3: it has no role"),
        (("role,text,time", "user,Hi,03/04/2024"), None, "line 2: time is '03/04/2024', which could be"),
        (
            ('{"messages": [{"role": "user", "text": "Hi"}]}',),
            Columns(time="at"),
            "is for one message per row",
        ),
    ],
)
def test_a_tables_fault_is_named(table, lines, columns, cause):
    with pytest.raises(BadInput, match=cause):
        read(table(*lines), columns=columns)


@pytest.mark.parametrize(
    ("column", "cells"),
    [("turn", ["2", "2", "1", "1"]), ("time", ["2024-03-02", "", "2024-03-01", ""])],
    ids=["a turn for both", "a time for the prompt"],
)
def test_a_reply_moves_with_its_prompt(table, column, cells):
    lines = map(",".join, zip(["user,c", "assistant,d", "user,a", "assistant,b"], cells, strict=True))
    assert [each[-1] for each in read(table(f"role,text,{column}", *lines))[0]["1"]] == list("abcd")


def test_of_two_usual_columns_the_likelier_is_read_and_another_text_is_named(table, caplog):
    (only,) = ChatIndex(
        table("role,value,message,date,sent_at", "user,5,Hi,2024-03-01,2024-03-01 08:30")
    ).messages("1")
    assert (only.content, only.time.hour) == ("Hi", 8)
    assert "not read: 'value'" in caplog.text
