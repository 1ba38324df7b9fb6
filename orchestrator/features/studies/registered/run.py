"""Reading a registered study, in order: the plan, the runs, the controls, and only then the hypotheses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice, product
from pathlib import Path

from sqlalchemy import Connection

from models.errors import BadInput
from models.results import RunResults
from models.revisions import numbered
from models.store.archive import registrations
from models.store.archive.registrations import Registration
from models.store.queue import sweeps
from models.store.reading import results
from models.study_file import RegisteredPlan
from orchestrator.analysis import validity
from orchestrator.analysis.comparison import Side, other_judge
from orchestrator.analysis.summary import summarise
from orchestrator.features.studies.fidelity import run as fidelity
from orchestrator.features.studies.fidelity.figures import Fidelity
from orchestrator.features.studies.registered import figures, plan_file
from orchestrator.features.studies.registered.figures import Check, Finding
from orchestrator.features.studies.registered.plan_file import PlanFile, settings_of
from orchestrator.infrastructure import connections
from orchestrator.rendering.text import counted, listed

Sides = Mapping[tuple[str, str], Side]  # By arm and tier.
_MOST_CHANGES = 8


@dataclass(frozen=True, slots=True)
class Reading:
    registration: Registration | None  # The sweep's latest.
    deviations: Sequence[str]  # Where the file or the runs are not what was registered.
    notes: Sequence[str] = ()
    checks: Sequence[Check] = ()
    fidelities: Sequence[Fidelity] = ()
    findings: Mapping[str, Finding] = field(default_factory=dict)

    @property
    def interpreted(self) -> bool:
        return not self.deviations and all(check.passed for check in self.checks)


def read(path: Path) -> Reading:
    file = plan_file.read(path)
    with connections.snapshot() as db:
        return _read(db, file)


def _read(db: Connection, file: PlanFile) -> Reading:
    """No hypothesis is computed unless all before it holds, so there is no figure to peek at."""
    # Either may have been edited, and the other then still finds the registration.
    name = registrations.sweep_of(db, _printable(file.stated_hash)) or _printable(file.plan.get("sweep"))
    history = registrations.of_sweep(db, name)
    if not history:
        return Reading(None, [f"This database has no registration for {name}, so nothing dates the plan."])
    latest = history[-1]
    plan = RegisteredPlan.model_validate(latest.plan)
    withheld = {name: Finding(each, "not interpreted") for name, each in plan.study.hypotheses.items()}
    reading = Reading(latest, list(_edits(file, history)), list(history_notes(history)), findings=withheld)
    if reading.deviations:
        return reading
    # A later revision was made after results were seen, so it cannot test the plan.
    sweep, revised = sweeps.find(db, numbered(name)), len(sweeps.revisions(db, name)) > 1
    if sweep is None:
        return replace(reading, deviations=[f"The sweep {name} has not been run."])
    runs = {(run.arm, run.tier, run.repeat): run for run in sweeps.runs_of(db, sweep)}
    places = list(product(plan.arms, plan.tiers, range(1, plan.repeats + 1)))
    found = [results.read(db, runs[place]) for place in places if place in runs]
    sides = _sides(sweep.name, found)
    absent = ["/".join(map(str, (name, *place))) for place in places if place not in runs]
    deviations = [
        *([f"Planned, and never submitted: {listed(absent)}."] if absent else ()),
        *_timing(sweep, found, registrations.submitted(db, sweep.id), latest.time),
        *dict.fromkeys(each for run in found for each in _unlike_the_plan(plan, run)),
        *_mixed_judges(plan, sides),
    ]
    notes = list(reading.notes)
    if revised:
        notes.append(f"Only {sweep.name} is read. Its later revisions are not in the plan.")
    if unplanned := [run.name for place, run in runs.items() if place not in places]:
        notes.append(f"Not in the plan, and not read: {listed(unplanned)}.")
    if deviations:
        return replace(reading, deviations=deviations, notes=notes)
    replays = list(_fidelities(db, plan, sides, file.path.parent))
    checks = [*_checks(plan, sides), *(check for pair in replays for check in figures.fidelity(*pair))]
    if not (plan.study.controls or plan.study.fidelity):
        notes.append("The plan has no control, so nothing shows that the sweep measured memory.")
    reading = replace(reading, notes=notes, checks=checks, fidelities=[each for _, each in replays])
    if not reading.interpreted:
        return reading
    tests = {
        name: (each, sides[each.base, each.tier or ""], sides[each.candidate, each.tier or ""])
        for name, each in plan.study.hypotheses.items()
    }
    notes += validity.warnings(list(sides.values()))
    return replace(reading, notes=notes, findings=figures.findings(tests))


def utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def history_notes(history: Sequence[Registration]) -> Iterator[str]:
    *earlier, latest = history
    if earlier:
        hashes = listed([f"{each.hash[:12]} of {utc(each.time)}" for each in earlier])
        yield f"It replaces {counted(len(earlier), 'earlier plan')} for this sweep: {hashes}."
    if latest.known_runs:
        yield (
            "Before it was registered, an arm under test had results on the same conversations: "
            f"{listed(latest.known_runs)}."
        )


def _printable(value: object) -> str:
    """Postgres refuses NUL and lone surrogates, which a JSON file can hold."""
    return "".join(filter(str.isprintable, str(value)))


def _edits(file: PlanFile, history: Sequence[Registration]) -> Iterator[str]:
    latest, actual = history[-1], plan_file.hash_of(file.plan)
    if actual != latest.hash:
        replaced = any(each.hash == actual for each in history)
        what = "was replaced by a later plan" if replaced else "was edited after it was registered"
        old, new = (file.plan, latest.plan) if replaced else (latest.plan, file.plan)
        yield f"{file.path} {what}: {'; '.join(islice(plan_file.changes(old, new), _MOST_CHANGES))}."
    elif file.stated_hash != actual:
        yield f"{file.path} was edited after it was registered: its hash is not that of its plan."


def _sides(sweep: str, found: Sequence[RunResults]) -> Sides:
    grouped = defaultdict(list)
    for each in found:
        grouped[each.run.arm, each.run.tier].append(each)
    return {place: Side("/".join((sweep, *place)), tuple(runs)) for place, runs in grouped.items()}


def _timing(
    sweep: sweeps.Sweep, found: Sequence[RunResults], submitted: Mapping[int, datetime], registered: datetime
) -> Iterator[str]:
    if sweep.source is None:
        yield f"{sweep.name} was imported or rescored, so its answers may be older than the plan."
    if (first := min(submitted.values(), default=registered)) < registered:
        yield f"The run came first: it was submitted at {utc(first)}, before the plan was registered."
    if pending := sum(summarise(each.outcomes).pending for each in found):
        yield f"The sweep is not finished: it has {counted(pending, 'question')} to go. Let it finish."


def _unlike_the_plan(plan: RegisteredPlan, found: RunResults) -> Iterator[str]:
    run = found.run
    for change in plan_file.changes(plan.arms[run.arm], settings_of(run.settings)):
        yield f"Arm {run.arm} is not as registered: {change}."
    planned, asked = plan.sample(run.arm, run.tier), defaultdict(set)
    for outcome in found.outcomes:
        asked[outcome.conversation].add(outcome.question.key)
    both = {key: chosen for key, chosen in planned.items() if key in asked}
    unlike = {
        "lacks the conversations": [key for key in planned if key not in asked],
        "adds the conversations": [key for key in asked if key not in planned],
        "has other data in": [key for key, each in both.items() if found.digests.get(key) != each.hash],
        "asks other questions of": [key for key, each in both.items() if asked[key] != set(each.questions)],
    }
    for what, keys in unlike.items():
        if keys:
            yield f"Tier {run.tier} is not as registered: it {what} {listed(keys)}."


def _mixed_judges(plan: RegisteredPlan, sides: Sides) -> Iterator[str]:
    """Equal settings can still give two judges, as when a local one is rebuilt half way."""
    for name, each in plan.study.hypotheses.items():
        base, candidate = (sides.get((arm, each.tier or "")) for arm in (each.base, each.candidate))
        judged = all(side and any(run.fingerprints for run in side.runs) for side in (base, candidate))
        if base and candidate and judged and (unlike := other_judge(base, candidate)):
            yield f"The arms of {name} were not scored by one judge: they differ in {', '.join(unlike)}."


def _subject(plan: RegisteredPlan, arm: str, tier: str) -> str:
    return f"{arm}/{tier}" if len(plan.tiers) > 1 else arm


def _checks(plan: RegisteredPlan, sides: Sides) -> Iterator[Check]:
    named = {_subject(plan, *place): side for place, side in sides.items()}
    yield from figures.scored(named, plan.study.min_scored)
    for (arm, wanted), tier in product(plan.study.controls.items(), plan.tiers):
        yield from figures.control(_subject(plan, arm, tier), sides[arm, tier], wanted)


def _fidelities(
    db: Connection, plan: RegisteredPlan, sides: Sides, folder: Path
) -> Iterator[tuple[str, Fidelity]]:
    """Of every repeat, since each has an ingest of its own."""
    for arm, control in plan.study.fidelity.items():
        path, tier = folder / control.production, control.tier or ""
        try:
            production = fidelity.read(path)
            if production.hash != plan.productions[arm]:
                raise BadInput(f"{path} has changed since the plan was registered.")
        except BadInput as error:
            cause = str(error).removesuffix(".")
            yield _subject(plan, arm, tier), Fidelity(sides[arm, tier].name, control, unknown=[cause])
            continue
        for run in (each.run for each in sides[arm, tier].runs):
            repeat = f", repeat {run.repeat}" if plan.repeats > 1 else ""
            yield _subject(plan, arm, tier) + repeat, fidelity.measure(db, run, production, control)
