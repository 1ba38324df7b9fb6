"""Langfuse's traces and observations: a downloaded trace, the API's pages, and batch exports."""

from collections.abc import Iterator, Sequence
from typing import Any

from models.errors import BadInput
from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.benchmarks.custom.forms import exchanges, traces, values
from orchestrator.benchmarks.custom.forms.form import Form, Reading
from orchestrator.benchmarks.custom.forms.traces import Step, Trace
from orchestrator.benchmarks.custom.log_files import LogFile
from orchestrator.files import rows

HEADER = rows.Header((("id",), ("input",), ("output",)), "")
_OF_A_TRACE = {"sessionid", "userid", "projectid", "htmlpath", "observations", "bookmarked"}


def _is_mine(record: dict[str, Any]) -> bool:
    keys = values.keys(record)
    is_download = isinstance(record.get("trace"), dict) and "observations" in record
    is_trace = {"id", "timestamp"} <= keys and bool(keys & _OF_A_TRACE and keys & {"input", "observations"})
    return is_download or is_trace or {"id", "traceid", "type", "starttime"} <= keys


def _read(files: Sequence[LogFile], reading: Reading) -> Iterator[Chat]:
    traces.check_size(files)
    found: dict[str, Trace] = {}
    seen: set[tuple[str, str | None]] = set()
    for file in files:
        for where, value, *_ in file.records():
            for id, record in _flat(where, value):
                if (identity := (id, _observation_id(record))) in seen:  # Pages may overlap.
                    continue
                seen.add(identity)
                _add(found.setdefault(id, Trace(file.path, where)), where, record, reading)
    return traces.chats(found, reading)


def _flat(where: str, value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """A trace and its observations, or one observation, each with the trace's id."""
    top = values.first(value, "trace") or value
    if (id := values.name(values.first(top, "trace_id", "id"))) is None:
        raise BadInput(f"{where}: it has no id, so it is no Langfuse trace. Keep one form in a file.")
    yield id, top
    for holder in (value, top):
        yield from ((id, each) for each in values.objects(values.decoded(holder.get("observations"))))


def _observation_id(record: dict[str, Any]) -> str | None:
    is_observation = values.first(record, "type") is not None
    return values.name(record.get("id")) or values.as_text(record) if is_observation else None


def _add(trace: Trace, where: str, record: dict[str, Any], reading: Reading) -> None:
    trace.session = trace.session or values.name(values.first(record, "session_id"))
    trace.user = trace.user or values.name(values.first(record, "user_id"))
    trace.groups = trace.groups or reading.groups(record)
    kind = str(values.first(record, "type") or "TRACE").upper()
    is_root = kind in ("SPAN", "AGENT", "CHAIN") and not values.first(record, "parent_observation_id")
    if not (is_root or kind in ("TRACE", "GENERATION", "TOOL")):
        reading.left_out[traces.OTHER_STEPS] += 1
        return
    start = values.moment(where, values.first(record, "start_time", "timestamp"))
    end, output = values.moment(where, values.first(record, "end_time")), values.first(record, "output")
    if kind == "TOOL":
        trace.tools.append(Step(start, end, [], exchanges.tool_result(where, output)))
        return
    asked = exchanges.read(where, values.first(record, "input"), "user")
    step = Step(start, end, asked, exchanges.read(where, output, "assistant"))
    if values.first(record, "input") and not step.input:
        reading.left_out[traces.UNREAD] += 1
    if kind == "GENERATION":
        trace.calls.append(step)
    elif kind == "TRACE" and (step.input or step.output):
        trace.whole = step
    elif is_root:
        trace.roots.append(step)


FORM = Form("Langfuse traces", _is_mine, _read)
