"""Langfuse's traces and OpenTelemetry's spans, in which every model call repeats the history."""

import csv
import json

import pytest

from models.errors import BadInput
from orchestrator.files import text
from tests.saved_logs import read, write

CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": '{"what": "glaze"}'}}]}
SHOWN = 'assistant: [tool call] find {"what": "glaze"}'


def talk(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(texts)]


def shown(*texts):
    return [f"{each['role']}: {each['content']}" for each in talk(*texts)]


def at(second):
    return f"2024-03-01T08:00:{second:02}Z"


def trace(second, given=None, returned=None, **more):
    fixed = {"id": f"t{second}", "timestamp": at(second), "sessionId": "s"}
    return fixed | {"input": given, "output": returned} | more


def generation(of, second, given, returned, kind="GENERATION"):
    fixed = {"id": f"o{second}", "traceId": f"t{of}", "type": kind, "startTime": at(second)}
    return fixed | {"input": given, "output": returned}


@pytest.mark.parametrize("window", [1, 3, 99], ids=["no history", "sliding window", "whole history"])
def test_the_history_counts_once_but_a_word_said_twice_counts_twice(tmp_path, window):
    texts = ["Fire it?", "Sure?", "yes", "Cone 6?", "yes", "Sure?"]
    turns = [trace(n, talk(*texts[:n])[-window:], texts[n]) for n in (5, 3, 1)]
    assert read(write(tmp_path / "page.json", {"data": turns, "meta": {}}))[0] == {"s": shown(*texts)}


def test_traces_with_no_session_are_one_chat_where_one_continues_another(tmp_path):
    inputs = {1: talk("A"), 2: talk("X"), 3: talk("A", "reply 1", "B")}
    turns = [trace(n, given, f"reply {n}", sessionId=None) for n, given in inputs.items()]
    said, _ = read(write(tmp_path / "traces.jsonl", *turns))
    assert said == {"t1": shown("A", "reply 1", "B", "reply 3"), "t2": shown("X", "reply 2")}


def test_inner_prompts_are_not_the_users_words_but_tools_are_kept_across_files(tmp_path):
    prompt = talk("Context: none. Question: Which glaze?")
    calls = [
        generation(1, 2, talk("Is this safe?"), "SAFE"),
        generation(1, 3, prompt, CALL),
        generation(1, 4, {}, "Celadon", "TOOL"),
        generation(1, 5, [*prompt, CALL, {"role": "tool", "content": "Celadon"}], "It is celadon."),
    ]
    write(tmp_path / "observations.jsonl", *calls, calls[0])
    write(tmp_path / "traces.jsonl", trace(1, {"question": "Which glaze?"}, {"answer": "It is celadon."}))
    said, left_out = read(tmp_path)

    assert said == {"s": ["user: Which glaze?", SHOWN, "tool: Celadon", "assistant: It is celadon."]}
    assert left_out["model calls inside a turn, apart from their tool calls"] == 3


def test_a_step_that_encloses_another_has_its_prompt_before_and_its_reply_after(tmp_path):
    steps = [generation(1, 2, talk("A"), "C") | {"endTime": at(9)}, generation(1, 3, {}, "B", "TOOL")]
    assert read(write(tmp_path / "steps.json", steps))[0] == {"t1": ["user: A", "tool: B", "assistant: C"]}


def test_one_trace_may_hold_several_turns(tmp_path):
    calls = [generation(1, 2, talk("A"), "B"), generation(1, 3, talk("A", "B", "C"), "D")]
    said, _ = read(write(tmp_path / "trace.json", trace(1, "A", "D", observations=calls)))
    assert said == {"s": shown("A", "B", "C", "D")}


def test_a_prompt_that_comes_back_without_its_context_is_not_added_again(tmp_path):
    turns = [trace(1, talk("Context. A"), "B"), trace(2, talk("A", "B", "Context. C"), "D")]
    assert read(write(tmp_path / "traces.json", turns))[0] == {
        "s": shown("Context. A", "B", "Context. C", "D")
    }


def test_langfuses_csv_export_is_grouped_by_its_users(tmp_path):
    with (path := tmp_path / "traces.csv").open("w") as file:
        turns = [trace(n, json.dumps(talk(f"Q{n}")), f"A{n}", sessionId=n, userId="ines") for n in (2, 1)]
        csv.writer(file).writerows([turns[0], *(each.values() for each in turns)])
    assert read(path, group_by="user_id")[0] == {"ines": shown("Q1", "A1", "Q2", "A2")}


def test_traces_are_held_together_so_their_files_have_one_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_HELD", 1000)
    for number in range(3):
        write(tmp_path / f"{number}.json", trace(number, "x" * 400, "y"))
    with pytest.raises(BadInput, match="with the other files of traces: it is over the limit"):
        read(tmp_path)


def parts(role, *each):
    return json.dumps([{"role": role, "parts": each}])


ARGUMENTS = '{"what": "glaze"}'
CONVENTIONS = {
    "GenAI": {
        "gen_ai.input.messages": parts("user", {"type": "text", "content": "Which glaze?"}),
        "gen_ai.output.messages": parts(
            "assistant", {"type": "tool_call", "name": "find", "arguments": ARGUMENTS}
        ),
    },
    "numbered": {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Which glaze?",
        "gen_ai.completion.0.tool_calls.0.name": "find",
        "gen_ai.completion.0.tool_calls.0.arguments": ARGUMENTS,
    },
    "OpenInference": {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.type": "text",
        "llm.input_messages.0.message.contents.0.message_content.text": "Which glaze?",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "find",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    },
    "Phoenix": {
        "llm.input_messages": [{"message.role": "user", "message.content": "Which glaze?"}],
        "llm.output_messages": [
            {
                "message.role": "assistant",
                "message.tool_calls": [
                    {"tool_call.function.name": "find", "tool_call.function.arguments": ARGUMENTS}
                ],
            }
        ],
    },
}


def typed(value):
    if isinstance(value, dict):
        return {
            "kvlistValue": {"values": [{"key": key, "value": typed(each)} for key, each in value.items()]}
        }
    return (
        {"arrayValue": {"values": list(map(typed, value))}}
        if isinstance(value, list)
        else {"stringValue": value}
    )


def otlp(attributes):
    span = {"traceId": "t", "spanId": "1", "attributes": typed(attributes)["kvlistValue"]["values"]}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def jaeger(attributes):
    tags = [{"key": key, "value": value} for key, value in attributes.items()]
    return {
        "data": [{"spans": [{"traceID": "t", "spanID": "1", "startTime": 1709280000000000, "tags": tags}]}]
    }


def console(attributes, **more):
    return {"context": {"trace_id": "t", "span_id": "1"}, "attributes": attributes} | more


def frame(attributes):
    return {"context.trace_id": "t", "context.span_id": "1"} | {
        f"attributes.{k}": v for k, v in attributes.items()
    }


@pytest.mark.parametrize("layout", [otlp, jaeger, console, frame])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_convention_is_read_in_every_layout(tmp_path, layout, convention):
    path = write(tmp_path / "spans.json", layout(CONVENTIONS[convention] | {"session.id": "s"}))
    assert read(path)[0] == {"s": ["user: Which glaze?", SHOWN]}


def test_messages_may_be_events_and_a_tools_span_is_not_the_assistant(tmp_path):
    def event(name, **attributes):
        return {"name": f"gen_ai.{name}", "attributes": attributes}

    asked = event("user.message", content='[{"text": "Which glaze?"}]')
    call = console({}, start_time=at(1), events=[asked, event("choice", message=json.dumps(CALL))])
    tool = console(
        {"gen_ai.operation.name": "execute_tool"},
        start_time=at(2),
        events=[event("choice", message="Celadon")],
    )
    assert read(write(tmp_path / "spans.jsonl", tool, call))[0] == {
        "t": ["user: Which glaze?", SHOWN, "tool: Celadon"]
    }


def test_numbered_messages_go_past_ten_in_order_and_take_the_session_of_their_trace(tmp_path):
    texts = [str(number) for number in range(11)]
    flat = {f"gen_ai.prompt.{n}.{key}": each[key] for n, each in enumerate(talk(*texts)) for key in each}
    spans = [
        console(dict(sorted(flat.items())), parent_id="0"),
        console({"session.id": "s", "user.id": "ines"}),
    ]
    path = write(tmp_path / "spans.json", spans)

    assert read(path)[0] == {"s": shown(*texts)}
    assert list(read(path, group_by="user_id")[0]) == ["ines"]


def test_spans_that_were_recorded_without_content_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"no text was read.*OpenTelemetry"):
        read(write(tmp_path / "spans.json", otlp({"gen_ai.request.model": "m"})))


def test_a_sub_agents_prompt_is_not_the_users(tmp_path, caplog):
    steps = [
        generation(1, 1, talk("Which glaze?"), CALL) | {"endTime": at(2)},
        generation(1, 3, {}, "Celadon", "TOOL") | {"endTime": at(6)},
        generation(1, 4, talk("Search the shelves."), "Celadon") | {"endTime": at(5)},
    ]
    said, _ = read(write(tmp_path / "steps.json", steps))
    assert (said, caplog.text) == ({"t1": ["user: Which glaze?", SHOWN, "tool: Celadon"]}, "")


@pytest.mark.parametrize(
    ("records", "warning"),
    [
        ([generation(1, 1, "A", "B"), generation(1, 2, "Rate B.", "Good")], "a trace has several prompts"),
        ([trace(1, "A", "B", userId="a"), trace(2, "C", "D", userId="b")], "several values of user_id"),
    ],
)
def test_words_that_may_not_be_the_users_come_with_a_warning(tmp_path, caplog, records, warning):
    read(write(tmp_path / "traces.json", records))
    assert warning in caplog.text
