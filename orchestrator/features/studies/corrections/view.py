"""The study of correction turns, for people and programs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

from orchestrator.analysis.statistics.intervals import Interval
from orchestrator.features.studies.corrections.figures import (
    KINDS,
    MEASURES,
    Comparison,
    LabelCheck,
    LogSet,
    Turn,
)
from orchestrator.features.studies.corrections.run import Study
from orchestrator.features.studies.corrections.turns import PROMPT
from orchestrator.rendering.document import Blocks, Heading, Line, Pairs, Table, Text
from orchestrator.rendering.text import ABSENT, counted, excerpt, fraction, percent, whole
from orchestrator.sections.agreement import confusion_table, n_of_m
from orchestrator.sections.differences import TONES

_EXCERPT = 240
_MOST_CAUSES = 3
_TITLES = {"latency": "latency (s)", "cost": "cost ($)"}


def as_json(study: Study) -> dict[str, Any]:
    return {
        "sweep": study.sweep,
        "labels": {"source": "model-labelled", "model": study.model, "prompt": PROMPT},
        "sets": list(map(_set_as_json, study.sets)),
        "comparison": study.comparison and _comparison_as_json(study.comparison),
        "agreement": study.label_check and _check_as_json(study.label_check),
    }


def _set_as_json(logs: LogSet) -> dict[str, Any]:
    labels = Counter(turn.label for turn in logs.turns)
    return {
        "set": logs.name,
        "path": str(logs.path),
        "conversations": len(logs.episodes),
        "planned": labels.total(),
        "labelled": labels.total() - labels[None],
        "failed": labels[None],
        "left_out": [key for key, each in logs.episodes.items() if each.corrections is None],
        "kinds": {kind: labels[kind] for kind in KINDS},
        **_measures_as_json(logs),
        "slices": {name: _measures_as_json(each) for name, each in logs.slices().items()},
        "share_of_turns": asdict(logs.share_of_turns()),
        "turns": list(map(asdict, logs.turns)),
    }


def _measures_as_json(logs: LogSet) -> dict[str, Any]:
    found = {measure: asdict(logs.estimate(measure)) for measure in MEASURES}
    return found | {"latency": found["latency"] | {"p95": logs.latency_p95}}


def _comparison_as_json(found: Comparison) -> dict[str, Any]:
    counts = asdict(found)
    method, shifts = "paired" if counts.pop("paired") else "independent", counts.pop("shifts")
    return {"method": method, **counts, **shifts}


def _check_as_json(found: LabelCheck) -> dict[str, Any]:
    return {
        "turns": found.agreement.same.of,
        "agreement": found.agreement.same.rate,
        "kappa": found.agreement.kappa,
        "precision": found.precision.rate,
        "recall": found.recall.rate,
        "confusion": [
            {"given": given, "model": model, "turns": found.agreement.confusion[given, model]}
            for given, model in product((True, False), repeat=2)
        ],
        "left_out": dict(found.left_out),
        "disagreements": [{"set": name} | asdict(turn) for name, turn in found.disagreements],
    }


def document(study: Study, most: int) -> Blocks:
    yield f"Correction turns, model-labelled by {study.model} ({PROMPT})"
    if not study.label_check:
        yield "The model's labels are unchecked. Give some of your own with --labels FILE."
    if study.comparison:
        yield from _comparison(study.comparison)
    for logs in study.sets:
        yield from _summary(logs)
    if study.label_check:
        yield from _label_check(study.label_check, most)
    for logs in study.sets:
        found = [(logs.name, turn) for turn in logs.turns if turn.label in KINDS]
        # From across the logs, as the first few may all be of one conversation.
        step = max(1, len(found) // max(1, most))
        yield from _examples(f"Corrections in {logs.name}", found[::step][:most], len(found))


def _summary(logs: LogSet) -> Blocks:
    turns, share = logs.turns, logs.share_of_turns()
    labels = Counter(turn.label for turn in turns)
    yield Heading(f"{logs.name}: {logs.path}", counted(len(logs.episodes), "conversation"))
    facts = [
        ("turns", f"{len(turns):,} planned, {len(turns) - labels[None]:,} labelled, {labels[None]:,} failed"),
        ("kinds", ", ".join(f"{labels[kind]:,} {kind}" for kind in KINDS)),
    ]
    if share.mean is not None:
        facts.append(("share", f"{percent(share.mean)} of turns ({_between('success', share.ci)})"))
    if logs.latency_p95 is not None:
        facts.append(("latency", f"95th percentile {_figure('latency', logs.latency_p95)} s"))
    if partial := sum(turn.messages_not_shown > 0 for turn in turns):
        facts.append(("context", f"for {counted(partial, 'turn')}, the oldest messages were not shown"))
    yield Pairs(facts)
    rows = [
        [
            _TITLES.get(name, name),
            whole(each.conversations),
            _figure(name, each.mean),
            _between(name, each.ci),
        ]
        for name, each in zip(MEASURES, map(logs.estimate, MEASURES), strict=True)
        if each.conversations or name == "corrections"
    ]
    yield Table(["per conversation", "conversations", "mean", "95% interval"], rows)
    if slices := logs.slices():
        known = [name for name in MEASURES if logs.values(name)]
        means = [
            [name, whole(len(each.episodes)), *(_figure(m, each.estimate(m).mean) for m in known)]
            for name, each in slices.items()
        ]
        yield Table(["means by slice", "count", *(_TITLES.get(name, name) for name in known)], means)
    if unknown := sum(each.corrections is None for each in logs.episodes.values()):
        left_out = counted(unknown, "conversation")
        yield Text(f"Left out of corrections, for a turn with no label: {left_out}.", "warning")
        for cause, count in Counter(turn.error for turn in turns if turn.error).most_common(_MOST_CAUSES):
            yield f"  {counted(count, 'turn')}: {cause}"


def _comparison(found: Comparison) -> Blocks:
    how = f"paired, on {counted(found.shared, 'shared conversation id')}"
    yield Heading("B against A", how if found.paired else "as independent samples")
    rows: list[list[Line]] = [
        [
            _TITLES.get(measure, measure),
            whole(shift.counts[0]) if found.paired else ", ".join(map(whole, shift.counts)),
            _figure(measure, shift.a),
            _figure(measure, shift.b),
            _figure(measure, shift.delta, "+"),
            _between(measure, shift.delta_ci, "+"),
            Text(shift.verdict, TONES[shift.verdict]),
        ]
        for measure, shift in found.shifts.items()
        if shift
    ]
    yield Table(
        ["", "pairs" if found.paired else "counts", "A", "B", "B - A", "95% interval", "verdict"], rows
    )
    for name, shifts in found.slices.items():
        moved = {m: shift for m, shift in shifts.items() if shift and shift.verdict != "unresolved"}
        if changes := [f"{s.verdict} in {m} ({_figure(m, s.delta, '+')})" for m, s in moved.items()]:
            yield f"In the slice {name}, B is {', '.join(changes)}."
    if absent := [measure for measure, shift in found.shifts.items() if shift is None]:
        yield f"Not compared, for lack of values on both sides: {', '.join(absent)}."
    if found.paired and (found.only_a or found.only_b):
        said = f"Left out for having no partner: {found.only_a:,} of A, {found.only_b:,} of B."
        yield Text(f"{said} --independent uses them all.", "warning")
    if any(shift and shift.verdict == "unresolved" for shift in found.shifts.values()):
        yield "Unresolved does not mean equal: these logs cannot tell which is better."


def _label_check(found: LabelCheck, most: int) -> Blocks:
    yield Heading("Agreement with your labels", "on whether a turn is a correction")
    shares = {"agree": found.agreement.same, "precision": found.precision, "recall": found.recall}
    facts = [(name, n_of_m(share)) for name, share in shares.items()]
    left_out = [("left out", f"{counted(count, 'row')}: {cause}") for cause, count in found.left_out.items()]
    yield Pairs([*facts, ("Cohen's kappa", fraction(found.agreement.kappa)), *left_out])
    yield confusion_table(found.agreement, "you", "model", {True: "yes", False: "no"})
    yield from _examples("Disagreements", found.disagreements[:most], len(found.disagreements))


def _examples(title: str, turns: Sequence[tuple[str, Turn]], total: int) -> Blocks:
    if turns:
        more = "; raise --show, or use --json" if total > len(turns) else ""
        yield Heading(title, f"{len(turns)} of {total:,}, model-labelled{more}")
    for name, turn in turns:
        yield Text(f"{name}, conversation {turn.conversation}, message {turn.message}", "soft")
        said = [("assistant", turn.assistant), ("user", turn.user), (turn.label, turn.reason or "")]
        yield Pairs([(f"  {who}", excerpt(text, _EXCERPT)) for who, text in said])


def _figure(measure: str, value: float | None, sign: str = "") -> str:
    style = {"success": ".1%", "cost": ",.4f", "tokens": ",.0f"}.get(measure, ",.2f")
    if value and measure == "cost" and abs(value) < 0.0001:
        style = ".1e"
    return ABSENT if value is None else format(value, sign + style)


def _between(measure: str, bounds: Interval | None, sign: str = "") -> str:
    return ABSENT if bounds is None else " to ".join(_figure(measure, each, sign) for each in bounds)
