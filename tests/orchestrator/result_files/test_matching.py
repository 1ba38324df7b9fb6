import json
import secrets

import pytest

from models.errors import BadInput
from orchestrator.analysis.comparison import Side
from orchestrator.benchmarks.locomo import loader
from orchestrator.operations import imported
from orchestrator.result_files import matching, reader
from orchestrator.result_files.runs import Matches
from tests.pages import run_page
from tests.shared_data import shared

VENDORS = ("zep_locomo_grades.json", "memobase_locomo.json", "locomo_results.json")


@pytest.fixture
def data(saved):
    """LoCoMo in small: "Who?" is asked four times, in two conversations and once with no answer."""
    talk = {
        "speaker_a": "Al",
        "speaker_b": "Bo",
        "session_1": [{"speaker": "Bo", "dia_id": "D1:1", "text": "Hi"}],
    }
    asked = [
        [("Who?", None, 5), ("Who?", "Bo", 4), ("Who?", "Bo", 4)],
        [("Who?", "Al", 4), ("When?", "May", 2)],
    ]
    records = [
        {"conversation": talk, "qa": [{"question": q, "answer": a, "category": c} for q, a, c in questions]}
        for questions in asked
    ]
    return saved(records, name="locomo10.json")


def graded(question, gold, **others):
    return {"question": question, "answer": "It was Bo.", "golden_answer": gold, "grade": True} | others


def keys(contents):
    return [each.question.key for each in contents.runs[0].outcomes]


def test_repeated_questions_go_by_conversation_and_gold_and_then_in_order(read, data):
    file = {"user_1": [graded(" who? ", "Al")], "user_0": [graded("Who?", "Bo")] * 3}
    contents = read(file, data=data)
    *matched, extra, last = keys(contents)
    assert (*matched, last) == ("conv0_q1", "conv0_q2", "conv1_q0") and extra.startswith("text-")
    assert contents.matches == Matches("locomo", 3, 4)
    assert "1 row has no match in locomo" in contents.warnings[0]


def test_a_question_that_could_be_either_of_two_is_not_matched(read, data):
    rows = [{"id": n, "question": text, "passed": True} for n, text in enumerate(["When?", "Who?"])]
    assert keys(read(*rows, benchmark="locomo", data=data)) == ["conv1_q1", "1"]


def test_the_text_overrules_an_id_and_no_id_is_used_twice(read, data):
    texts = {"conv1_q0": "When?", "conv1_q1": "Why?"}
    rows = [{"id": id, "question": text, "passed": True} for id, text in texts.items()]
    assert keys(read(*rows, benchmark="locomo", data=data)) == ["conv1_q1", "unmatched-conv1_q1"]


def test_under_the_right_id_the_text_may_be_a_whole_prompt(read, data):
    row = {"id": "conv0_q1", "question": "Here is a chat. Who? Be brief.", "passed": True}
    assert read(row, benchmark="locomo", data=data).matches == Matches("locomo", 1, 1)


def test_the_benchmarks_category_and_gold_replace_the_files_and_another_gold_is_warned_of(read, data):
    contents = read({"user_1": [graded("When?", "June", category=1)]}, data=data)
    question = contents.runs[0].outcomes[0].question
    assert (question.category, question.rubric) == ("temporal", ("May",))
    assert contents.warnings == ("1 row has a gold answer other than locomo's, which replaces it: conv1_q1",)


def test_data_that_cannot_be_had_is_a_warning_unless_it_was_asked_for(read, tmp_path):
    file = {"user_0": [graded("Who?", "Bo")]}
    contents = read(file)
    assert contents.matches is None and keys(contents)[0].startswith("text-")
    assert "not matched to locomo" in contents.warnings[0] and "give --data" in contents.warnings[0]
    with pytest.raises(BadInput, match="Cannot download"):
        read(file, benchmark="locomo")
    with pytest.raises(BadInput, match=r"--data: .* does not exist"):
        read(file, data=tmp_path / "absent")
    with pytest.raises(BadInput, match="--benchmark locomo or"):
        read({"id": "a", "passed": True}, data=tmp_path)


def table(*rows):
    """Each row is `ID QUESTION GOLD`, in which `-` is no value. The reply is the row's place."""
    cells = (zip(("id", "question", "reference"), row.split(), strict=True) for row in rows)
    return [
        {name: value for name, value in each if value != "-"} | {"answer": place, "passed": True}
        for place, each in enumerate(cells)
    ]


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        (["1 Why? -", "2 Who? -"], ["1 Who? -", "2 When? -"], ["unmatched-1", "1"]),
        (["1 Who? -", "2 Why? -"], ["1 Who? -", "3 Why? -"], ["1", "2"]),
        (["1 Who? Al", "2 Who? Bo"], ["b Who? Bo"], ["1", "b"]),
        (["1 Who? -", "2 Who? -"], ["b Who? Bo"], ["1", "2"]),
        (["1 Why? -", "2 Who? Al", "3 Who? Bo"], ["1 Who? Al", "2 Who? Bo", "3 Why? -"], ["3", "1", "2"]),
        (["- Who? Al", "- Who? Bo"], ["a Who? Bo", "b Who? Al"], ["b", "a"]),
    ],
    ids=["ids clash", "ids hold", "subset", "ambiguous", "repeated text", "no ids"],
)
def test_a_run_takes_anothers_ids_where_the_texts_tell(read, mine, theirs, expected):
    one, other = (read(*table(*rows)).runs[0] for rows in (mine, theirs))
    found = sorted(matching.to_run(one, other).outcomes, key=lambda each: each.answer.text)
    assert [each.question.key for each in found] == expected


def test_one_question_that_the_benchmark_lacks_does_not_stop_the_others_from_pairing(read, data):
    file = {"user_1": [graded("When?", "may"), graded("Why?", "No reason")]}
    matched, unmatched = read(file, data=data).runs[0], read(file).runs[0]
    assert [(o.question.key, o.question.rubric) for o in matching.to_run(unmatched, matched).outcomes] == [
        (o.question.key, o.question.rubric) for o in matched.outcomes
    ]


def test_a_run_with_groups_keeps_them_beside_one_without(read):
    grouped = read({"user_0": [graded("Who?", "Bo"), graded("Why?", "Fun")]}).runs
    flat = read(*table("1 Who? Bo", "2 Why? Fun")).runs
    sides, _ = imported.paired([Side("flat", flat), Side("grouped", grouped)])
    assert {each.conversation for side in sides for each in side.all_outcomes} == {"0"}


def test_a_gate_and_a_diagnosis_pair_by_text_as_a_comparison_does(memsweep, saved):
    rows = [{"question": f"Who is {n}?", "passed": n % 2} for n in range(40)]
    base, run = (
        saved(*(row | {"id": n} for n, row in enumerate(order)), name=f"{name}.jsonl")
        for name, order in (("base", rows), ("run", rows[::-1]))
    )
    said = " ".join(memsweep("gate", run, "--against", base).out.split())
    assert "40 of its 40 questions were paired by their text" in said and " 0/0 " in said
    assert "0 regressions among 40" in " ".join(memsweep("diagnose", base, run).out.split())


def test_vendors_files_get_the_ids_that_mem0_published():
    zep, memobase, mem0 = (reader.read(shared(f"published/{n}"), data=shared("locomo")) for n in VENDORS)
    assert keys(zep) == keys(memobase) == keys(reader.read(shared(f"published/{VENDORS[2]}"))) == keys(mem0)
    assert (zep.matches, zep.warnings, memobase.warnings) == (Matches("locomo", 1540, 1540), (), ())


def test_without_the_benchmark_a_comparison_pairs_the_vendors_by_text(memsweep):
    found = memsweep("compare", *(shared(f"published/{name}") for name in VENDORS), "--json").json
    assert sum("1,540 of its 1,540 questions were paired by their text" in f for f in found["flags"]) == 2
    assert "may come from the judges alone" in found["flags"][2]


def test_answers_with_no_gold_are_not_sent_to_a_judge(memsweep, saved):
    name = f"bare-{secrets.token_hex(4)}"
    said = memsweep("import", saved({"id": "a", "response": "Bo"}), "--name", name)
    assert "no judge can score" in said.err
    assert "judge rescore" not in said.out + memsweep("report", name).out


def test_bare_hypotheses_are_scored_against_the_benchmark_and_ranked_with_a_run_of_any_tier(memsweep, saved):
    sample = shared("longmemeval/sample.json")
    first, second = json.loads(sample.read_text())
    replies = {first["question_id"]: first["answer"], second["question_id"]: "Who knows.", "extra": "No."}
    file = saved(*({"question_id": id, "hypothesis": reply} for id, reply in replies.items()))
    name = f"bare-{secrets.token_hex(4)}"
    said = memsweep("import", file, "--name", name, "--data", sample).out
    assert "Matched 2 of 3 questions to longmemeval" in said and f"judge rescore {name}" in said
    assert "judge rescore" in memsweep("report", name).out

    rescore = ("judge", "rescore", name, "--model", "lexical", "--name", f"{name}-judged", "--workers", 0)
    assert "left out 1 question" in memsweep(*rescore).err
    report = memsweep.report(f"{name}-judged")
    assert (report["passed"], report["scored"]) == (1, 2)

    arms = {"few": {"strategy": "raw", "top_k": 1}, "more": {"strategy": "raw", "top_k": 2}}
    memsweep.run(own := memsweep.sweep(benchmark={"name": "longmemeval", "path": str(sample)}, arms=arms))
    assert "3 arms on 2 questions" in memsweep("compare", own.stem, f"{name}-judged").out


@pytest.mark.slow
def test_the_guide_takes_the_vendors_to_one_ranking(memsweep, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "fetch_web", lambda _: shared("locomo/locomo10.json"))
    for printed, name in zip((VENDORS[0], "memobase_eval_0710_3000.json", VENDORS[2]), VENDORS, strict=True):
        (tmp_path / printed).symlink_to(shared(f"published/{name}"))
    run_page(
        "docs/guides/ranking-vendors.md", memsweep, tmp_path, {"--name vendors": "--name vendors --workers 0"}
    )
