"""The metric that `--metric` names: one of memsweep's own, or a column of imported tables."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from models.errors import BadInput
from models.results import Outcome, Usage
from orchestrator.analysis.comparison import Side
from orchestrator.analysis.metrics import METRICS, OF_TASKS, Metric
from orchestrator.files import cells, rows
from orchestrator.files.rows import Row

Reader = Callable[[Outcome], float | None]
_ALIASES = {"passed": "pass_rate", "score": "mean_score"}


def _usage(outcome: Outcome) -> Usage:
    return outcome.answer.usage if outcome.answer else Usage(0, None, None, None, None)


# The columns that importing reads as measurements. Less of each is better.
_MEASURED: dict[str, Reader] = {
    "cost": lambda outcome: _usage(outcome).cost_usd,
    "latency": lambda outcome: None if (ms := _usage(outcome).latency_ms) is None else ms / 1000,
    "answer_cost_usd": lambda outcome: _usage(outcome).cost_usd,
    "answer_latency_ms": lambda outcome: _usage(outcome).latency_ms,
    "answer_input_tokens": lambda outcome: _usage(outcome).input_tokens,
    "answer_output_tokens": lambda outcome: _usage(outcome).output_tokens,
    "retrieval_latency_ms": lambda outcome: outcome.retrieval.latency_ms if outcome.retrieval else None,
}


def metric_named(typed: str | None, sides: Sequence[Side], *, lower_is_better: bool = False) -> Metric | None:
    name = rows.column(typed or "")
    own = METRICS | (OF_TASKS if all(side.has_tasks for side in sides) else {})
    if typed is None or (name := _ALIASES.get(name, name)) in own:
        if lower_is_better and not (name in own and own[name].lower_is_better):
            raise BadInput("--lower-is-better is for a --metric that is a column of an imported table.")
        return own.get(name)
    for side in sides:
        if name not in (columns := _columns(side)):
            known = ", ".join(dict.fromkeys([*own, *columns]))
            raise BadInput(f"--metric: {side.name} has no metric {typed!r}. Choose from {known}.")
    read = _MEASURED.get(name) or _label(name, sides)
    metric = Metric(name, name, lambda results: list(map(read, results.outcomes)), is_share=False)
    return replace(metric, lower_is_better=lower_is_better or name in _MEASURED)


def _columns(side: Side) -> list[str]:
    if side.run.kind != "imported":
        return []
    outcomes = side.all_outcomes
    measured = [name for name, read in _MEASURED.items() if any(read(o) is not None for o in outcomes)]
    return [*measured, *sorted({label for outcome in outcomes for label in outcome.question.labels})]


def _label(name: str, sides: Sequence[Side]) -> Reader:
    texts = {
        text: Row(f"--metric: {side.name}, question {outcome.question.key}", {name: text})
        for side in sides
        for outcome in side.all_outcomes
        if (text := outcome.question.labels.get(name))
    }
    marks = cells.decimal_marks(texts.values(), [name])
    numbers = {text: cells.number(row, name, marks, signed=True) for text, row in texts.items()}
    return lambda outcome: numbers.get(outcome.question.labels.get(name, ""))
