"""The addresses of `view`'s pages. Each names its revision, so it shows the same results later."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

from models.revisions import numbered, sweep_of
from orchestrator.rendering.document import encoded

if TYPE_CHECKING:
    from models.results import Run
    from orchestrator.analysis.comparison import Side
    from orchestrator.analysis.metrics import Metric


def of_run(run: "Run") -> str:
    return f"{numbered(run.sweep)}/{run.arm}/{run.tier}/{run.repeat}"


def of_side(side: "Side") -> str:
    return of_run(side.run) if len(side.runs) == 1 else of_run(side.run).rpartition("/")[0]


def sweep(name: str) -> str:
    return report(numbered(name))


def history(name: str) -> str:
    return f"/history/{quote(sweep_of(name))}"


def report(name: str) -> str:
    return f"/sweep/{quote(name, safe='/@', errors='surrogatepass')}"


def compare(base: "Side", candidate: "Side", metric: "Metric | None" = None) -> str:
    query = [("base", of_side(base)), ("candidate", of_side(candidate))]
    if metric and metric.name != "pass_rate":
        query += [("metric", metric.name), *[("lower_is_better", "1")] * metric.lower_is_better]
    return f"/compare?{encoded(query)}"


def diagnosis(*sides: "Side") -> str:
    """Of one run, or of a base and a candidate."""
    return f"/diagnose?{encoded(('run', of_side(side)) for side in sides)}"


def question(key: str, runs: Sequence["Run"]) -> str:
    return f"/question?{encoded([*(('run', of_run(run)) for run in runs), ('id', key)])}"
