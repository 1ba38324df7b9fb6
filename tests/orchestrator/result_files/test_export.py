import csv
import io
import json

import pytest

from models.errors import BadInput
from models.results import Answer, Usage, Verdict
from orchestrator.result_files.catalog import export_format
from orchestrator.result_files.table.writer import to_csv, to_jsonl
from tests.builders import hit, outcome, run_results


def judged(sweep="trial", ms=5.0, cost=0.25, order=1):
    usage = Usage(1, int(ms * 20), 10, cost, ms)
    scored = outcome(
        0.5,
        evidence=[0, 2],
        hits=[hit(0, ref=sweep), hit(2, cut="context_tokens")],
        search_ms=ms,
        answer=Answer("Oslo", usage=usage),
        verdicts=[Verdict(0, 1.0, "Named.", usage=usage), Verdict(1, 0.0, "No date.", usage=usage)][::order],
    )
    return run_results([scored, outcome(key="q1", error="ingest: refused")], sweep=sweep)


def lines(content):
    return [json.loads(line) for line in content.decode().splitlines()]


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def test_a_line_holds_the_question_its_answer_and_each_verdict():
    assert lines(to_jsonl([judged()]))[0] == {
        "question_id": "q0",
        "conversation": "0",
        "category": "abstention",
        "question": "Where do I live?",
        "answer": "Oslo",
        "score": 0.5,
        "passed": True,
        "error": None,
        "injected_tokens": 10,
        "recall": 1,
        "injected_recall": 0.5,
        "verdicts": [
            {"item": "Says Oslo", "score": 1, "reason": "Named.", "error": None},
            {"item": "Says since May", "score": 0, "reason": "No date.", "error": None},
        ],
    }


def test_a_failed_question_has_its_cause_and_no_score():
    line, row = lines(to_jsonl([judged()]))[1], table(to_csv([judged()]))[1]
    assert (line["score"], line["passed"], line["error"]) == (None, None, "ingest: refused")
    assert (row["score"], row["passed"], row["error"]) == ("", "", "ingest: refused")


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet", "mem0"])
def test_runs_with_the_same_replies_export_the_same_bytes(format):
    chosen = export_format(format)

    def write(results, measurements):
        return chosen.write([results] if chosen.is_table else results, measurements)

    first, second = judged(), judged("again", ms=90.0, cost=None, order=-1)
    assert write(first, False) == write(second, False)
    assert write(first, True) != write(second, True)


def test_measurements_add_latency_tokens_and_cost_where_there_are_any():
    scored, failed = lines(to_jsonl([judged()], True))
    assert (scored["retrieval_latency_ms"], scored["answer_input_tokens"], scored["judge_cost_usd"]) == (
        5,
        100,
        0.5,
    )
    assert (failed["retrieval_latency_ms"], failed["answer_cost_usd"], failed["judge_calls"]) == (None,) * 3


@pytest.mark.parametrize("answer", ["=1+1", "+1", "- a list", "@SUM(A1)", "\t=1", " \n=1", "\uff1d1"])
def test_csv_text_is_never_a_formula(answer):
    assert table(to_csv([run_results([outcome(1, answer=answer)])]))[0]["answer"] == f"'{answer}"


def test_awkward_text_is_exact_in_jsonl_and_spelled_out_in_csv():
    answer = 'Å, "b"\nc\x00\ud800\x1b[2J\u2028'
    results = run_results([outcome(1, answer=answer)])
    assert [line["answer"] for line in lines(to_jsonl([results]))] == [answer]
    assert [row["answer"] for row in table(to_csv([results]))] == ['Å, "b"\nc\\x00\\ud800\\x1b[2J\u2028']


def test_an_unknown_format_is_refused_with_the_known_ones():
    with pytest.raises(BadInput, match=r"'xlsx'.*jsonl, csv"):
        export_format("xlsx")
