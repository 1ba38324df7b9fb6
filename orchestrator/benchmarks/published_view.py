"""A benchmark's published figures, as one table and as JSON."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from models.results import RunResults
from orchestrator.benchmarks import catalog
from orchestrator.benchmarks.published_metrics import Figure, Published
from orchestrator.rendering import text
from orchestrator.rendering.document import Blocks, Heading, Table, Text
from worker.scoring.catalog import PROTOCOLS

Groups = Mapping[str, Sequence[RunResults]]  # The repeats under each name.
Figures = dict[str, dict[str, Figure]]  # By group, then row.


def section(groups: Groups, keys: Collection[str] | None = None) -> Blocks:
    for name, runs in groups.items():
        if (mean := rounded_down(runs)) is not None:
            yield f"{name}: mean {text.fraction(mean)} with half credit rounded down, as in the paper's code."
    published, figures = _figures(groups, keys)
    if published is None or not figures:
        return
    headers = ["", "planned", "scored", "failed", "pass", "95% CI", *(["F1"] if published.has_f1 else [])]
    rows = []
    for name, by_key in figures.items():
        if len(figures) > 1:
            rows.append([name])
        for key, each in by_key.items():
            counts = map(text.whole, (each.planned, each.scored, each.failed))
            rates = text.percent(each.pass_rate), text.interval(each.pass_rate_ci), text.fraction(each.f1)
            rows.append([published.row_names.get(key, key), *counts, *rates][: len(headers)])
    yield from (Heading(published.title), Table(headers, rows), Text(published.note, "soft"))


def as_json(groups: Groups, keys: Collection[str] | None = None) -> dict[str, dict[str, Any]] | None:
    """By the name of each group. None for a benchmark that has no figures of its own."""
    _, figures = _figures(groups, keys)
    return {name: {key: asdict(f) for key, f in each.items()} for name, each in figures.items()} or None


def rounded_down(runs: Sequence[RunResults]) -> float | None:
    """The mean as the paper's code has it: outside the order of events, half credit counts as none."""
    protocol = PROTOCOLS.get(runs[0].run.settings.judge.protocol)
    if protocol is None or protocol.by_order is None:
        return None
    scores = [
        outcome.score.value
        if outcome.question.category == protocol.by_order
        else fmean(verdict.score == 1 for verdict in outcome.verdicts)
        for run in runs
        for outcome in run.outcomes
        if outcome.score is not None
    ]
    return fmean(scores) if scores else None


def _figures(groups: Groups, keys: Collection[str] | None) -> tuple[Published | None, Figures]:
    """Over the questions of `keys`, or all. Any run's errata hold for all, so that the rows are alike."""
    settings = [each.run.settings for runs in groups.values() for each in runs]
    published = next(filter(None, (catalog.find(each.benchmark).published for each in settings)), None)
    if published is None:
        return None, {}
    errata = [each.wrong_gold for each in settings if each.wrong_gold is not None]
    wrong = {key for each in errata for key in each} if errata else None
    asked = {
        name: [o for run in runs for o in run.outcomes if keys is None or o.question.key in keys]
        for name, runs in groups.items()
        if runs[0].run.settings.answer.control
        not in ("planted", "stale")  # Its questions are not the benchmark's.
    }
    return published, {name: published.figures(outcomes, wrong) for name, outcomes in asked.items()}
