"""OpenTelemetry's spans, in the GenAI conventions, their earlier versions, and OpenInference."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.benchmarks.custom.forms import exchanges, spans, traces, values
from orchestrator.benchmarks.custom.forms.form import Form, Reading
from orchestrator.benchmarks.custom.forms.spans import Span
from orchestrator.benchmarks.custom.forms.traces import Step, Trace
from orchestrator.benchmarks.custom.log_files import LogFile

# A model call's input and output. Two libraries may record one call, so a trace uses only its first pair.
_CALLS = (
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("llm.input_messages", "llm.output_messages"),
    ("gen_ai.prompt", "gen_ai.completion"),
    ("events.input", "events.output"),
    ("ai.prompt.messages", "ai.response.text"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
)
_WHOLE_TURNS = (
    ("input.value", "output.value"),
    ("langfuse.trace.input", "langfuse.trace.output"),
    ("langfuse.observation.input", "langfuse.observation.output"),
    ("traceloop.entity.input", "traceloop.entity.output"),
)
_RESULTS = ("gen_ai.tool.call.result", "output.value", "message")
_SESSIONS = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
    "ai.telemetry.metadata.sessionId",
    "gcp.vertex.agent.session_id",
)
_USERS = ("user.id", "enduser.id", "langfuse.user.id", "traceloop.association.properties.user_id")


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    traces.check_size(files)
    found: dict[str, Trace] = {}
    calls: dict[str, dict[int, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        for where, record, *_ in file.records():
            reading.left_out["records that hold no span"] += not _has_spans(record)
            for span in spans.found_in(record):
                id = span.trace or str(len(found) + 1)
                _add(found.setdefault(id, Trace(file.path, where)), calls[id], where, span, reading)
    for id, by_convention in calls.items():
        found[id].calls = by_convention.pop(min(by_convention, default=0), [])
        reading.left_out["model calls that a second library recorded"] += sum(
            map(len, by_convention.values())
        )
    return traces.chats(found, reading)


def _add(trace: Trace, calls: dict[int, list[Step]], where: str, span: Span, reading: Reading) -> None:
    attributes = values.Keyed(span.attributes)
    trace.session = trace.session or values.name(values.first(attributes, *_SESSIONS))
    trace.user = trace.user or values.name(values.first(attributes, *_USERS))
    trace.groups = trace.groups or reading.groups(attributes) or reading.groups({"user_id": trace.user})
    kind = values.first(attributes, "gen_ai.operation.name", "openinference.span.kind")
    if kind in ("execute_tool", "TOOL"):
        result = exchanges.tool_result(where, values.first(attributes, *_RESULTS))
        trace.tools.append(Step(values.moment(where, span.start), values.moment(where, span.end), [], result))
    elif call := _step(where, span, _CALLS, reading):
        (trace.roots if span.is_root and kind == "invoke_agent" else calls[call[0]]).append(call[1])
    elif span.is_root and (whole := _step(where, span, _WHOLE_TURNS, reading)):
        trace.roots.append(whole[1])
    else:
        reading.left_out[traces.OTHER_STEPS] += 1


def _has_spans(record: object) -> bool:
    return next(spans.found_in(record), None) is not None


def _step(
    where: str, span: Span, conventions: Sequence[tuple[str, str]], reading: Reading
) -> tuple[int, Step] | None:
    """With the place of its convention in the list."""
    attributes = span.attributes | _from_events(span)
    for rank, names in enumerate(conventions):
        given, returned = (_unprefixed(spans.nested(attributes, name)) for name in names)
        asked = exchanges.read(where, given, "user")
        replied = exchanges.read(where, returned, "assistant")
        if values.decoded(given) and not asked:
            reading.left_out[traces.UNREAD] += 1
        if asked or replied:
            asked = asked or exchanges.read(where, attributes.get("input.value"), "user")
            system = exchanges.read(where, attributes.get("gen_ai.system_instructions"), "system")
            start, end = values.moment(where, span.start), values.moment(where, span.end)
            return rank, Step(start, end, system + asked, replied)
    return None


def _from_events(span: Span) -> dict[str, Any]:
    """For a time, the conventions had an event for each message."""
    asked = [
        {"role": name.split(".")[1]} | _with_content_decoded(event)
        for name, event in span.events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]
    replies = [_with_content_decoded(event) for name, event in span.events if name == "gen_ai.choice"]
    return {"events.input": asked, "events.output": [{"role": "assistant"} | each for each in replies]}


def _with_content_decoded(event: dict[str, Any]) -> dict[str, Any]:
    written = spans.nested(event, "message") or event.get("content")
    content = values.decoded(written)
    if values.first(content, "role", "content", "tool_calls"):
        return dict(content)
    return {"content": content if values.objects(content) else written, "tool_calls": event.get("tool_calls")}


def _unprefixed(value: Any) -> Any:
    """OpenInference puts each message, part and call under a key that names its kind."""
    if not (records := values.objects(value)):
        return value
    result = []
    for record in records:
        for kind in ("message", "message_content", "tool_call"):
            if record and all(key.split(".")[0] == kind for key in record):
                inner = spans.nested(record, kind)
                record = inner if isinstance(inner, dict) else record
        lists = {"content": record.get("contents"), "tool_calls": record.get("tool_calls")}
        result.append(record | {key: _unprefixed(each) for key, each in lists.items() if each})
    return result


FORM = Form("OpenTelemetry spans", _has_spans, _read)
