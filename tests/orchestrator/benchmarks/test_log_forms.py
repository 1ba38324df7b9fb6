"""Exports, agents' transcripts, and the messages of the model providers."""

import json
from datetime import datetime

import pytest

from models.errors import BadInput
from orchestrator.benchmarks.custom.index import ChatIndex
from tests.saved_logs import chatgpt_chat, chatgpt_message, read, write

CALL = 'assistant: [tool call] find {"what": "glaze"}'
ARGUMENTS = {"what": "glaze"}


@pytest.fixture
def log(tmp_path):
    return lambda *records: write(tmp_path / "log.jsonl", *records)


def text(words, kind="text"):
    return {"type": kind, "text": words}


def test_chatgpts_tools_and_speech_are_read_and_what_the_user_never_saw_is_counted(log):
    spoken = {"content_type": "audio_transcription", "text": "Add it up."}
    chat = chatgpt_chat(
        "c",
        chatgpt_message(
            "user", content={"content_type": "user_editable_context", "user_profile": "A potter"}
        ),
        chatgpt_message("user", spoken, metadata={"attachments": [{"name": "costs.csv"}]}),
        chatgpt_message("assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Hm."}]}),
        chatgpt_message("assistant", content={"content_type": "code", "text": "1 + 1"}, recipient="python"),
        chatgpt_message("tool", content={"content_type": "execution_output", "text": "2"}),
        chatgpt_message("tool", content={"content_type": "hologram", "frames": 3}),
        chatgpt_message("assistant", "Two.\ue200cite\ue202turn0search1\ue201"),
    )
    said, left_out = read(log([chat]))

    assert said["c"] == [
        "user: Add it up.\n[file: costs.csv]",
        "assistant: [tool call] python 1 + 1",
        "tool: 2",
        "assistant: Two.",
    ]
    assert left_out == {
        "copies of the custom instructions": 1,
        "attached files whose text is not in the log": 1,
        "passages of the model's thinking": 1,
        "messages of type hologram": 1,
    }


def test_a_chatgpt_message_with_no_time_has_the_one_before_it(log):
    times = [None, 1709280000.0, 1709366400.0, None]
    chat = chatgpt_chat("c", *(chatgpt_message("user", "Hi", create_time=each) for each in times))
    undated = chatgpt_chat("d", chatgpt_message("user", "Hi"), create_time=1709452800.0)
    index = ChatIndex(log({"conversations": [chat, undated]}))

    assert [each.time.day for key in "cd" for each in index.messages(key)] == [1, 1, 2, 2, 3]


@pytest.mark.parametrize(("has_links", "right"), [(True, ["Hi", "New"]), (False, ["Hi", "New", "Old"])])
def test_with_no_current_node_the_newest_branch_is_read(log, has_links, right):
    nodes = {"Hi": (None, 1709280000), "New": ("Hi", 1709280009), "Old": ("Hi", 1709280005)}
    mapping = {
        words: {
            "parent": parent if has_links else None,
            "message": chatgpt_message("user", words, create_time=at),
        }
        for words, (parent, at) in nodes.items()
    }
    assert read(log({"mapping": mapping}))[0] == {"1": [f"user: {words}" for words in right]}


def test_a_claude_chat_follows_its_last_branch_and_gives_tools_their_own_messages(log):
    blocks = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "tool_use", "name": "find", "input": ARGUMENTS},
        {"type": "tool_result", "content": [text("Celadon")]},
        text("It is celadon."),
    ]
    messages = [
        {"uuid": "q", "parent_message_uuid": "root", "sender": "human", "text": "Which glaze?"},
        {"uuid": "old", "parent_message_uuid": "q", "sender": "assistant", "text": "No idea."},
        {"uuid": "a", "parent_message_uuid": "q", "sender": "assistant", "text": "Hm.", "content": blocks},
    ]
    said, left_out = read(path := log([{"uuid": "c", "chat_messages": messages}]))

    assert said["c"] == ["user: Which glaze?", CALL, "tool: Celadon", "assistant: It is celadon."]
    assert left_out["messages on abandoned branches"] == 1
    assert [each.source_id for each in ChatIndex(path).messages("c")] == ["q", "a", "a~2", "a~3"]


ASKED = {"role": "user", "content": "Which glaze?"}
ITEMS = [
    ASKED,
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "name": "find", "arguments": json.dumps(ARGUMENTS)},
    {"type": "function_call_output", "output": "Celadon"},
]
GEMINI = [
    {"role": "user", "parts": [{"text": "Which glaze?"}]},
    {
        "role": "model",
        "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "find", "args": ARGUMENTS}}],
    },
    {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": "Celadon"}}]},
]
SHAREGPT = [
    {"from": "human", "value": "Which glaze?"},
    {"from": "function_call", "value": json.dumps({"name": "find", "arguments": ARGUMENTS})},
    {"from": "observation", "value": "Celadon"},
]
BEDROCK = [
    {"role": "user", "content": [{"text": "Which glaze?"}]},
    {"role": "assistant", "content": [{"toolUse": {"name": "find", "input": ARGUMENTS}}]},
    {"role": "user", "content": [{"toolResult": {"content": [{"text": "Celadon"}]}}]},
]
LANGCHAIN = [
    {"type": "human", "data": {"content": "Which glaze?"}},
    {"type": "ai", "content": "", "tool_calls": [{"name": "find", "args": ARGUMENTS}]},
    {"id": ["langchain", "ToolMessage"], "kwargs": {"content": "Celadon"}},
]


@pytest.mark.parametrize("messages", [ITEMS, GEMINI, SHAREGPT, BEDROCK, LANGCHAIN])
@pytest.mark.parametrize("key", [None, "messages", "conversations", "contents", "input"])
def test_every_providers_messages_are_read_under_every_key(log, messages, key):
    said, _ = read(log({key: messages} if key else messages))
    assert said == {"1": ["user: Which glaze?", CALL, "tool: Celadon"]}


def test_sharegpts_system_prompt_and_chosen_reply_are_messages(log, caplog):
    record = {
        "system": "Be brief.",
        "conversations": SHAREGPT[:1],
        "chosen": {"from": "gpt", "value": "Blue."},
    }
    said, _ = read(log(record | {"rejected": {"from": "gpt", "value": "No."}}))

    assert said["1"] == ["system: Be brief.", "user: Which glaze?", "assistant: Blue."]
    assert "not read: 'rejected'" in caplog.text


def test_a_tools_result_beside_the_users_words_does_not_move_the_messages_numbers(log):
    both = {"role": "user", "content": [{"type": "tool_result", "content": "Celadon"}, text("Thanks.")]}
    found = ChatIndex(log({"messages": [both, ASKED]})).messages("1")
    assert [(each.source_id, each.role) for each in found] == [("1", "tool"), ("1~2", "user"), ("2", "user")]


@pytest.mark.parametrize(
    "lines",
    [[[ASKED], [ASKED] * 2], [[[ASKED], [ASKED] * 2]], [{"data": [ASKED]}, {"data": [ASKED] * 2}]],
    ids=["a list per line", "a list of lists", "wrapped"],
)
def test_each_list_of_messages_is_a_conversation(log, lines):
    said, _ = read(log(*lines))
    assert {key: len(each) for key, each in said.items()} == {"1": 1, "2": 2}


def line(id, kind, content, parent=None, session="s", **more):
    fixed = {"uuid": id, "parentUuid": parent, "sessionId": session, "timestamp": "2024-03-01T08:00:00Z"}
    return fixed | {"type": kind, "message": {"role": kind, "content": content}} | more


def test_claude_code_keeps_only_what_the_user_typed_as_the_users(log):
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "And the clay."}}
    said, left_out = read(
        log(
            {"type": "file-history-snapshot", "snapshot": {}},
            line("1", "user", "Caveat: ignore this.", isMeta=True),
            line("2", "user", "<command-name>/fire</command-name>\n<command-args>cone 6</command-args>"),
            line("3", "user", "<local-command-stdout>Fired.</local-command-stdout>"),
            line("4", "user", [text("<system-reminder>Be kind.</system-reminder>\nWhich glaze?")]),
            line("5", "user", "Search the shelves.", isSidechain=True),
            queued,
            line("6", "user", "This session is being continued.", isCompactSummary=True),
        )
    )
    assert said == {"s": ["user: /fire cone 6", "user: Which glaze?", "user: And the clay."]}
    assert sum(left_out.values()) == 6


def test_a_rewind_in_claude_code_drops_the_old_prompt_but_parallel_results_stay(log):
    def result(id):
        return line(id, "user", [{"type": "tool_result", "content": id}], "a")

    start = [line("a", "assistant", "Hello."), result("r1"), result("r2")]
    old = [line("old", "user", "Red.", "r2"), line("b", "assistant", "Red it is.", "old")]
    said, _ = read(log(*start, *old, line("new", "user", "Blue.", "r2")))
    assert said["s"] == ["assistant: Hello.", "tool: r1", "tool: r2", "user: Blue."]


def test_a_claude_code_session_that_goes_on_in_another_file_has_each_line_once(tmp_path):
    first = line("1", "user", "One.")
    write(tmp_path / "project" / "b.jsonl", first)
    write(tmp_path / "project" / "c.jsonl", first, line("3", "user", "Other.", session="t"))
    write(tmp_path / "project" / "a.jsonl", line("2", "user", "Two.", timestamp="2024-03-02T08:00:00Z"))

    assert read(tmp_path)[0] == {"s": ["user: One.", "user: Two."], "t": ["user: Other."]}


def test_codex_leaves_out_its_own_context_rolled_back_turns_and_sub_agents(log):
    def item(role, *texts):
        content = [text(each, "input_text") for each in texts]
        return {"type": "response_item", "payload": {"type": "message", "role": role, "content": content}}

    said, left_out = read(
        log(
            {"type": "session_meta", "timestamp": "2024-03-01T08:00:00Z", "payload": {"id": "s"}},
            item("developer", "Ask first."),
            item("user", "# AGENTS.md instructions for /studio", "Which glaze?"),
            item("user", "Red."),
            item("assistant", "Red it is."),
            {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
            {
                "type": "response_item",
                "payload": {"type": "custom_tool_call", "name": "find", "input": ARGUMENTS},
            },
            {"type": "session_meta", "payload": {"id": "t", "source": {"subagent": "review"}}},
            item("user", "Review this."),
        )
    )
    assert said == {"s": ["user: Which glaze?", CALL]}
    assert (left_out["messages on abandoned branches"], left_out["messages of sub-agents"]) == (2, 1)


def test_an_early_codex_rollout_has_bare_items_and_one_time(log):
    header = {"id": "s", "timestamp": "2024-03-01T08:00:00Z", "instructions": None}
    found = ChatIndex(log(header, {"record_type": "state"}, *ITEMS)).messages("s")
    assert [(each.role, each.time) for each in found] == [
        (role, datetime(2024, 3, 1, 8)) for role in ("user", "assistant", "tool")
    ]


def test_gemini_cli_has_a_tools_result_inside_its_call(log):
    call = {"name": "find", "args": ARGUMENTS, "result": GEMINI[2]["parts"]}
    messages = [
        {"type": "info", "content": "Signed in."},
        {"type": "user", "content": "Which glaze?"},
        {"type": "gemini", "content": "", "toolCalls": [call]},
    ]
    said, _ = read(log({"sessionId": "s", "projectHash": "p", "messages": messages}))
    assert said == {"s": ["user: Which glaze?", CALL, "tool: Celadon"]}


def test_gemini_clis_lines_are_replayed(log):
    said, _ = read(
        log(
            {"sessionId": "s", "projectHash": "p"},
            {"id": "1", "type": "gemini", "content": "Hel"},
            {"$set": {"lastUpdated": "2024-03-01"}},
            {"id": "1", "type": "gemini", "content": "Hello."},
            {"id": "2", "type": "user", "content": "Red."},
            {"id": "3", "type": "gemini", "content": "Red it is."},
            {"$rewindTo": "2"},
            {"id": "4", "type": "user", "content": "Blue."},
        )
    )
    assert said == {"s": ["assistant: Hello.", "user: Blue."]}


def test_a_pi_session_is_read_along_the_branch_of_its_last_entry(log):
    def entry(id, parent, role, content):
        return {
            "type": "message",
            "id": id,
            "parentId": parent,
            "message": {"role": role, "content": content},
        }

    said, _ = read(
        log(
            {"type": "session", "id": "s"},
            entry("1", None, "user", "Which glaze?"),
            entry("2", "1", "assistant", "No idea."),
            entry("3", "1", "assistant", [{"type": "toolCall", "name": "find", "arguments": ARGUMENTS}]),
            entry("4", "3", "toolResult", [text("Celadon")]),
        )
    )
    assert said == {"s": ["user: Which glaze?", CALL, "tool: Celadon"]}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"instruction": "Add.", "output": "2"}, "(?s)the keys 'instruction', 'output'.*a ChatGPT export"),
        ([], "It has no record"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "words": "Hi"}]}]}, "no text was read"),
        ({"conversations": [{"from": "human", "value": ""}]}, "no text was read.*empty messages: 1"),
        (line("1", "user", "Search.", isSidechain=True), "no text was read.*sub-agents: 1"),
        ({"uuid": "c", "chat_messages": [{"text": "Hi"}]}, "conversation 'c': chat_messages.0.sender"),
        ([{"messages": [ASKED]}, {"messages": "[" * 70 + "]" * 70}], "messages must be a list"),
        ({"conversations": [*SHAREGPT, {"value": "Hi"}]}, "message 4: it has no role"),
    ],
)
def test_what_cannot_be_read_is_refused_with_what_was_found(log, record, cause):
    with pytest.raises(BadInput, match=cause):
        read(log(record))


def codex(key, *texts, **header):
    items = [
        {"type": "response_item", "payload": {"role": "user", "content": [text(each)]}} for each in texts
    ]
    return [{"type": "session_meta", "payload": {"id": key} | header}, *items]


def event(kind, **data):
    return {"type": kind, "data": data}


TRANSCRIPTS = [
    [line("1", "user", "One."), line("2", "user", "Two.")],
    codex("s", "One.", "Two."),
    [event("session.start", sessionId="s")]
    + [
        event("hook.start", hookType="userPromptSubmitted", input={"prompt": each})
        for each in ("One.", "Two.")
    ],
    [{"type": "session", "id": "s"}]
    + [{"type": "message", "message": ASKED | {"content": each}} for each in ("One.", "Two.")],
    [{"sessionId": "s", "projectHash": "p"}]
    + [{"type": "user", "content": each} for each in ("One.", "Two.")],
    [event("session.start", sessionId="s")]
    + [event("user.message", content=each) for each in ("One.", "Two.")],
]


@pytest.mark.parametrize("records", TRANSCRIPTS)
@pytest.mark.parametrize("place", [0, 1, 9])
@pytest.mark.parametrize("broken", ['{"type": "us', '{"type":', "noise"])
def test_a_transcripts_broken_line_is_counted_and_the_rest_is_read(tmp_path, records, place, broken):
    lines = list(map(json.dumps, records))
    lines.insert(place, broken)
    (path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    said, left_out = read(path)
    assert (said, left_out["lines that are cut off or not JSON"]) == ({"s": ["user: One.", "user: Two."]}, 1)


def test_copilot_cli_gives_tools_their_own_messages_and_leaves_out_sub_agents(log):
    said, _ = read(
        log(
            event("session.start", sessionId="s"),
            event("user.message", content="Which glaze?", transformedContent="Today is Monday. Which glaze?"),
            event("assistant.message", content="", toolRequests=[{"name": "find", "arguments": ARGUMENTS}]),
            event("assistant.message", content="Looking.", parentToolCallId="1"),
            event("tool.execution_complete", result={"content": "Celadon"}),
        )
    )
    assert said == {"s": ["user: Which glaze?", CALL, "tool: Celadon"]}


@pytest.mark.parametrize(
    "records",
    [
        [line("1", "user", "Hi, Oslo\n<system-reminder>Be kind.</system-reminder>\n")],
        [
            line("1", "user", None, message=GEMINI[0] | {"parts": [{"text": "Hi, Oslo"}]}),
            line("2", "user", "A task ended.", subtype="notification"),
        ],
        codex("s", "<user_shell_command>ls</user_shell_command>", '<goal_context id="1">Go on.', "Hi, Oslo"),
        codex("s", "# Context from my IDE setup:\nkiln.py\n## My request for Codex:\nHi, Oslo\n"),
        [chatgpt_chat("s", chatgpt_message("user", 'Hi, \ue200entity\ue202["city","Oslo",0]\ue201'))],
        [{"role": "user", "message": {"content": [text("Hi, Oslo")]}}, {"type": "turn_ended"}],
    ],
    ids=["Claude Code", "Qwen Code", "Codex", "Codex in an editor", "ChatGPT", "Cursor"],
)
def test_what_a_program_puts_around_the_users_words_is_not_read(log, records):
    assert list(read(log(*records))[0].values()) == [["user: Hi, Oslo"]]


def forks_of_chatgpt(folder):
    def chat(key, day, words):
        messages = chatgpt_message("user", "One.", create_time=1709280000), chatgpt_message("user", words)
        messages[1]["create_time"] = f"2024-03-0{day}"
        return chatgpt_chat("old", *messages, conversation_id=key, create_time=f"2024-03-0{day}")

    write(folder / "conversations.json", [chat("new", 3, "Three."), chat("old", 2, "Two.")])


def forks_of_claude_code(folder):
    for key, day, words in (("new", 3, "Three."), ("old", 2, "Two.")):
        own = line(key, "user", words, session=key, timestamp=f"2024-03-0{day}")
        write(folder / f"{key}.jsonl", line("1", "user", "One.", session=key), own)


def forks_of_codex(folder):
    write(folder / "rollout-1.jsonl", *codex("old", "One.", "Two."))
    write(folder / "rollout-2.jsonl", *codex("new", "One.", "Three.", forked_from_id="old"))


@pytest.mark.parametrize("save", [forks_of_chatgpt, forks_of_claude_code, forks_of_codex])
def test_a_fork_is_whole_on_its_own_and_repeats_nothing_in_a_history(tmp_path, save):
    save(tmp_path)
    said, left_out = read(tmp_path, group_by="all")

    assert said == {"all": ["user: One.", "user: Two.", "user: Three."]}
    assert left_out == {"messages that a fork copied from another chat": 1}
    assert read(tmp_path)[0] == {"old": ["user: One.", "user: Two."], "new": ["user: One.", "user: Three."]}
