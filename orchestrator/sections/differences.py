"""The difference between two arms: its verdict, its table, and the settings that may have caused it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from models.settings import UNKNOWN, essentials
from orchestrator.analysis.comparison import Comparison, Effect, Side
from orchestrator.analysis.metrics import FIRST_PASS, MEAN_SCORE, OF_TASKS, PASS_RATE, RECALL, Metric
from orchestrator.analysis.statistics.paired import Difference
from orchestrator.rendering.document import Blocks, Bounds, Conclusion, Heading, Table, Text, Tone, Whisker
from orchestrator.rendering.text import (
    ABSENT,
    counted,
    excerpt,
    fraction,
    listed,
    p_value,
    percent,
    points,
    whole,
)

TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "unresolved": ""}


def as_json(found: Difference) -> dict[str, Any]:
    return asdict(found) | {"verdict": found.verdict}


def metrics_as_json(found: Mapping[str, Difference]) -> dict[str, Any]:
    """`found` has them by the metric's name."""
    keys = {"pass_rate": PASS_RATE, "mean_score": MEAN_SCORE, "retrieval": RECALL}
    return {key: as_json(found[each.name]) if each.name in found else None for key, each in keys.items()} | (
        {"tasks": {name: as_json(found[name]) if name in found else None for name in OF_TASKS}}
        if FIRST_PASS.name in found
        else {}
    )


def conclusion(comparison: Comparison) -> Conclusion:
    found, metric = comparison.overall, comparison.metric
    base, candidate = comparison.base.name, comparison.candidate.name
    others = dissenting(comparison.effects.values(), metric, found.verdict)
    on = f" in {metric.title}" if others or metric is not PASS_RATE else ""
    if found.verdict == "unresolved":
        sentence = f"These runs cannot tell {candidate} from {base}{on}: {size(found, metric)}"
    else:
        sentence = f"{candidate} is {found.verdict} than {base}{on}: {size(found, metric)}"
    verdicts = " and ".join(f"{each.overall.verdict} in {each.metric.title}" for each in others)
    direction = f"{'Lower' if metric.lower_is_better else 'Higher'} {metric.title} counts as better."
    details = (
        None if metric.is_share else direction,
        what_would_resolve(found, metric),
        _coverage(comparison),
    )
    return Conclusion(
        Text(found.verdict + on + (verdicts and f", but {verdicts}"), TONES[found.verdict] or "warning"),
        sentence + (f", but {' and '.join(map(in_words, others))}." if others else "."),
        list(filter(None, details)),
        [
            ("gains", whole(found.gains)),
            ("regressions", whole(found.regressions)),
            ("p exact", p_value(found.p_mcnemar)),
            ("p clustered", p_value(found.p_clustered)),
        ],
    )


def dissenting(effects: Iterable[Effect], metric: Metric, verdict: str) -> list[Effect]:
    """The other measures of quality that have a verdict, and not this one."""
    return [
        e
        for e in effects
        if e.metric.name != metric.name
        and e.metric.is_share
        and e.overall.verdict not in (verdict, "unresolved")
    ]


def in_words(effect: Effect) -> str:
    found, metric = effect.overall, effect.metric
    return f"its {metric.title} is {found.verdict} ({amount(found.delta, metric)})"


def value(number: float, metric: Metric) -> str:
    if not metric.is_share:
        return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"
    return percent(number) if metric in (PASS_RATE, FIRST_PASS) else fraction(number)


def change(delta: float, metric: Metric) -> str:
    return points(delta) if metric.is_share else "+" * (delta >= 0) + value(delta, metric)


def amount(delta: float, metric: Metric) -> str:
    return change(delta, metric) + " points" * metric.is_share


def change_interval(bounds: Bounds | None, metric: Metric) -> str:
    return ABSENT if bounds is None else " to ".join(change(each, metric) for each in bounds)


def size(found: Difference, metric: Metric = PASS_RATE) -> str:
    spread = f" (95% interval {change_interval(found.delta_ci, metric)})" if found.delta_ci else ""
    return amount(found.delta, metric) + spread


def what_would_resolve(found: Difference, metric: Metric = PASS_RATE) -> str | None:
    if found.verdict != "unresolved":
        return None
    if found.delta_ci is None:
        return "With one conversation there is no interval and no clustered test. It takes two or more."
    if found.detectable is None:
        return "No question changed." if not found.delta else "It takes more conversations."
    said = f"They could detect a difference of about {amount(found.detectable, metric)[1:]}."
    if found.questions_needed == found.pairs + 1:
        # The estimate assumes many conversations. At its least value, it says only that there are too few.
        said += " To confirm a difference of the size seen, add more conversations."
    elif found.questions_needed:
        about = max(int(float(f"{found.questions_needed:.2g}")), found.pairs + 1)
        said += f" A difference of the size seen would take about {about:,} questions."
    return said


def why_unresolved(rows: Iterable[Difference]) -> Blocks:
    if any(d.verdict == "unresolved" and d.delta_ci and d.delta_ci[0] * d.delta_ci[1] > 0 for d in rows):
        yield Text(
            "A row can be unresolved although its interval excludes zero. A verdict needs both the "
            "clustered test and the exact test, which needs enough changed questions.",
            "soft",
        )


def table(first_header: str, rows: Sequence[tuple[str, Difference]], metric: Metric = PASS_RATE) -> Table:
    """`p` is the larger of the two tests, after Holm's correction where the rows are a family."""
    return _table(first_header, [(name, found, metric) for name, found in rows])


def table_of_metrics(effects: Iterable[Effect]) -> Table:
    rows = [(each.metric.title, each.overall, each.metric) for each in effects]
    is_tasks = any(metric is FIRST_PASS for _, _, metric in rows)  # A task's score is its pass.
    return _table("metric", [row for row in rows if not (is_tasks and row[2] is MEAN_SCORE)])


def _table(first_header: str, rows: Sequence[tuple[str, Difference, Metric]]) -> Table:
    moved = "points" if all(metric.is_share for _, _, metric in rows) else "change"
    return Table(
        [first_header, "pairs", "base", "candidate", "", moved, "95% interval", "up/down", "p", "verdict"],
        [
            [
                name,
                whole(found.pairs),
                value(found.base, metric),
                value(found.candidate, metric),
                whisker(found, metric),
                Text(change(found.delta, metric), "strong"),
                change_interval(found.delta_ci, metric),
                f"{found.gains}/{found.regressions}",
                p_value(found.p_adjusted),
                Text(found.verdict, TONES[found.verdict] or "soft"),
            ]
            for name, found, metric in rows
        ],
        optional=("p", "pairs", "up/down"),
    )


def whisker(found: Difference | None, metric: Metric) -> Whisker:
    if found is None or not metric.is_share:
        return Whisker(None, None, is_difference=True)
    return Whisker(found.delta, found.delta_ci, TONES[found.verdict], is_difference=True)


def changed_settings(unlike: Mapping[str, tuple[Any, Any]], most: int = 3) -> str:
    """On one line. Those that a side does not tell are only counted."""
    known = {name: values for name, values in unlike.items() if UNKNOWN not in values}
    said = [f"{name} {' → '.join(excerpt(setting(v), 24) for v in values)}" for name, values in known.items()]
    unknown = len(unlike) - len(known)
    parts = (listed(said, most), counted(unknown, "unknown setting") if unknown else "")
    return "; ".join(filter(None, parts)) or "no setting"


def settings(names: Sequence[str], unlike: Mapping[str, Sequence[Any]]) -> Blocks:
    unknown = [key for key, values in unlike.items() if UNKNOWN in values]
    if rows := [[key, *map(setting, values)] for key, values in unlike.items() if key not in unknown]:
        yield Heading("Settings that differ", "any of them may be the cause")
        yield Table(["setting", *names], rows)
    if unknown:
        yield Text(f"Not recorded for every run, so they may differ too: {', '.join(unknown)}.", "soft")


def settings_of(sides: Sequence[Side]) -> Blocks:
    every = [essentials(side.run.settings) for side in sides]
    values = {key: [each.get(key) for each in every] for one in every for key in one}
    unlike = {key: each for key, each in values.items() if each.count(each[0]) < len(each)}
    return settings([side.name for side in sides], unlike)


def setting(value: Any) -> str:
    """A setting's value in words. A pattern is shown as it was written, with nothing escaped."""
    if value is None:
        return "unset"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {setting(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return ", ".join(map(setting, value)) or "none"
    return str(value)


def _coverage(comparison: Comparison) -> str:
    found = comparison.overall
    one, many = ("task", "group") if comparison.base.has_tasks else ("question", "conversation")
    said = f"{counted(found.pairs, one)} in {counted(found.clusters, many)}"
    repeats = len(comparison.base.runs), len(comparison.candidate.runs)
    if max(repeats) > 1:
        said += f", averaged over {repeats[0]} and {repeats[1]} repeats"
    unmeasured = "with no evidence or no search" if comparison.metric.needs_evidence else "not scored by both"
    if comparison.metric.name == "seconds_to_pass":
        unmeasured = "not passed by both"
    reasons = {
        unmeasured: comparison.unmeasured,
        f"only in {comparison.base.name}": comparison.only_base,
        f"only in {comparison.candidate.name}": comparison.only_candidate,
    }
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    return f"{said}; left out: {left_out}." if left_out else f"{said}; none left out."
