import csv
import gzip
import io
import json

import openpyxl
import pytest

from tests.pages import ROOT, run_page

EXAMPLE = ROOT / "examples" / "own-logs"


def test_the_page_takes_a_user_from_logs_to_a_comparison(memsweep, tmp_path):
    ran = run_page("docs/start/own-logs.md", memsweep, tmp_path)
    printed = {each.command.split()[1]: each.result.out for each in reversed(ran)}  # The first of each.

    assert "scheduled" in printed["plan"]
    assert "Mühle Brandt" in printed["export"]
    assert "no-jobs" in (tmp_path / "my-logs" / "comparison.html").read_text()
    compared = memsweep("compare", "own-logs/everything", "own-logs/no-jobs", "--json").json
    assert (compared["pairs"], compared["regressions"], compared["verdict"]) == (9, 0, "unresolved")
    assert compared["gains"] > 0
    assert memsweep("compare", "my-logs/one", "my-logs/five", "--json").json["gains"] > 0

    words = " ".join(printed["compare"].split())
    assert "drop_patterns unset → ^\\[scheduled\\] " in words
    assert "add more conversations" in words and "10 questions" not in words
    assert "model call takes" not in printed["plan"]
    # The answer to florist_q1 is in m2, whose position is 1.
    assert "message m2: not retrieved" in printed["show"]
    memsweep("diagnose", "own-logs/no-jobs", "own-logs/everything", "--html", page := tmp_path / "why.html")
    assert "Message m4 was stored" in page.read_text() and "message m2: rank 1" in page.read_text()


def test_other_logs_under_an_old_name_are_pooled_with_a_warning(memsweep, tmp_path):
    def run(*ids):
        said = {"messages": [{"role": "user", "content": "My dog is a beagle."}]}
        asked = [
            {"question": "Which dog is mine?", "answer": "beagle"},
            {"question": "Where was I born?", "answer": "Not mentioned", "category": "abstention"},
        ]
        logs.write_text(json.dumps([said | {"id": id, "questions": asked} for id in ids]))
        return memsweep.run(file).err

    file = memsweep.sweep(benchmark={"name": "custom", "path": (logs := tmp_path / "logs.json")})

    assert "warning" not in run("a", "b", "c")
    warned = run("c", "d")

    assert 'stay in the scores:\n2 of them, in tier "all"' in warned and "--revise" in warned
    report = memsweep.report(file.stem)
    assert (report["scored"], report["pass_rate"]) == (8, 1)


@pytest.mark.slow
def test_the_export_is_the_same_however_the_files_were_saved(memsweep, tmp_path):
    logs = (EXAMPLE / "logs.jsonl").read_text(encoding="utf-8")
    table = list(csv.reader((EXAMPLE / "questions.csv").read_text(encoding="utf-8").splitlines()))
    titled = [["Our questions"], [], [name.title() for name in table[0]], *table[1:3], [], *table[3:]]

    def text(delimiter, rows=titled):
        csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
        return stream.getvalue()

    book = openpyxl.Workbook()
    for row in titled:
        book.active.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(workbook := io.BytesIO())
    loose = logs.replace('"user"', '"User"').replace("2025-03-04", "4 March 2025").replace("\n", "\r\n\r\n")
    as_list = json.dumps(list(map(json.loads, logs.splitlines())), indent=1).replace(
        "2025-03-18", "3/18/2025"
    )
    forms = [
        (logs.encode(), text(",", table).encode()),
        (loose.encode("cp1252"), text(";").encode("cp1252")),
        (loose.encode("utf-16"), text("\t").encode("utf-16")),
        (gzip.compress(logs.encode("utf-8-sig")), gzip.compress(text(",").encode("utf-8-sig"))),
        (as_list.encode(), workbook.getvalue()),
    ]
    exports = []
    for number, (conversations, questions) in enumerate(forms):
        paths = {"path": tmp_path / f"logs-{number}", "questions": tmp_path / f"questions-{number}"}
        paths["path"].write_bytes(conversations)
        paths["questions"].write_bytes(questions)
        file = memsweep.sweep(benchmark={"name": "Custom", **paths}, arms={"raw": {"strategy": "Raw"}})
        memsweep.run(file)
        exports.append(memsweep.export(file.stem).replace(file.stem, "sweep"))

    assert len(exports[0].splitlines()) == 9
    assert exports == [exports[0]] * len(forms)


def test_logs_in_chinese_are_searched_answered_and_judged(memsweep, tmp_path):
    facts = ["我姐姐在南京工作。", "我每天早上跑步。", "我最近在学 Rust 语言。"]
    asked = [("我姐姐在哪里工作？", "南京"), ("我每天早上做什么？", "跑步"), ("我在学 Rust 吗？", "Rust")]
    log = {
        "messages": [{"role": "user", "content": fact, "session": at} for at, fact in enumerate(facts)],
        "questions": [{"question": q, "answer": a, "evidence": [at]} for at, (q, a) in enumerate(asked, 1)],
    }
    (path := tmp_path / "logs.jsonl").write_text(json.dumps(log))
    file = memsweep.sweep(benchmark={"name": "custom", "path": path})

    memsweep.run(file)

    report = memsweep.report(file.stem)
    assert (report["scored"], report["pass_rate"], report["retrieval"]["recall@1"]) == (3, 1, 1)
