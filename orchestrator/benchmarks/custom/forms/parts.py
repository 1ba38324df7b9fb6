"""A message's content as text: the parts of OpenAI, Anthropic, Gemini, Bedrock and OpenTelemetry."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from models.errors import BadInput
from orchestrator.benchmarks.custom.chats import Said
from orchestrator.benchmarks.custom.forms import values
from orchestrator.benchmarks.custom.forms.form import THINKING, Reading
from orchestrator.files import cells, rows

# Types, as `values.plain` spells them.
_THINKING = ("thinking", "reasoning", "reasoningcontent")
_CALLS = ("tooluse", "call", "function", "executablecode")
_RESULTS = ("toolresult", "callresponse", "functionresponse", "calloutput", "codeexecutionresult")
_MEDIA = ("inlinedata", "filedata", "image", "document", "video")
_MARKERS = ("tokenbudget", "stepstart", "cachepoint")  # They stand for nothing that was said.
_ITEM = re.compile(
    "reasoning|(function|mcp|computer|code_interpreter|image_generation|apply_patch|(custom_)?tool"
    "|(local_)?shell|(web|file|tool)_search)_call(_output)?"
)


class Piece(NamedTuple):
    text: str
    is_text: bool = True
    is_result: bool = False


def said(role: str, content: Iterable[Piece], speaker: str | None = None, **known: Any) -> list[Said]:
    """One message, or several if it holds tools' results, which are not the speaker's words."""
    result: list[Said] = []
    for is_result, run in groupby(content, lambda piece: piece.is_result):
        pieces = list(run)
        text = "\n".join(piece.text for piece in pieces)
        if speaker and text and not is_result:
            text = f"{speaker}: {text}"
        has_text = any(piece.is_text and piece.text.strip() for piece in pieces)
        text = unicodedata.normalize("NFC", text)
        result.append(Said("tool" if is_result else role, text, has_text, continues=bool(result), **known))
    return result


def pieces(where: str, content: object, reading: Reading, *, exact: bool = False) -> Iterator[Piece]:
    """With `exact`, as memsweep's own form has always been read: empty parts stay, and thinking is marked."""
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            found = list(_of_object(where, part, reading, exact))
        else:
            found = [] if part is None else [Piece(values.as_text(part))]
        for piece in found:
            if exact or piece.text.strip():
                yield piece if exact else piece._replace(text=piece.text.replace("\u00a0", " "))


def call(written: object, *, exact: bool = False) -> Piece:
    """The tool's name and its arguments. With `exact`, the call's JSON as it was written."""
    shown = written.get("function", written) if isinstance(written, dict) else written
    if exact:
        return Piece(f"[tool call] {json.dumps(shown, ensure_ascii=False, default=str)}")
    shown = values.decoded(values.first(shown, "value") or shown)
    name = values.name(values.first(shown, "name", "tool_name", "type"))
    arguments = values.first(shown, "arguments", "input", "args", "action", "parameters", "code", "queries")
    words = (name, values.decoded(arguments)) if name or arguments else (shown,)
    return Piece(" ".join(["[tool call]", *map(values.as_text, filter(None, words))]))


def result(where: str, output: object, reading: Reading) -> Iterator[Piece]:
    """A tool may give text, parts, or any JSON."""
    if values.first(output, "type") in ("text", "json") and (inner := values.first(output, "value")):
        output = inner
    if _is_part(output) or (isinstance(output, list) and all(map(_is_part, output))):
        found = list(pieces(where, output, reading))
    else:
        found = [] if output is None else [Piece(values.as_text(output))]
    return (piece._replace(is_result=True) for piece in found if piece.text.strip())


def attached(name: str | None, reading: Reading) -> Piece:
    reading.left_out["attached files whose text is not in the log"] += 1
    return Piece(f"[file: {name}]" if name else "[file]", is_text=False)


def is_tool_item(kind: object) -> bool:
    """OpenAI's Responses API lists these beside the messages, with no role."""
    return isinstance(kind, str) and _ITEM.fullmatch(kind) is not None


def _is_part(value: object) -> bool:
    kind = values.first(value, "type")
    if kind is None:
        return isinstance(value, dict) and list(value) == ["text"]
    return isinstance(kind, str) and (kind.endswith(("text", "image", "image_url")) or kind == "document")


def _of_object(where: str, part: dict[str, Any], reading: Reading, exact: bool) -> Iterator[Piece]:
    fields = rows.of_record(where, part)
    label, body = cells.name(fields, "type") or cells.name(fields, "content_type"), part
    if label is None:  # Gemini and Bedrock give the type as a key.
        kinds = _THINKING + _CALLS + _RESULTS + _MEDIA + _MARKERS
        label = next((key for key in fields.cells if values.plain(key) in (*kinds, "functioncall")), None)
        body = fields.cells[label] if label else part
    kind = values.plain(label or "")
    is_thinking = kind.endswith(_THINKING) or part.get("thought") is True
    if is_thinking and not exact:
        reading.left_out[THINKING] += 1
    elif (text := _text(fields, kind)) is not None:
        yield Piece(text)
    elif kind.endswith(_CALLS):
        yield call(body)
    elif kind.endswith(_RESULTS):
        output = values.first(body, "content", "output", "response", "result", "value")
        yield from result(where, output, reading)
    elif label is None and not exact:
        yield Piece("" if "text" in values.keys(part) else values.as_text(part))
    elif label is None:
        raise BadInput(
            f'{where}: a part of its content has no type. Write {{"type": "text", "text": "..."}}.'
        )
    elif "text" in values.keys(part):
        yield Piece("")
    else:
        reading.left_out[THINKING if is_thinking else f"content parts of type {label[:60]}"] += 1
        if exact or kind not in _MARKERS:
            yield Piece(f"[{label}]", is_text=False)


def _text(fields: rows.Row, kind: str) -> str | None:
    part = dict(fields.cells)
    if isinstance(part.get("text"), dict) and isinstance(inner := values.first(part, "text.value"), str):
        return inner
    if text := cells.verbatim(fields, "text") or cells.verbatim(fields, "refusal"):
        return text
    if kind in ("text", "inputtext", "outputtext"):
        found = values.first(part, "value", "content")
    elif kind == "document" and values.first(part, "source.type") == "text":
        found = values.first(part, "source.data")
    else:
        found = part.get("transcript")
    return None if found is None else values.as_text(found)
