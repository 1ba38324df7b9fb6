"""A gate's decision: for people, as JSON, as Markdown for a pull request, and as JUnit XML."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.analysis.statistics.paired import Difference
from orchestrator.features.gate.figures import Decision
from orchestrator.features.gate.run import GateReport
from orchestrator.rendering import markdown
from orchestrator.rendering.document import Block, Blocks, Details, Line, Table, Text, Title, Tone
from orchestrator.rendering.text import counted, excerpt, visible
from orchestrator.sections import caveats, differences
from orchestrator.sections.next_step import next_step

_HEADLINES = {"pass": "Gate passed", "fail": "Gate failed", "undecidable": "Gate cannot tell"}
_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "undecidable": "warning"}
_LISTED, _LONGEST = 20, 200  # A comment on a pull request has a size limit.


def document(report: GateReport, full: bool = True) -> Blocks:
    decision = report.decision
    yield from caveats.validity(report.validity)
    yield Title(_headline(decision), _TONES[decision.result])
    yield from caveats.flags(list(_notes(report)))
    checks: list[list[Line]] = [
        [check.name, Text(check.result, _TONES[check.result]), check.detail] for check in decision.checks
    ]
    yield Table(["check", "result", "detail"], checks)
    if decision.effects:
        yield differences.table_of_metrics(decision.effects.values())
    if not full:
        yield f"Changed: {differences.changed_settings(report.settings)}."
        return
    if len(decision.categories) > 1:
        yield differences.table("category", list(decision.categories.items()), decision.metric)
    yield from differences.settings(["base", "candidate"], report.settings)


def for_terminal(report: GateReport, full: bool, force: bool) -> Blocks:
    """The result stands near the end too, since the end of a build's log is what is read."""
    yield from document(report, full)
    result = report.decision.result
    yield from next_step(
        *report.next_command, full=full, force=force, after=Text(f"{_HEADLINES[result]}. ", _TONES[result])
    )


def as_markdown(report: GateReport) -> str:
    blocks: list[Block] = list(document(report))
    if regressed := report.decision.regressed:
        rows = [
            [
                o.question.key,
                excerpt(o.question.text, _LONGEST),
                excerpt((o.answer and o.answer.text) or "", _LONGEST),
            ]
            for o in regressed[:_LISTED]
        ]
        note = f"(the first {_LISTED})" if len(regressed) > _LISTED else ""
        blocks.append(
            Details(counted(len(regressed), "regression"), note, [Table(["id", "question", "answer"], rows)])
        )
    return markdown.render(blocks)


def as_json(report: GateReport) -> dict[str, Any]:
    decision = report.decision
    nothing = dict.fromkeys([*Difference.__slots__, "verdict"]) | {"pairs": 0}
    return {
        "validity": list(report.validity),
        "result": decision.result,
        "run": decision.candidate,
        "against": decision.base,
        "metric": decision.metric.name,
        "limits": asdict(decision.limits),
        "checks": [asdict(check) for check in decision.checks],
        **(differences.as_json(decision.overall) if decision.overall else nothing),
        **differences.metrics_as_json({name: each.overall for name, each in decision.effects.items()}),
        "categories": {name: differences.as_json(found) for name, found in decision.categories.items()},
        "regressed": [outcome.question.key for outcome in decision.regressed],
        "unscored": decision.unscored,
        "missing": decision.missing,
        "new": decision.new,
        "settings": {name: {"base": a, "candidate": b} for name, (a, b) in report.settings.items()},
        "flags": [*_warnings(report), *_other_metrics(decision), *report.flags],
    }


def as_junit(report: GateReport) -> str:
    """What cannot be decided is an error, since CI takes a skipped test for a pass."""
    decision = report.decision
    results = [check.result for check in decision.checks]
    counts = {
        "tests": len(results) + len(report.validity),
        "failures": results.count("fail"),
        "errors": results.count("undecidable"),
    }
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    title = _xml(f"{decision.candidate} against {decision.base}")
    suite = ElementTree.SubElement(root, "testsuite", {"name": title, **totals})
    for warning in map(_xml, _warnings(report)):  # It changes no exit status, so it fails no test.
        case = ElementTree.SubElement(suite, "testcase", classname="memsweep.validity", name=warning)
        ElementTree.SubElement(case, "system-out").text = warning
    for check in decision.checks:
        case = ElementTree.SubElement(suite, "testcase", classname="memsweep.gate", name=check.name)
        if tag := {"fail": "failure", "undecidable": "error"}.get(check.result):
            ElementTree.SubElement(case, tag, type=check.result, message=_xml(check.detail))
        ElementTree.SubElement(case, "system-out").text = _xml(check.detail)
    lines = [*_warnings(report), _headline(decision), *_notes(report)]
    ElementTree.SubElement(suite, "system-out").text = _xml("\n".join(lines))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _headline(decision: Decision) -> str:
    return f"{_HEADLINES[decision.result]}: {decision.candidate} against {decision.base}"


def _warnings(report: GateReport) -> list[str]:
    return [f"Validity: {warning}" for warning in report.validity]


def _other_metrics(decision: Decision) -> Iterator[str]:
    verdict = decision.overall.verdict if decision.overall else "unresolved"
    for each in differences.dissenting(decision.effects.values(), decision.metric, verdict):
        if each.overall.verdict == "worse":
            metric = each.metric
            drop = differences.amount(each.overall.delta, metric)
            yield f"The {metric.title} is worse ({drop}). It decides only with --metric {metric.name}."


def _notes(report: GateReport) -> Iterator[str]:
    decision = report.decision
    yield from _other_metrics(decision)
    tried = "tried as failed and as passed" if decision.metric is PASS_RATE else "tried at worst and at best"
    if decision.unscored:
        yield f"{counted(decision.unscored, 'question')} without a score on one side: {tried}."
    if decision.missing:
        taken = "left out" if decision.limits.subset else f"{tried}. If that is meant, pass --subset"
        yield f"The run lacks {counted(decision.missing, 'question')} of the baseline: {taken}."
    if decision.new:
        yield f"The baseline lacks {counted(decision.new, 'question')} of the run: not compared."
    yield from report.flags


def _xml(stored: str) -> str:
    return visible(stored).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
