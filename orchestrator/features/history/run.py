"""Reading the list of sweeps, or the revisions of one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from models.revisions import sweep_of
from models.store.queue import ledger, status, sweeps
from models.store.queue.ledger import Spending
from models.store.reading import results, totals
from orchestrator.analysis.comparison import sides_of
from orchestrator.features.history import figures
from orchestrator.features.history.figures import Change, Result


@dataclass(frozen=True, slots=True)
class Listed:
    """A sweep, by its latest revision."""

    latest: sweeps.Sweep
    revisions: int
    state: str
    arms: int
    best_pass_rate: float | None  # Of its runs, controls aside.
    spending: Spending


@dataclass(frozen=True, slots=True)
class Revision:
    sweep: sweeps.Sweep
    state: str
    spending: Spending
    changes: Sequence[Change] | None  # None for the first.
    results: Sequence[Result]


def latest(db: Connection) -> list[sweeps.Sweep]:
    """Each sweep's latest revision, the newest first."""
    return sorted(
        {sweep_of(each.name): each for each in sweeps.every(db)}.values(), key=lambda each: -each.id
    )


def listed(db: Connection, latest: Sequence[sweeps.Sweep]) -> list[Listed]:
    counts = Counter(sweep_of(each.name) for each in sweeps.every(db))
    ids = [each.id for each in latest]
    scored, arms, rates = totals.by_run(db, ids), defaultdict(set), defaultdict(list)
    for run in sweeps.runs_of_all(db, ids):
        arms[run.sweep].add(run.arm)
        if run.id in scored and not run.settings.answer.control:
            rates[run.sweep].append(scored[run.id].passed / scored[run.id].scored)
    return [
        Listed(
            each,
            counts[sweep_of(each.name)],
            status.of(db, each).state,
            len(arms[each.name]),
            max(rates[each.name], default=None),
            ledger.spending(db, each.id),
        )
        for each in latest
    ]


def revisions(db: Connection, name: str) -> list[Revision]:
    """The oldest first. Only one revision's results are in memory at a time."""
    found = []
    before: figures.Setup | None = None
    for sweep in sweeps.revisions(db, sweeps.named(db, name).name):
        sides = sides_of([results.read(db, run) for run in sweeps.runs_of(db, sweep) if run.kind != "labels"])
        now = figures.setup(sides)
        changes = list(figures.changes(before, now)) if before else None
        state, spending = status.of(db, sweep).state, ledger.spending(db, sweep.id)
        found.append(Revision(sweep, state, spending, changes, list(map(figures.result, sides))))
        before = now
    return found
