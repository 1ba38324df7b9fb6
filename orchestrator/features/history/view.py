"""The list of sweeps and the list of revisions, for people and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC
from typing import Any

from models.revisions import number_of, numbered, sweep_of
from models.store.queue.ledger import Spending
from models.store.queue.sweeps import Sweep
from orchestrator.features.history.figures import Change
from orchestrator.features.history.run import Listed, Revision
from orchestrator.rendering.document import (
    Blocks,
    Chart,
    Conclusion,
    Heading,
    Line,
    Pairs,
    Point,
    Table,
    Text,
    plain,
)
from orchestrator.rendering.text import ABSENT, counted, dollars, excerpt, fraction, listed, percent, whole
from orchestrator.sections import addresses, prices
from orchestrator.sections.differences import changed_settings


def sweeps(found: Sequence[Listed]) -> Blocks:
    if not found:
        yield "There are no sweeps yet. Try `memsweep demo`."
        return
    rows: list[list[Line]] = [
        [
            Text(each.latest.name, link=addresses.sweep(each.latest.name)),
            date(each.latest),
            each.state,
            whole(each.arms),
            percent(each.best_pass_rate),
            _paid(each.spending) if each.spending.calls else ABSENT,
            excerpt(each.latest.note or "", 20),
        ]
        for each in found
    ]
    yield Table(["sweep", "date", "state", "arms", "best pass", "paid", "note"], rows, ("arms", "note"))


def revisions(found: Sequence[Revision]) -> Blocks:
    has_tiers = len({result.tier for each in found for result in each.results}) > 1
    rows: list[list[Line]] = [
        [
            Text(
                f"@{number_of(each.sweep.name)}/{result.arm}" + f"/{result.tier}" * has_tiers,
                link=addresses.report(f"{numbered(each.sweep.name)}/{result.arm}/{result.tier}"),
            ),
            result.version or ABSENT,
            f"{result.scored:,}/{result.questions:,}",
            Text(percent(result.pass_rate), "strong"),
            fraction(result.mean_score),
            fraction(result.recall),
            prices.marked(result.whole_cost_usd, result.cost_includes_backend),
        ]
        for each in found
        for result in each.results
    ]
    yield Heading(sweep_of(found[0].sweep.name), counted(len(found), "revision"))
    if any(result.scored for each in found for result in each.results):
        yield Table(["run", "version", "scored", "pass", "mean", "recall", "cost"], rows, ("mean",))
    else:
        yield Table(["run", "version", "recall", "cost"], [[*row[:2], *row[-2:]] for row in rows])
    yield Heading("What changed", "and what was paid for new calls")
    names = [each.sweep.name for each in found]
    links = [Text(f"@{number_of(name)}", link=addresses.sweep(name)) for name in names]
    yield Pairs(list(zip(links, map(_story, found), strict=True)))


def overview(found: Sequence[Revision]) -> Blocks:
    """For a page."""
    latest = found[-1]
    about = [] if latest.changes is None else [plain(_story(latest))]
    yield Conclusion(
        None, f"{counted(len(found), 'revision')}. The latest is {numbered(latest.sweep.name)}.", about
    )
    for title, key in (("Pass rate", "pass_rate"), ("Recall", "recall")):
        series: dict[str, list[Point]] = defaultdict(list)
        for each in found:
            for result in (one for one in each.results if getattr(one, key) is not None):
                series[f"{result.arm}/{result.tier}"].append(
                    Point(number_of(each.sweep.name), getattr(result, key))
                )
        if any(len(points) > 1 for points in series.values()):
            yield Chart(title, "revision", dict(series), "@{:.0f}".format, "{:.0%}".format, whole_x=True)


def _story(revision: Revision) -> Line:
    sweep, state = revision.sweep, "" if revision.state == "done" else f", {revision.state}"
    changed = "; ".join(map(_change, revision.changes or ())) or "no setting changed"
    parts = filter(None, (sweep.note, "" if revision.changes is None else changed))
    return Text(f"{date(sweep)}, {_paid(revision.spending)}{state}", "soft"), "".join(f". {p}" for p in parts)


def _change(change: Change) -> str:
    if change.setting == "data":
        return f"other conversations or questions in {change.after}"
    if change.setting in ("arms", "tiers"):
        return "; ".join(_members(change))
    where = f" in {listed(change.arms, 2)}" if change.arms else ""
    return changed_settings({change.setting: (change.before, change.after)}) + where


def _members(change: Change) -> Iterator[str]:
    for verb, one, other in (
        ("added", change.after, change.before),
        ("removed", change.before, change.after),
    ):
        if names := [name for name in one if name not in other]:
            yield f"{verb} {listed(names, 3)}"


def date(sweep: Sweep) -> str:
    return f"{sweep.created_at.astimezone():%Y-%m-%d %H:%M}"


def _paid(spending: Spending) -> str:
    return dollars(spending.known_cost_usd) + " + ?" * bool(spending.unknown_cost and spending.priced_replies)


def sweeps_as_json(found: Sequence[Listed]) -> dict[str, Any]:
    return {
        "sweeps": [
            _about(each.latest, each.state, each.spending)
            | {"revisions": each.revisions, "arms": each.arms, "best_pass_rate": each.best_pass_rate}
            for each in found
        ]
    }


def revisions_as_json(found: Sequence[Revision]) -> dict[str, Any]:
    return {
        "sweep": sweep_of(found[0].sweep.name),
        "revisions": [
            _about(each.sweep, each.state, each.spending)
            | {"changes": list(map(asdict, each.changes or ())), "results": list(map(asdict, each.results))}
            for each in found
        ],
    }


def _about(sweep: Sweep, state: str, spending: Spending) -> dict[str, Any]:
    return {
        "sweep": sweep_of(sweep.name),
        "name": numbered(sweep.name),
        "revision": number_of(sweep.name),
        "date": sweep.created_at.astimezone(UTC).isoformat(timespec="seconds"),
        "note": sweep.note,
        "state": state,
        "calls": spending.calls,
        "paid_usd": spending.known_cost_usd,
    }
