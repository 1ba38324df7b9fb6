"""A diagnosis, for people and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from orchestrator.features.diagnosis.causes import CANNOT_TELL, CAUSES, OF_REGRESSIONS, Case, Finding
from orchestrator.features.diagnosis.figures import Diagnosis, Pass, examples
from orchestrator.features.diagnosis.risks import RISKS
from orchestrator.features.diagnosis.score_thresholds import Thresholds
from orchestrator.rendering.document import (
    Blocks,
    Details,
    Heading,
    Line,
    Pairs,
    Table,
    Text,
    Title,
    Whisker,
    encoded,
)
from orchestrator.rendering.text import ABSENT, counted, excerpt, percent, shortened, whole
from orchestrator.sections import addresses, caveats

_MODEL_LABELLED = "model-labelled"
_EXAMPLES_ON_A_PAGE = 3
_RISKS_PER_EXAMPLE = 10
_THRESHOLD_NOTE = (
    "What each min_score would have removed from the answerer's prompts. Noise means memories that hold no "
    "evidence. In a real run, other memories might take the place of the removed ones."
)


def document(diagnosis: Diagnosis, shown: int) -> Blocks:
    """With `shown` examples of each cause."""
    yield Title(title(diagnosis))
    yield headline(diagnosis)
    yield from _body(diagnosis, shown, shown * _RISKS_PER_EXAMPLE)


def first_screen(diagnosis: Diagnosis) -> Blocks:
    yield f"{title(diagnosis)}: {headline(diagnosis)}"
    yield from caveats.flags(list(_remarks(diagnosis)))
    if finding := diagnosis.typical:
        yield _causes(diagnosis)
        yield Heading("For example", CAUSES[finding.cause])
        question = finding.case.outcome.question
        texts = {"asked": question.text, "answer": finding.case.answer, "why": finding.reason}
        yield Pairs(
            [
                (f"  {name}", excerpt(text, 190 if name == "why" else 120))
                for name, text in texts.items()
                if text
            ]
        )


def section(diagnosis: Diagnosis, arm: str = "") -> Blocks:
    """For a page. `arm` is its name in the filter of the page's questions, if that has one."""
    yield Heading("Why questions regressed" if diagnosis.base else "Why answers were wrong", diagnosis.name)
    yield headline(diagnosis)
    yield from details(diagnosis, arm)


def details(diagnosis: Diagnosis, arm: str = "") -> Blocks:
    return _body(diagnosis, _EXAMPLES_ON_A_PAGE, len(diagnosis.at_risk), arm)


def title(diagnosis: Diagnosis) -> str:
    return f"{diagnosis.name} against {diagnosis.base}" if diagnosis.base else diagnosis.name


def _body(diagnosis: Diagnosis, shown: int, risks_shown: int, arm: str = "") -> Blocks:
    yield from caveats.flags(list(_remarks(diagnosis)))
    if not diagnosis.scored:
        return
    if diagnosis.findings:
        yield from (_causes(diagnosis, arm), _categories(diagnosis))
    for cause, findings in diagnosis.by_cause().items() if shown else ():
        chosen = examples(findings, shown)
        blocks = [block for finding in chosen for block in _example(finding)]
        yield Details(CAUSES[cause].capitalize(), f"{len(chosen)} of {len(findings):,}", blocks)
    yield Details("Passes at risk", "", list(_risks(diagnosis, risks_shown)))
    thresholds = [block for name, each in diagnosis.thresholds.items() for block in _thresholds(name, each)]
    yield Details("Score thresholds", "", [Text(_THRESHOLD_NOTE, "soft"), *thresholds])


def headline(diagnosis: Diagnosis) -> str:
    count, scored = len(diagnosis.findings), diagnosis.scored
    if not scored:
        return "No question is scored, so there is nothing to explain."
    if diagnosis.base:
        said = f"{counted(count, 'regression')} among {counted(scored, 'question')} that both scored."
    else:
        said = f"{count:,} of {counted(scored, 'scored answer')} {'is' if count == 1 else 'are'} wrong."
    known = {cause: len(each) for cause, each in diagnosis.by_cause().items() if cause != CANNOT_TELL}
    if not known:
        return f"{said} The record explains none." if count else said
    most = [CAUSES[cause] for cause, number in known.items() if number == max(known.values())]
    each = " each" if len(most) > 1 else ""
    return f"{said} The commonest known cause: {'; '.join(most)} ({max(known.values()):,}{each})."


def _remarks(diagnosis: Diagnosis) -> Iterator[str]:
    yield from diagnosis.notes
    if diagnosis.unscored:
        what = "not scored by both" if diagnosis.base else "unscored (a fault, or still to come)"
        yield f"Left out, as no failure of memory: {counted(diagnosis.unscored, 'question')} {what}."
    if errors := [each.label_error for each in diagnosis.findings if each.label_error]:
        yield f"The model gave no label for {counted(len(errors), 'question')}: {errors[0]}"
    elif left := sum(bool(each.open) for each in diagnosis.findings):
        yield f"The record does not explain {left:,} of them. `memsweep diagnose` with --model asks a model."
    if labelled := sum(each.by_model for each in diagnosis.findings):
        verb = "is" if labelled == 1 else "are"
        yield f"{labelled:,} of the causes {verb} {_MODEL_LABELLED}, by {diagnosis.model}."


def _causes(diagnosis: Diagnosis, arm: str = "") -> Table:
    """On a page, each cause leads to all its questions."""
    headers = ["cause", "count", "share", "", *([_MODEL_LABELLED] if diagnosis.model else ())]
    rows: list[list[Line | Whisker]] = [
        [
            Text(CAUSES[cause], link=f"?{encoded([('cause', CAUSES[cause]), *[('arm', arm)] * bool(arm)])}"),
            whole(len(each)),
            percent(len(each) / len(diagnosis.findings)),
            Whisker(len(each) / len(diagnosis.findings), None, is_bar=True),
            whole(sum(one.by_model for one in each)),
        ]
        for cause, each in diagnosis.by_cause().items()
    ]
    return Table(headers, [row[: len(headers)] for row in rows])


def _categories(diagnosis: Diagnosis) -> Table:
    causes = list(diagnosis.by_cause())
    rows = [
        [category, *(whole(counts[cause] or None) for cause in causes)]
        for category, counts in diagnosis.by_category().items()
    ]
    return Table(["category", *(cause.replace("_", " ") for cause in causes)], rows)


def _example(finding: Finding) -> Blocks:
    question = finding.case.outcome.question
    texts = {
        "asked": question.text,
        "wanted": question.reference or "; ".join(question.rubric),
        "base": finding.base.answer if finding.base else None,
        "answer": finding.case.answer,
    }
    rows = [(f"  {name}", shortened(" ".join(text.split()), 180)) for name, text in texts.items() if text]
    source = f"({_MODEL_LABELLED}) " if finding.by_model else ""
    runs = [case.run for case in (finding.base, finding.case) if case]
    yield Text(question.key, "code", addresses.question(question.key, runs))
    yield Pairs([*rows, ("  why", source + shortened(finding.reason, 600))])


def _risks(diagnosis: Diagnosis, most: int) -> Blocks:
    passes, at_risk = diagnosis.passes, diagnosis.at_risk
    if diagnosis.base:
        regressions = counted(len(diagnosis.findings), "regression")
        yield f"{_regressions(at_risk):,} of {regressions} had been listed as at risk."
    else:
        yield (
            f"Of {counted(len(passes), 'right answer')}, {len(at_risk):,} needed information that fact "
            f"extraction tends to lose ({'; '.join(RISKS.values())})."
        )
    if unchecked := sum(each.unchecked for each in passes):
        yield f"With no evidence to read, {unchecked:,} of the passes were checked for order alone."
    if not at_risk:
        return
    groups = {name: [each for each in passes if risk in each.risks] for risk, name in RISKS.items()}
    if diagnosis.base:  # The others' rate shows whether the list foretold anything.
        groups |= {"any of these": at_risk, "none": [each for each in passes if not each.risks]}
        counts = {name: (len(each), _regressions(each)) for name, each in groups.items()}
        rows = [
            [name, whole(total), whole(lost), percent(lost / total if total else None)]
            for name, (total, lost) in counts.items()
        ]
        yield Table(["depends on", "base's passes", "regressed", "share"], rows)
    else:
        yield Table(["depends on", "passes"], [[name, whole(len(each))] for name, each in groups.items()])
    listed = {
        each.case.outcome.question.key: ", ".join(RISKS[risk] for risk in each.risks)
        for each in at_risk
        if each.regressed or not diagnosis.base
    }
    if most and listed:
        yield Pairs(list(listed.items())[:most])
        if len(listed) > most:
            yield Text(f"And {len(listed) - most:,} more, which --json and --html list.", "soft")


def _thresholds(name: str, found: Thresholds) -> Blocks:
    def part(count: int, total: int) -> str:
        return f"{count:,} ({count / total:.0%})" if total else ABSENT

    if not found.removals:
        yield f"{name}: Cannot tell without hits that have scores and sources, and questions with evidence."
        return
    evidence, questions = counted(found.evidence, "piece"), counted(found.questions, "question")
    noise = f"{found.noise:,} {'memory' if found.noise == 1 else 'memories'} with no evidence"
    yield f"{name}: Over {questions}, the answerer was shown {evidence} of evidence, and {noise}."
    if found.left_out:
        yield f"Left out, as they lack scores, sources or evidence: {found.left_out:,}."
    rows = [
        [
            f"{each.min_score:g}",
            part(each.evidence, found.evidence),
            part(each.noise, found.noise),
            part(each.noise_tokens, found.noise_tokens),
            whole(each.passes),
        ]
        for each in found.removals
    ]
    yield Table(
        ["min_score", "evidence pieces", "noise memories", "noise tokens", "passes losing evidence"], rows
    )


def as_json(diagnosis: Diagnosis) -> dict[str, Any]:
    causes = [cause for cause in CAUSES if diagnosis.base or cause not in OF_REGRESSIONS]
    grouped, listed = diagnosis.by_cause(), diagnosis.at_risk
    at_risk: dict[str, Any] = {
        "passes": len(diagnosis.passes),
        "listed": len(listed),
        "unchecked": sum(each.unchecked for each in diagnosis.passes),
        "risks": {risk: sum(risk in each.risks for each in listed) for risk in RISKS},
        **({"regressed": _regressions(listed)} if diagnosis.base else {}),
        "questions": [
            _question(each.case)
            | {"risks": each.risks}
            | ({"regressed": each.regressed} if diagnosis.base else {})
            for each in listed
        ],
    }
    return {
        **(
            {"base": diagnosis.base, "candidate": diagnosis.name}
            if diagnosis.base
            else {"run": diagnosis.name}
        ),
        "scored": diagnosis.scored,
        "unscored": diagnosis.unscored,
        "regressions" if diagnosis.base else "missed": len(diagnosis.findings),
        "model": diagnosis.model,
        "model_labelled": sum(each.by_model for each in diagnosis.findings),
        "causes": {cause: len(grouped.get(cause, ())) for cause in causes},
        "categories": {
            name: {cause: counts[cause] for cause in causes}
            for name, counts in diagnosis.by_category().items()
        },
        "questions": [
            _question(each.case)
            | {"cause": each.cause, "basis": each.basis, "reason": each.reason}
            | {"open": each.open, "label_error": each.label_error}
            for each in diagnosis.findings
        ],
        "at_risk": at_risk,
        "floors": {name: asdict(each) for name, each in diagnosis.thresholds.items()},
        "notes": diagnosis.notes,
    }


def _question(case: Case) -> dict[str, Any]:
    outcome = case.outcome
    return {
        "question_id": outcome.question.key,
        "run": case.run.name,
        "conversation": outcome.conversation,
        "category": outcome.question.category,
    }


def _regressions(passes: Sequence[Pass]) -> int:
    return sum(each.regressed for each in passes)
