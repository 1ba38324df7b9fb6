import json
import sys
from pathlib import Path

import pytest

from models.errors import BadInput
from orchestrator.files import rows, text
from orchestrator.result_files import reader
from tests.shared_data import shared

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

CASES = Path(__file__).parent / "cases"


def scores(contents):
    return [[o.score and o.score.value for o in run.outcomes] for run in contents.runs]


def texts(outcome):
    return outcome.question.text, outcome.answer.text, outcome.question.reference


KILN = "When was the kiln lit?"


@pytest.mark.parametrize(
    ("file", "values", "groups", "first"),
    [
        ("amb/locomo10.json", [[1, 0]], "0 0", (KILN, "In March", "March")),
        (
            "flat-rows/rows.jsonl",
            [[0] * 4],
            "conv0 conv0 conv1 conv1",
            ("What is the kiln named?", "Otto", "Bertha"),
        ),
        ("inspect/log.eval", [[1, 0], [0.5, 1]], "1 2", ("Name the kiln.", "Bertha", "Bertha")),
        ("inspect/log.json", [[1, 0], [0.5, 1]], "1 2", ("Name the kiln.", "Bertha", "Bertha")),
        ("longmemeval/hypotheses.jsonl", [[None, None]], "aa11 bb22_abs", ("", "Bertha.", None)),
        (
            "longmemeval/hypotheses.jsonl.eval-results-gpt-4o",
            [[1, 0]],
            "aa11 bb22_abs",
            ("", "Bertha.", None),
        ),
        ("mem0-old/evaluation_metrics.json", [[1, 0]], "0 1", (KILN, "March", "March")),
        ("memorybench/report.json", [[1, 0]], "0 0", (KILN, "In March", "March")),
        ("promptfoo/results.json", [[1, 0, 0]], "0 1 2", ("Name the kiln.", "Bertha", None)),
        ("promptfoo/rows.jsonl", [[1, 0, 0]], "0 1 2", ("Name the kiln.", "Bertha", None)),
        ("zep/grades.json", [[1, 0]], "0 1", (KILN, "In March", "March")),
    ],
)
def test_a_small_file_of_each_form_gives_its_result(file, values, groups, first):
    contents = reader.read(CASES / file)
    outcomes = contents.runs[0].outcomes
    assert scores(contents) == values
    assert [each.conversation for each in outcomes] == groups.split()
    assert texts(outcomes[0]) == first


@pytest.mark.parametrize("file", ["amb/locomo10.json", "memorybench/report.json"])
def test_locomos_own_names_for_conversations_become_memsweeps_ids(file):
    assert [o.question.key for o in reader.read(CASES / file).runs[0].outcomes] == ["conv0_q0", "conv0_q1"]


@pytest.mark.parametrize(
    ("file", "passed", "scored"),
    [
        ("zep_locomo_grades.json", 1157, 1540),
        ("memobase_locomo.json", 1167, 1540),
        ("full_context_locomo.json", 1145, 1540),
        ("longmemeval_official_log.jsonl", 362, 500),
    ],
)
def test_a_real_file_gives_its_published_count(file, passed, scored):
    (values,) = scores(reader.read(shared(f"published/{file}")))
    assert (values.count(1), values.count(0)) == (passed, scored - passed)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (
            [{"accuracy": 0.7, "items": [{"a": 1}]}],
            "a JSON object with the keys 'accuracy', 'items'.*promptfoo",
        ),
        ([{"role": "user"}, {"role": "assistant"}], "a table with the columns 'role'.*Inspect AI"),
        ([{"question": "Who?", "answer": "Bo"}], "no row has `passed` or `score`"),
        ([{"0": [{"question": "Who?", "response": "", "category": 1}]}], "no answer and no verdict was read"),
        ([{"0": [{"question": "Who?", "response": "Bo", "category": 1, "llm_score": 5}]}], "0.0.llm_score"),
        ([{"eval": {"task": "kiln"}}], "has no samples"),
        ([{"question_id": "a", "hypothesis": "Bo"}] * 2, "the id 'a' appears twice"),
    ],
)
def test_what_cannot_be_read_is_refused_with_what_was_found(read, values, cause):
    with pytest.raises(BadInput, match=cause):
        read(*values)


def test_zeps_later_harness_has_one_list_and_times_in_seconds(read):
    result = {"graph_id": "locomo_graph_3", "query": "Who?", "hypothesis": "Al", "golden_answer": "Bo"}
    result |= {"grade": False, "category": "1", "retrieval_duration": 0.25}
    contents = read({"metrics": {"correct_count": 1, "total_count": 1}, "results": [result]})
    (outcome,) = contents.runs[0].outcomes
    assert texts(outcome) == ("Who?", "Al", "Bo")
    assert (outcome.conversation, outcome.question.category, outcome.retrieval.latency_ms) == (
        "3",
        "multi-hop",
        250,
    )
    assert "totals say 1 of 1; its rows give 0 of 1" in contents.warnings[0]


def test_several_verdicts_count_by_majority_unless_a_missing_one_could_decide(read):
    ballots = [(True, True, False), (True, False), (True, True, None), (True, False, None), ()]
    judged = [
        {"question": "Who?", "answer": "Al", "golden_answer": "Bo", "llm_judgments": dict(enumerate(votes))}
        for votes in ballots
    ]
    assert scores(read({"locomo_exp_user_0": judged})) == [[1, 0, 1, None, None]]


def test_an_error_that_was_judged_as_a_reply_is_neither_a_score_nor_an_answer(read):
    replies = ["Error: Failed to generate answer", "Errors were made."]
    contents = read(
        {
            "user_0": [
                {"question": "Who?", "answer": r, "golden_answer": "Bo", "grade": False} for r in replies
            ]
        }
    )
    assert scores(contents) == [[None, 0]]
    assert contents.runs[0].outcomes[0].error == f"answer: {replies[0]}"


@pytest.mark.parametrize("wrap", [lambda row: {"user_0": [row]}, lambda row: row], ids=["zep", "table"])
def test_an_answer_to_a_question_about_an_error_keeps_its_score_with_a_warning(read, wrap):
    row = {"question": "Which error?", "answer": "Error: no disk", "golden_answer": "No disk", "grade": True}
    contents = read(wrap(row))
    assert scores(contents) == [[1]]
    assert any("looks like an error message" in each for each in contents.warnings)


def test_a_count_of_retrieved_memories_is_no_answer(read):
    file = json.loads((CASES / "amb/locomo10.json").read_text()) | {"mode": "retrieval"}
    assert [(o.answer.text, o.score.value) for o in read(file).runs[0].outcomes] == [(None, 1), (None, 0)]


def test_a_record_with_an_error_has_no_score(read):
    judged = {"question": "Who?", "gt_answer": "Bo", "response": "Al", "category": 1, "llm_label": 0}
    contents = read({"0": [judged, judged | {"error": "The judge timed out"}]})
    assert scores(contents) == [[0, None]]
    assert texts(contents.runs[0].outcomes[0]) == ("Who?", "Al", "Bo")


def test_a_verdict_that_memorybench_guessed_is_no_score(read):
    report = json.loads((CASES / "memorybench/report.json").read_text())
    report["evaluations"][0]["explanation"] = "Failed to parse judge response"
    contents = read(report)
    assert scores(contents) == [[None, 0]]
    assert contents.runs[0].outcomes[0].answer.text == "In March"


def sample(id, value="C", **others):
    output = {"choices": [{"message": {"content": [{"type": "reasoning"}, {"type": "text", "text": "Bo"}]}}]}
    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who?"}]
    score = value if isinstance(value, dict) else {"value": value}
    return {
        "id": id,
        "input": asked,
        "target": ["Bo", "Bob"],
        "output": output,
        "scores": {"qa": score},
    } | others


def log(*samples, **others):
    return {"status": "success", "eval": {"task": "evals/kiln"}, "samples": samples} | others


def test_inspects_values_are_scores_and_its_failures_are_not(read):
    values = ["N", True, "no", "0.25", float("nan"), {"value": "I", "reason": "grader_failed"}]
    values.append({"value": "I", "explanation": "Grade not found in model output: Hm."})
    failed = [sample(20, error={"message": "Timed out"}), sample(21, invalidation={"author": "Al"})]
    contents = read(log(*failed, *(sample(n, value) for n, value in enumerate(values)), status="cancelled"))
    assert scores(contents) == [[0, 1, 0, 0.25, None, None, None, None, None]]
    assert texts(contents.runs[0].outcomes[0]) == ("Who?", "Bo", "Bo or Bob")
    assert "status is 'cancelled'" in contents.warnings[0]


@pytest.mark.parametrize(("headline", "chosen", "value"), [(None, "style.tone", 0.25), ("qa", "qa", 1)])
def test_one_of_several_scorers_scores_and_is_named(read, headline, chosen, value):
    given = {"style": {"value": {"words": 70, "tone": 0.25}}, "qa": {"value": "C"}}
    contents = read(log(sample(1, scores=given), results={"headline": {"scorer": headline}}))
    assert scores(contents) == [[value]]
    assert contents.warnings[0].startswith(f"scored by {chosen}.")
    assert contents.runs[0].outcomes[0].question.labels["style.words"] == "70.0"


def zipped(folder, members, method=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(path := folder / "log.eval", "w", method) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return path


def test_an_eval_file_in_zstandard_is_read_even_if_its_run_never_ended(tmp_path):
    members = {
        "_journal/start.json": {"eval": {"task": "kiln"}},
        "samples/a/1_epoch_1.json": sample("a/1", "P"),
    }
    contents = reader.read(zipped(tmp_path, members))
    assert scores(contents) == [[0.5]]
    assert "samples may be missing" in contents.warnings[0] and "partial credit" in contents.warnings[1]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([sample(1, events="x" * 3000)], "1_epoch_1.json: it is over the limit"),
        ([sample(n, input="x" * 900) for n in range(3)], "log.eval: it is over the limit"),
        ([sample(1, events=json.loads("[" * 70 + "]" * 70))], "nested too deeply"),
        ([sample(n) for n in range(5)], "over the limit of 4 rows"),
    ],
)
def test_the_limits_hold_inside_an_eval_file(tmp_path, monkeypatch, samples, cause):
    path = zipped(tmp_path, {"header.json": log()} | {f"samples/{s['id']}_epoch_1.json": s for s in samples})
    monkeypatch.setattr(text, "MAX_HELD", 2000)
    monkeypatch.setattr(rows, "MOST_ROWS", 4)
    with pytest.raises(BadInput, match=cause):
        reader.read(path)


def test_a_zip_around_one_file_is_read_and_another_is_refused_with_what_it_holds(tmp_path):
    members = {"log.json": log(sample(1)), "__MACOSX/._log.json": 0}
    assert scores(reader.read(zipped(tmp_path, members, zipfile.ZIP_DEFLATED))) == [[1]]
    with pytest.raises(BadInput, match=r"a zip of 'log\.json', 'more\.json'"):
        reader.read(zipped(tmp_path, members | {"more.json": []}))


def result(test, column=0, provider="a", **others):
    case = {
        "vars": {"question": f"Who {test}?", "name": "Bo"},
        "assert": [{"type": "equals", "value": "{{name}}"}, {"type": "similar", "value": "file://gold.txt"}],
    }
    place = {"testIdx": test, "promptIdx": column, "provider": {"id": provider}, "testCase": case}
    return place | {"response": {"output": "Al"}, "success": False, "score": 0} | others


def test_promptfoos_failed_assertions_are_scores_and_its_errors_are_not(read):
    broken = {"reason": "Overloaded", "metadata": {"graderError": True}}
    results = [
        result(0, error="Not equal", gradingResult={"reason": "Not equal"}),
        result(1, error="Timed out", failureReason=2),
        result(2, error="Timed out", failureReason=0, response=None),
        result(3, failureReason=1, gradingResult={"componentResults": [broken]}),
        result(
            4, failureReason=1, gradingResult={"reason": "Could not extract JSON from llm-rubric response"}
        ),
        result(5, success=True, score=8),
    ]
    for contents in (read(*results), read({"results": results})):
        assert scores(contents) == [[0, None, None, None, None, 1]]
        assert texts(contents.runs[0].outcomes[0]) == ("Who 0?", "Al", "Bo")


def test_each_provider_and_prompt_is_an_arm_and_a_repeated_test_is_one_group(read):
    results = [
        result(0, column, provider) | {"testIdx": repeat}
        for repeat in (1, 0)
        for column, provider in enumerate(["x:a", "x:a", "b"])
    ]
    runs = read({"results": {"results": results}}).runs
    assert [each.run.arm for each in runs] == ["x-a-prompt1", "x-a-prompt2", "b"]
    assert [(o.question.key, o.conversation) for o in runs[2].outcomes] == [("0", "0"), ("1", "0")]


@pytest.mark.parametrize(
    ("row", "read_as", "score"),
    [
        ({"answer": "Bo", "response": "Al", "is_correct": False}, ("Al", "Bo"), 0),
        ({"answer": "Al", "gold_answer": "Bo", "grade": True}, ("Al", "Bo"), 1),
        ({"answer": "Al", "reference": "Bo", "response": "200", "passed": True}, ("Al", "Bo"), 1),
        ({"answer": "Al", "reference": "Bo"}, ("Al", "Bo"), None),
    ],
)
def test_in_flat_rows_the_other_columns_tell_whether_answer_is_the_reply(read, row, read_as, score):
    contents = read({"question": "Who?"} | row)
    assert (texts(contents.runs[0].outcomes[0])[1:], scores(contents)) == (read_as, [[score]])


@pytest.mark.parametrize("key", ["id", "question_id"])
def test_a_table_with_outcomes_keeps_its_labels_and_is_matched_to_no_benchmark(read, key):
    labels = {"response": "200", "gold": "spam", "question_type": "short"}
    contents = read({key: "4fe0c2d1", "passed": True} | labels)
    (run,) = contents.runs
    assert (run.outcomes[0].question.labels, run.outcomes[0].question.category) == (labels, "all")
    assert run.run.settings.benchmark == "unknown"
    assert not any("not matched" in each for each in contents.warnings)


def test_rows_that_only_their_order_tells_apart_are_warned_of(read):
    (warning,) = read(*[{"question": "What is my name?", "passed": True}] * 2).warnings
    assert warning.startswith("1 row has an earlier row's question")
