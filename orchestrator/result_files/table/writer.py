"""Runs as a table, with a row per question.

Without `measurements`, two runs that had the same replies from the models export the same bytes.
"""

import csv
import io
import json
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from models.results import ORDER_ITEM, ORDER_NAME, Outcome, RunResults, Usage
from orchestrator.analysis.retrieval import match
from orchestrator.rendering.text import visible

_ROW_GROUP = 10_000


def to_jsonl(runs: Sequence[RunResults], measurements: bool = False) -> bytes:
    rows = (row | {"verdicts": _verdicts(outcome)} for row, outcome in _rows(runs, measurements))
    file = io.BytesIO()
    file.writelines(f"{json.dumps(row)}\n".encode() for row in rows)
    return file.getvalue()


def to_csv(runs: Sequence[RunResults], measurements: bool = False) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerows(row.keys() for row, _ in islice(_rows(runs, measurements), 1))
    writer.writerows(map(spreadsheet_cell, row.values()) for row, _ in _rows(runs, measurements))
    return file.getvalue().encode()


def to_parquet(runs: Sequence[RunResults], measurements: bool = False) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet

    # Types are declared, so that the files of two runs agree where one has a column of nulls.
    def kind(name: str) -> Any:
        if name.endswith(("_tokens", "_calls", "repeat")):
            return pa.int64()
        if name.endswith(("score", "probability", "recall", "_ms", "_usd")):
            return pa.float64()
        return pa.bool_() if name == "passed" else pa.string()

    keys = ["item", "score", "reason", "error"]
    if any(each.probability is not None for run in runs for o in run.outcomes for each in o.verdicts):
        keys.append("probability")
    verdict = pa.struct([(name, kind(name)) for name in keys])

    def rows() -> Iterator[dict[str, Any]]:
        for row, outcome in _rows(runs, measurements):
            yield _in_utf8(row) | {"verdicts": list(map(_in_utf8, _verdicts(outcome)))}

    names, remaining = list(next(rows(), ())), rows()
    schema = pa.schema([(name, pa.list_(verdict) if name == "verdicts" else kind(name)) for name in names])
    file = io.BytesIO()
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(remaining, _ROW_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))
    return file.getvalue()


def _rows(runs: Sequence[RunResults], measurements: bool) -> Iterator[tuple[dict[str, Any], Outcome]]:
    for results in runs:
        run = results.run
        place = {"run": run.name, "arm": run.arm, "tier": run.tier, "repeat": run.repeat} if runs[1:] else {}
        for outcome in results.outcomes:
            yield place | _row(outcome, measurements), outcome


def _row(outcome: Outcome, measurements: bool) -> dict[str, Any]:
    question, score, found = outcome.question, outcome.score, match(outcome)
    row = {
        "question_id": question.key,
        "conversation": outcome.conversation,
        "category": question.category,
        "question": question.text,
        "answer": outcome.answer.text if outcome.answer else None,
        "score": score.value if score else None,
        "passed": score.passed if score else None,
        "error": outcome.error,
        "injected_tokens": outcome.retrieval.injected_tokens if outcome.retrieval else None,
        "recall": found.recall() if found else None,
        "injected_recall": found.injected_recall if found else None,
    }
    return row | _measurements(outcome) if measurements else row


def _measurements(outcome: Outcome) -> dict[str, Any]:
    usages = {
        "answer": outcome.answer.usage if outcome.answer else None,
        "judge": sum((verdict.usage for verdict in outcome.verdicts), Usage()) if outcome.verdicts else None,
    }
    row = {"retrieval_latency_ms": outcome.retrieval.latency_ms if outcome.retrieval else None}
    for stage, usage in usages.items():
        row[f"{stage}_latency_ms"] = usage.latency_ms if usage and usage.calls else None
        for name in ("calls", "input_tokens", "output_tokens", "cost_usd"):
            row[f"{stage}_{name}"] = getattr(usage, name) if usage else None
        if usage and not usage.calls and usage.input_tokens is None:
            row[f"{stage}_calls"] = None  # Imported: there were calls, and nobody counted them.
    return row


def _in_utf8(row: dict[str, Any]) -> dict[str, Any]:
    """Lone surrogates, which Parquet cannot hold, are spelled out."""
    return {
        name: value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
        for name, value in row.items()
    }


def _verdicts(outcome: Outcome) -> list[dict[str, Any]]:
    rubric = {ORDER_ITEM: ORDER_NAME, **dict(enumerate(outcome.question.rubric))}
    return [
        {"item": rubric.get(each.item), "score": each.score, "reason": each.reason, "error": each.error}
        | ({} if each.probability is None else {"probability": each.probability})
        for each in sorted(outcome.verdicts, key=lambda verdict: verdict.item)
    ]


def spreadsheet_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = visible(value.replace("\r\n", "\n"))
    # A spreadsheet may skip leading space, and read a full-width sign as the plain one.
    is_formula = unicodedata.normalize("NFKC", text.lstrip()[:1]).startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
