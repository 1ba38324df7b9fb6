"""A small log of each form, with a sweep file and one question."""

from datetime import datetime
from pathlib import Path

import pytest

from orchestrator.benchmarks import catalog
from orchestrator.planning import sweep_reader
from tests.saved_logs import read

CASES = Path(__file__).with_name("cases")
FACT = "The kiln is named Bertha."
TOLD = [f"user: {FACT}", "assistant: Noted."]
EIGHT = datetime(2024, 3, 1, 8)
# The conversation's key, its first message's time, and its messages.
RIGHT = {
    "log-anthropic-blocks": (
        "1",
        None,
        [
            "user: Look up what the kiln is named.",
            'assistant: [thinking]\n[tool call] equipment {"kind": "kiln"}',
            f"tool: {FACT}",
            "assistant: Found it.",
        ],
    ),
    "log-bare-messages": ("1", None, TOLD),
    "log-chatgpt-export": (
        "c-1",
        EIGHT.replace(second=40),
        [f"user: [image_asset_pointer]\n{FACT}", TOLD[1]],
    ),
    "log-claude-code": (
        "s-1",
        EIGHT,
        [
            "user: Read notes.txt",
            'assistant: [tool call] Read {"file_path": "notes.txt"}',
            f"tool: {FACT}",
            "assistant: Done.",
        ],
    ),
    "log-claude-export": (
        "c-1",
        EIGHT.replace(second=1),
        [f"user: See my list.\n[file: list.txt]\n{FACT}", "assistant: Read it."],
    ),
    "log-codex": (
        "s-1",
        EIGHT,
        [
            TOLD[0],
            'assistant: [tool call] shell {"command": ["ls"]}',
            "tool: notes.txt",
            TOLD[1],
        ],
    ),
    "log-function-call": (
        "1",
        None,
        [
            "user: Save the name of the kiln.",
            r'assistant: [tool call] {"name": "save", "arguments": "{\"note\": \"' + FACT + r'\"}"}',
            "function: ok",
        ],
    ),
    "log-langfuse-trace": ("s-1", EIGHT, TOLD),
    "log-otel": ("s-1", EIGHT, TOLD),
    "log-parts-value": ("1", None, [TOLD[0], "assistant: [reasoning]\nNoted."]),
    "log-row-a-message": ("c-1", EIGHT, [f"user: Hello,\nagain. {FACT}", TOLD[1]]),
    "log-sharegpt": ("c-1", None, TOLD),
    "log-speaker-names": (
        "1",
        None,
        ["user: Ines: My kiln is named Bertha.", "user: Tomas: My kiln is named Otto."],
    ),
}


@pytest.mark.parametrize("case", sorted(each.name for each in CASES.iterdir()))
def test_a_case_gives_its_messages_and_its_question(case):
    (chosen,) = catalog.load(sweep_reader.read(CASES / case / "sweep.toml").benchmark)
    messages = chosen.conversation.messages

    said = [f"{each.role}: {each.content}" for each in messages]
    assert (chosen.conversation.key, messages[0].time, said) == RIGHT[case]
    assert len(chosen.questions) == 1


def test_an_answer_that_only_a_tools_result_holds_is_found(memsweep):
    memsweep.run(CASES / "log-anthropic-blocks" / "sweep.toml")
    assert memsweep.report("log-anthropic-blocks")["pass_rate"] == 1


def test_joining_a_stored_sweeps_chats_does_not_score_a_question_twice(memsweep):
    memsweep.run(file := CASES / "log-row-a-message" / "sweep.toml")
    refusal = memsweep("submit", file, "--set", "benchmark.group_by=all", code=2).err
    assert "c-1_q1 is in a new conversation" in refusal and "--revise" in refusal


def test_plan_says_the_form_and_what_was_left_out_even_with_no_questions(memsweep):
    file = CASES / "log-chatgpt-export" / "sweep.toml"
    found = "Read as a ChatGPT export: 1 conversation, 2 messages."

    printed = " ".join(memsweep("plan", file).out.split())
    assert found in printed and "messages on abandoned branches 2" in printed
    assert memsweep("plan", file, "--json").json["logs"]["left_out"]["hidden messages"] == 1
    refusal = " ".join(memsweep("plan", file, "--set", "benchmark.questions=none.csv", code=2).err.split())
    assert refusal.index(found) < refusal.index("hidden messages: 1") < refusal.index("memsweep questions")


def test_a_log_that_was_copied_from_a_chat_keeps_its_keys(tmp_path):
    original = CASES / "log-claude-code" / "session.jsonl"
    (copy := tmp_path / "copy").write_text(f"```json\n{original.read_text()}```\n")
    assert read(copy) == read(original)
