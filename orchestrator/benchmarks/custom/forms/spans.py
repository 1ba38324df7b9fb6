"""OpenTelemetry's spans, out of the layouts of OTLP, Tempo, Jaeger, Phoenix and the console exporter."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from orchestrator.benchmarks.custom.forms import values


class Span(NamedTuple):
    trace: str | None
    is_root: bool
    start: object
    end: object
    attributes: dict[str, Any]  # By their whole dotted names. Those of the resource and the events too.
    events: list[tuple[str, dict[str, Any]]]


def found_in(record: object, inherited: dict[str, Any] | None = None) -> Iterator[Span]:
    if not isinstance(record, dict):
        return
    resource = (inherited or {}) | _attributes(values.first(record, "resource.attributes"))
    holders = ("resource_spans", "batches", "scope_spans", "instrumentation_library_spans", "spans")
    if (inner := values.first(record, *holders, "trace.resource_spans", "result.resource_spans")) is not None:
        for each in values.objects(inner):
            yield from found_in(each, resource)
        return
    if values.first(record, "span_id", "context.span_id") is None:
        return
    own = _attributes(values.decoded(values.first(record, "attributes", "tags")))
    own |= _attributes({key[11:]: each for key, each in record.items() if key.startswith("attributes.")})
    events = [
        (str(each.get("name")), _attributes(each.get("attributes")))
        for each in values.objects(values.first(record, "events"))
    ]
    yield Span(
        values.name(values.first(record, "trace_id", "context.trace_id")),
        values.first(record, "parent_span_id", "parent_id", "parent_span_context", "references") is None,
        _time(values.first(record, "start_time_unix_nano", "start_time", "timestamp")),
        _time(values.first(record, "end_time_unix_nano", "end_time")),
        resource | {key: value for _, found in events for key, value in found.items()} | own,
        events,
    )


def nested(attributes: dict[str, Any], prefix: str) -> Any:
    """The value at `prefix`, or the lists and objects that names such as prefix.0.role spell out."""
    below = {
        key[len(prefix) + 1 :]: value for key, value in attributes.items() if key.startswith(f"{prefix}.")
    }
    return attributes[prefix] if prefix in attributes else _tree(below, 8) if below else None


def _tree(flat: dict[str, Any], levels: int) -> Any:
    if "" in flat or not levels:
        return flat.get("", flat)
    branches: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        branches.setdefault(head, {})[rest] = value
    if numbers := [head for head in branches if head.isdecimal() and len(head) < 10]:
        return [_tree(branches[head], levels - 1) for head in sorted(numbers, key=int)]
    return {head: _tree(branch, levels - 1) for head, branch in branches.items()}


def _attributes(written: object, prefix: str = "") -> dict[str, Any]:
    if not isinstance(written, dict):
        return {str(pair.get("key")): _value(pair.get("value")) for pair in values.objects(written)}
    flat: dict[str, Any] = {}
    for key, value in written.items():
        if isinstance(value, dict) and key != "value":
            flat |= _attributes(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat


def _value(value: object) -> object:
    """OTLP wraps each value in the name of its type."""
    if not isinstance(value, dict):
        return value
    if "arrayvalue" in values.keys(value):
        return list(map(_value, values.objects(values.first(value, "array_value.values"))))
    if "kvlistvalue" in values.keys(value):
        return _attributes(values.objects(values.first(value, "kvlist_value.values")))
    return next(iter(value.values()), None)


def _time(value: object) -> object:
    """JavaScript's exporters write seconds and nanoseconds as a pair."""
    return f"{value[0]}.{value[1]!s:0>9}" if isinstance(value, list) and len(value) == 2 else value
