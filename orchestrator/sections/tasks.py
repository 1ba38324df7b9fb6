"""How soon, and for how much, a run's agent passed its tasks."""

from collections.abc import Mapping
from statistics import fmean

from models.results import RunResults
from orchestrator.analysis.metrics import OF_TASKS
from orchestrator.rendering.document import Blocks, Table, Text
from orchestrator.rendering.text import ABSENT, UNKNOWN, dollars, percent, whole


def as_json(results: RunResults) -> dict[str, float | None] | None:
    if results.run.settings.answer.agent is None:
        return None
    scored, figures = sum(bool(each.score) for each in results.outcomes), {}
    for name, metric in OF_TASKS.items():
        values = [value for value in metric.values(results) if value is not None]
        is_whole = len(values) == scored or name == "seconds_to_pass"
        figures[name] = fmean(values) if values and is_whole else None
    return figures


def section(runs: Mapping[str, RunResults]) -> Blocks:
    def rounded(value: float | None) -> str:
        return ABSENT if value is None else f"{value:,.2f}"

    rows = [
        [
            name,
            percent(found["first_pass_rate"]),
            rounded(found["mean_repairs"]),
            rounded(found["seconds_to_pass"]),
            whole(found["tokens"], UNKNOWN),
            dollars(found["cost_usd"]),
        ]
        for name, each in runs.items()
        if (found := as_json(each))
    ]
    if rows:
        yield Table(["run", "first pass", "repairs", "seconds to pass", "agent's tokens", "its cost"], rows)
        yield Text("These are means for one scored task, and the seconds for one that passed.", "soft")
