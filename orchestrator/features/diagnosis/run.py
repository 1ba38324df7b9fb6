"""Diagnosing from the database alone. No backend is asked, so it works after clean-up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from models.results import Outcome, RunResults
from models.revisions import as_prefix
from models.settings import Model, digest
from models.store.reading import trails
from models.store.reading.trails import Wanted
from orchestrator.analysis.comparison import Comparison, Side
from orchestrator.features.diagnosis import causes, model_labels, regressions
from orchestrator.features.diagnosis.causes import Case
from orchestrator.features.diagnosis.figures import Diagnosis, Pass, missed, passed
from orchestrator.features.diagnosis.risks import is_unchecked, risks
from orchestrator.features.diagnosis.score_thresholds import thresholds_tried
from orchestrator.operations.labelling import Task, labelled
from orchestrator.operations.lookup import short_name, side_name, why_incomparable
from orchestrator.rendering.console import say
from orchestrator.rendering.text import counted

Picked = Mapping[str, tuple[RunResults, Outcome]]  # By question id.
Positions = Callable[[str], Iterable[int]]  # Of messages, given a question's id.


def diagnose(
    db: Connection, subject: Side | Comparison, thresholds: Sequence[float], *, texts: bool
) -> Diagnosis:
    if isinstance(subject, Side):
        return of_side(db, subject, thresholds, texts=texts)
    found = of_comparison(db, subject, thresholds)
    return replace(found, notes=(*why_incomparable(subject.base, subject.candidate), *found.notes))


def ask_model(
    found: Diagnosis,
    subject: Side | Comparison,
    model: Model,
    workers: int | None,
    keys_on_workers: bool,
    budget_usd: float | None,
) -> tuple[Diagnosis, int]:
    """Has a model decide what the record leaves open. Also returns an exit status."""
    if not (asked := model_labels.items(found, model)):
        say("No model was asked: nothing is left that one could decide.")
        return found, 0
    sides = [subject] if isinstance(subject, Side) else [subject.base, subject.candidate]
    # Without the repeats in its name, so that a repeat added later pays for no earlier label again.
    places = dict.fromkeys((as_prefix(side.run.sweep), side.run.arm, side.run.tier) for side in sides)
    sweep = f"diagnosis-{digest(list(places))[:8]}"
    say(f"Asking {model.name} about {counted(sum(map(len, asked.values())), 'question')}, as {sweep}.")
    task = Task("diagnosis", model, model_labels.PROMPT, asked)
    labels, code = labelled(sweep, task, workers, keys_on_workers=keys_on_workers, budget_usd=budget_usd)
    return model_labels.with_labels(found, model, labels), code


def of_side(
    db: Connection, side: Side, thresholds: Sequence[float] = (), *, texts: bool = False
) -> Diagnosis:
    """Each repeat's answer counts on its own. `texts` also reads all that a model would be shown."""
    cases: list[Case] = []
    for results in side.runs:
        scored = [outcome for outcome in results.outcomes if outcome.score]
        wanted: dict[str, Wanted] = defaultdict(Wanted)
        for outcome in scored:
            _want(wanted[outcome.conversation], outcome, texts=texts and missed(outcome))
        found = trails.read(db, results, wanted)
        cases += [Case(results.run, outcome, found.get(outcome.conversation)) for outcome in scored]
    return Diagnosis(
        name=side.name,
        base=None,
        scored=len(cases),
        unscored=len(side.all_outcomes) - len(cases),
        findings=tuple(causes.explain(case) for case in cases if missed(case.outcome)),
        passes=tuple(Pass(case, risks(case), is_unchecked(case)) for case in cases if passed(case.outcome)),
        thresholds={side.name: thresholds_tried(side.all_outcomes, thresholds)},
        notes=_notes(side),
    )


def of_comparison(db: Connection, comparison: Comparison, thresholds: Sequence[float] = ()) -> Diagnosis:
    """With repeats, a regression is read from the base's first pass and the candidate's first miss."""
    lost = {key for key, each in comparison.matched.items() if each.change == "regression"}
    passes = _first(comparison.base, lambda o: passed(o) and o.question.key in comparison.matched)
    misses = _first(comparison.candidate, lambda o: missed(o) and o.question.key in lost)

    def relied_on(key: str) -> Iterable[int]:
        retrieval = passes[key][1].retrieval
        hits = retrieval.injected if retrieval and key in lost else ()
        return (position for hit in hits for position in hit.sources or ())

    sides = (comparison.base, comparison.candidate)
    before, after = _cases(db, passes, lost, named=relied_on), _cases(db, misses, lost, followed=relied_on)
    return Diagnosis(
        name=comparison.candidate.name,
        base=comparison.base.name,
        scored=len(comparison.matched),
        unscored=comparison.left_out,
        findings=tuple(
            regressions.explain(before[key], after[key]) for key in comparison.matched if key in lost
        ),
        passes=tuple(
            Pass(case, risks(case), is_unchecked(case), key in lost) for key, case in before.items()
        ),
        thresholds={side.name: thresholds_tried(side.all_outcomes, thresholds) for side in sides},
        notes=_notes(comparison.candidate),
    )


def next_command(db: Connection, found: Diagnosis, subject: Side | Comparison) -> list[str]:
    side = subject if isinstance(subject, Side) else subject.candidate
    if not side.run.is_stored:
        return ["import", side.name]
    if (finding := found.typical) is None:
        return ["report", side_name(db, side)]
    runs = [
        short_name(db, [case.run]) for case in (finding.base, finding.case) if case and case.run.is_stored
    ]
    return ["show", *runs, finding.case.outcome.question.key]


def has_record(side: Side) -> bool:
    """A page explains, without being asked, only the arms that have a record to go by."""
    return side.run.is_stored and bool(side.runs[0].ingests)


def _notes(side: Side) -> tuple[str, ...]:
    settings = side.run.settings
    if settings.retrieval_only:
        return ("This run has only searches so far. A plain `memsweep run` adds its answers.",)
    if settings.answer.agent:
        return ("Tasks name no evidence, so `memsweep show` tells more: each attempt and its test.",)
    if settings.answer.answerer.is_model_free or settings.judge.judge.is_model_free:
        return ("This run answers or judges by shared words, so these causes say nothing about a model.",)
    return ()


def _want(wanted: Wanted, outcome: Outcome, *, texts: bool) -> None:
    positions = set(outcome.question.evidence_positions)
    wanted.messages.update(positions)
    wanted.followed.update(positions)
    for hit in outcome.retrieval.hits if outcome.retrieval else ():
        # A hit of unknown source can still be traced by its words.
        if (texts and hit.cut is None) or hit.sources is None or positions.intersection(hit.sources):
            wanted.refs.add(hit.ref)


def _first(side: Side, fits: Callable[[Outcome], bool]) -> Picked:
    found: dict[str, tuple[RunResults, Outcome]] = {}
    for results in side.runs:
        for outcome in filter(fits, results.outcomes):
            found.setdefault(outcome.question.key, (results, outcome))
    return found


def _cases(
    db: Connection,
    picked: Picked,
    lost: set[str],
    named: Positions = lambda _: (),
    followed: Positions = lambda _: (),
) -> dict[str, Case]:
    """Besides the evidence, reads the `named` messages, and the memories of the `followed` ones."""
    wanted: dict[str, dict[str, Wanted]] = defaultdict(lambda: defaultdict(Wanted))
    for key, (results, outcome) in picked.items():
        of_conversation = wanted[results.run.name][outcome.conversation]
        _want(of_conversation, outcome, texts=key in lost)
        of_conversation.messages.update(named(key))
        of_conversation.followed.update(followed(key))
    runs = {results.run.name: results for results, _ in picked.values()}
    found = {name: trails.read(db, results, wanted[name]) for name, results in runs.items()}
    return {
        key: Case(results.run, outcome, found[results.run.name].get(outcome.conversation))
        for key, (results, outcome) in picked.items()
    }
