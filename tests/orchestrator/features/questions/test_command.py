"""`questions`, from logs to a table that a sweep runs."""

import csv
import json
import re
import zipfile

import pytest

from tests.fakes.provider import content, error
from tests.harness import KEY, role
from tests.pages import run_page

THINGS = ["kiln", "van", "parrot", "boat", "piano", "robot", "tractor", "goat", "laptop"]
NAMES = ["Otto", "Bertha", "Kiwi", "Marlin", "Franz", "Bolt", "Rusty", "Nibbles", "Slate"]
LANGUAGES = ["French", "Welsh", "Dutch"]


def model(call):
    """It writes questions on names, answers them from its memories, and judges by the item's words."""
    prompt = call.body["messages"][-1]["content"]
    if item := re.search(r"^Rubric item: (.*)\nAnswer: (.*)", prompt, re.MULTILINE):
        return content(json.dumps({"reason": "So it reads.", "score": int(item[1] in item[2])}))
    if asked := re.search(r"Question: (What name|What colour) .* my (\w+)", prompt):
        known = re.findall(rf"My {asked[2]} is {'called' if 'name' in asked[1] else 'painted'} (\w+)", prompt)
        return content(known[-1] if known else "Kiwi" if asked[2] == "parrot" else "Not mentioned.")
    shown = [json.loads(line) for line in prompt.splitlines() if line.startswith("{")]
    facts = {each["number"]: re.match(r"My (\w+) is called (\w+)", each.get("user", "")) for each in shown}
    named = re.search(r"message (\d)", prompt.splitlines()[-1])
    subject = facts[int(named[1])] if named else next(filter(None, facts.values()), None)
    if not subject:
        return content('{"evidence": [], "question": "", "answer": ""}')
    evidence = [number for number, fact in facts.items() if fact and fact[1] == subject[1]]
    question = f"What {'colour' if 'no message gives' in prompt else 'name'} did I give my {subject[1]}?"
    answer = "Sparky" if subject[1] == "boat" else facts[evidence[-1]][2]
    return content(json.dumps({"evidence": evidence, "question": question, "answer": answer}))


@pytest.fixture
def sweep(memsweep, provider, tmp_path):
    """One conversation for each thing. The question on the van is the one that has no answer."""
    provider.script = model

    def write(more="", **sections):
        logs = [
            {"id": thing, "messages": [{"role": "user", "content": f"My {thing} is called {name}.{more}"}]}
            for thing, name in zip(THINGS, NAMES, strict=True)
        ]
        (tmp_path / "logs.json").write_text(json.dumps(logs))
        paths = {"path": str(tmp_path / "logs.json"), "questions": str(tmp_path / "questions.csv")}
        roles = {kind: role(provider, kind) for kind in ("answerer", "judge")}
        return memsweep.sweep(**{"benchmark": {"name": "custom"} | paths} | roles | sections)

    return write


@pytest.fixture
def questions(memsweep):
    return lambda file, *more, code=0: memsweep("questions", file, "--workers", 0, *more, code=code)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_only_questions_that_need_memory_are_kept_and_reports_say_who_wrote_them(
    memsweep, provider, questions, sweep, tmp_path
):
    file, table = sweep(arms={"a": {"top_k": 1}, "b": {"top_k": 2}}), tmp_path / "questions.csv"
    assert "memsweep questions" in memsweep("plan", file, code=2).err
    found = questions(file, "--json").json

    dropped = {each["conversation"]: each["dropped"] for each in found["questions"] if each["dropped"]}
    assert dropped == {"parrot": "right_without_memory", "boat": "wrong_from_evidence"}
    assert (found["drafts"], found["kept"], found["failed"]) == (9, 7, 0)
    answers = {row["conversation"]: (row["answer"], row["evidence"]) for row in rows_of(table)}
    assert (len(answers), answers["kiln"], answers["van"]) == (7, ("Otto", "1"), ("Not mentioned", ""))

    calls = provider.count()
    assert "Kept 7 of 9 questions" in questions(file).out
    assert provider.count() == calls

    table.write_text(table.read_text() + "own,kiln,general,What name has my kiln?,Otto,1,,\n")
    edited = table.read_bytes()
    assert "your own questions or edits" in questions(file, code=2).err
    assert table.read_bytes() == edited
    flag, name = "7 of 8 questions are model-written.", file.stem
    assert memsweep.run(file).out.count(flag) == 1
    assert flag in memsweep("compare", f"{name}/a", f"{name}/b", "--json").json["flags"]
    assert flag in memsweep("compare", name, "--json").json["flags"]
    assert flag in memsweep("gate", f"{name}/a", "--against", f"{name}/b", "--json", code=None).json["flags"]


@pytest.mark.parametrize("before", ["", " Tick tock." * 2000])
def test_a_question_meant_to_have_no_answer_is_dropped_if_a_search_finds_one(before, questions, sweep):
    file = sweep(f"{before} My van is painted green.")
    found = questions(file, "--count", 5, "--set", "answerer.context_length=4096", "--json").json

    assert found["dropped"]["answer_found"] == 1


def test_half_credit_from_the_evidence_is_not_enough(provider, questions, sweep):
    file, half = sweep(), content('{"reason": "Partly.", "score": 0.5}')
    provider.script = lambda call: (
        half if 'Answer: "Otto' in call.body["messages"][-1]["content"] else model(call)
    )

    assert questions(file, "--count", 1, "--json", code=1).json["dropped"]["wrong_from_evidence"] == 1


def test_an_answer_that_a_later_message_changes_is_dropped(questions, sweep, tmp_path):
    """Even if that message has no id, and a reply that is longer than the answerer's context."""
    file = sweep()
    alike = [f"Otto is called Otto, verse {number}." for number in range(3)]  # The writer is shown these.
    said = ["My kiln is called Otto.", *alike, "After long talks at home: My kiln is called Bertha."]
    messages = [{"role": "user", "content": text} for text in said]
    messages[0]["id"] = "first"
    messages.append({"role": "assistant", "content": "Tick tock. " * 2000})
    (tmp_path / "logs.json").write_text(json.dumps([{"messages": messages}]))
    small = ("--set", "answerer.context_length=4096")
    (found,) = questions(file, "--count", 1, *small, "--json", code=1).json["questions"]

    assert (found["answer"], found["dropped"]) == ("Otto", "changed_later")
    assert not (tmp_path / "questions.csv").exists()


def test_a_failed_call_neither_keeps_nor_drops_and_is_asked_again(provider, questions, sweep, tmp_path):
    def failing(call):
        prompt = call.body["messages"][-1]["content"]
        is_writing_goat = prompt.startswith("{") and "goat" in prompt
        is_guessing_kiln = "(none)" in prompt and "kiln" in prompt
        return error(400, "Refused") if is_writing_goat or is_guessing_kiln else model(call)

    file, provider.script = sweep(), failing
    first = questions(file, "--json", code=1).json
    assert [each["conversation"] for each in first["questions"] if each["error"]] == ["kiln", "goat"]
    assert (first["kept"], sum(first["dropped"].values())) == (5, 2)

    calls, provider.script = provider.count(), model
    assert questions(file, "--json").json["kept"] == len(rows_of(tmp_path / "questions.csv")) == 7
    assert provider.count() - calls == 5 + 2  # The goat's draft and checks, and the kiln's missing check.


def test_writing_and_checking_share_the_budget_and_resume(provider, questions, sweep, tmp_path):
    priced = role(provider, "answerer", price={"input": 1, "output": 0})
    file = sweep(answerer=priced, judge={"model": "lexical"})
    for budget in (0.003, 0.005):  # The first stops the writing, and the second the checks.
        paused = questions(file, "--set", f"budget_usd={budget}", "--json", code=3).json
        assert 0 < paused["cost_usd"] <= budget and f"the budget of ${budget} " in paused["paused"]
        assert not (tmp_path / "questions.csv").exists()
        assert all(each["question"] for each in paused["questions"]) == (budget == 0.005)

    assert questions(file, "--set", "budget_usd=1", "--json").json["kept"] == 7
    assert len({call.digest for call in provider.calls}) == provider.count()


def test_another_count_or_answerer_and_back_again_pays_only_for_new_calls(provider, questions, sweep):
    file, writer = sweep(), ("--model", "writer")

    def asked(*more):
        return questions(file, *writer, *more, "--json").json["questions"]

    every, few = asked(), asked("--count", 4)
    assert len(few) == 4 and all(each in every for each in few)
    assert asked() == asked("--set", "answerer.model=other") == every
    shown = questions(file, *writer, "--set", "answerer.model=other").out
    assert "Kept 7 of 9" in shown and f"memsweep run {file} --set answerer.model=other" in shown
    assert len({call.digest for call in provider.calls}) == provider.count()


@pytest.mark.parametrize(
    ("sections", "arguments", "cause"),
    [
        ({"answerer": {"model": "extractive"}}, [], "needs a language model"),
        ({"benchmark": {"name": "sample"}}, [], "has its own questions"),
        ({"budget_usd": 1}, ["--model", "unlisted"], "its price under [answerer]"),
        ({}, ["-o", "questions.xlsx"], "name a .csv file"),
        ({}, ["-o", "absent/questions.csv"], "a folder that exists"),
    ],
)
def test_bad_input_is_refused_before_any_call(sections, arguments, cause, provider, questions, sweep):
    assert cause in questions(sweep(**sections), *arguments, code=2).err
    assert provider.count() == 0


def test_logs_in_place_of_a_sweep_file_get_the_way_to_one(questions, tmp_path):
    assert "init --preset own-logs" in questions(tmp_path / "export.zip", code=2).err


def chat(number, text):
    """As ChatGPT exports it."""
    mapping = {"root": {"id": "root", "message": None, "parent": None, "children": ["user"]}}
    for author, parent, said in (("user", "root", text), ("assistant", "user", "I will remember that.")):
        message = {
            "id": f"{author}-{number}",
            "author": {"role": author},
            "create_time": 1.7e9 + 9e4 * number,
        }
        message["content"] = {"content_type": "text", "parts": [said]}
        children = ["assistant"] if author == "user" else []
        mapping[author] = {"id": author, "message": message, "parent": parent, "children": children}
    return {"conversation_id": f"chat-{number}", "current_node": "assistant", "mapping": mapping}


def test_the_guide_goes_from_an_export_to_a_comparison_in_four_commands(alone, provider, tmp_path):
    things = [*THINGS, *(f"{thing}{number}" for thing in THINGS for number in range(3))]
    facts = [f"My {thing} is called {NAMES[at % 9]}." for at, thing in enumerate(things)]
    facts += [f"My {thing} is called {NAMES[at % 9 - 1]} now." for at, thing in enumerate(things) if at > 8]
    chatter = [f"Give my {thing} a name in {language}." for thing in things[4:16] for language in LANGUAGES]
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as export:
        chats = [chat(number, text) for number, text in enumerate([*facts, *chatter])]
        export.writestr("conversations.json", json.dumps(chats[::-1]))
        export.writestr("user.json", '{"id": "user-1"}')
    provider.script = model
    alone.start_workers(1, OPENAI_API_KEY=KEY)
    replacing = {"-o questions.csv\n": "-o questions.csv --workers 0\n"}
    variables = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY}
    ran = run_page("docs/start/chatgpt-export.md", alone, tmp_path, replacing, **variables)

    assert [each.command.split()[1] for each in ran] == ["init", "questions", "run", "compare"]
    few, many = (run["passed"] for run in alone.report("my-history")["runs"])
    assert few < many == len(rows_of(tmp_path / "questions.csv"))
