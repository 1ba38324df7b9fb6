import gzip

import pytest

from orchestrator.files import cells
from orchestrator.files.reader import read_rows
from orchestrator.files.rows import Header
from orchestrator.result_files import reader

PLAIN = "id,group,category,score,cost,latency\n007,g,café fix,0.75,0.5,1300.25\nb,h,new,0.25,2,8\n"
READ = [("007", "g", "café fix", 0.75, True, 0.5, 1_300_250), ("b", "h", "new", 0.25, False, 2, 8000)]


def read(folder, content):
    (file := folder / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
    return reader.read(file)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "\ufeffMonday's results\n\n" + PLAIN.replace("id,group", "ID, Group ") + ",,,,,\n",
        PLAIN.replace("0.75,0.5,1300.25", '75%,$0.50,"1,300.25 s"'),
        PLAIN.replace("café fix", "cafe\u0301\u00a0fix\u200b"),
        f"```csv\n{PLAIN}```\n",
        gzip.compress(PLAIN.encode(), mtime=0),
    ],
    ids=["plain", "semicolons", "utf-16", "title", "units", "invisible", "fenced", "gzip"],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    contents = read(tmp_path, content)
    assert contents.warnings == ()
    assert [
        (
            *(o.question.key, o.conversation, o.question.category, o.score.value, o.score.passed),
            *(o.answer.usage.cost_usd, o.answer.usage.latency_ms),
        )
        for o in contents.runs[0].outcomes
    ] == READ


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("id,passed,cost_usd\na,1,0.5\n", "only as labels, for `compare --by` and `--metric`: cost_usd"),
        ("id,passed,score\na,1,0.6\nb,1,n/a\n", "no score where others do, so 1 if passed and 0 if not: b"),
        ("id,passed,category\na,1,x\nb,1,\n", "no category where others do, so the category `all`: b"),
        ("id,passed,category\na,1,x\nb,1,X\n", "X, x differ only in letter case"),
    ],
)
def test_what_had_to_be_assumed_is_warned_of(tmp_path, content, said):
    (warning,) = read(tmp_path, content).warnings
    assert said in warning


def test_a_failure_never_becomes_a_score(tmp_path):
    contents = read(tmp_path, "id,passed,error\na,false,timed out\nb,,\nc,false,\n")
    assert [o.score and o.score.value for o in contents.runs[0].outcomes] == [None, None, 0]
    assert [warning.rpartition(": ")[2] for warning in contents.warnings] == ["a", "b"]


def test_any_table_can_be_read_by_its_own_header(tmp_path):
    (file := tmp_path / "questions").write_text("Our questions\nQuestion;Answer\nWhere?;Oslo\n")
    (row,) = read_rows(file, Header((("question",), ("answer", "rubric")), "no header."))
    assert (cells.verbatim(row, "question"), cells.name(row, "answer")) == ("Where?", "Oslo")
