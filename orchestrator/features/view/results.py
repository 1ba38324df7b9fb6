"""The pages of results: a report, a comparison or a diagnosis, each with its questions, and one question."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil

from sqlalchemy import Connection

from models.errors import BadInput
from models.results import Run
from models.store.queue import sweeps
from orchestrator.analysis.comparison import Comparison, Side
from orchestrator.analysis.metrics import PASS_RATE
from orchestrator.features.compare import page as compare_page
from orchestrator.features.compare import run as comparing
from orchestrator.features.diagnosis import page as diagnosis_page
from orchestrator.features.diagnosis import run as diagnosing
from orchestrator.features.diagnosis.causes import CAUSES
from orchestrator.features.report import page as report_page
from orchestrator.features.show import run as showing
from orchestrator.features.show import view as show_view
from orchestrator.features.show.listing import FILTERS, Listing, Row, legend
from orchestrator.features.show.page import Page
from orchestrator.features.show.question_list import typical
from orchestrator.features.view import cache
from orchestrator.features.view.asked import Asked, NotFound, sweep_named
from orchestrator.operations import lookup
from orchestrator.rendering.document import (
    Block,
    Blocks,
    FilteredList,
    Heading,
    Line,
    Paging,
    Text,
    Title,
    encoded,
)
from orchestrator.sections import addresses

_PAGE = 50  # Questions.
_MOST_PANES = 6
_WHOLE = show_view.Lengths(5, 400, 400, 3000, 400, opens=True, has_every_hit=True)
_SUBJECT = ("run", "base", "candidate", "metric", "lower_is_better", "by", "force")


def page(db: Connection, asked: Asked) -> list[Block]:
    """Links to the pages around it come under its title, and the first of its questions at its end."""
    found = _page(db, asked)
    title = next(at for at, block in enumerate(found.blocks) if isinstance(block, Title)) + 1
    links = row_of_links(list(_links(db, asked, found.questions)))
    listed = _list(replace(asked, query=_subject(asked)), found.questions)
    return [*found.blocks[:title], links, *found.blocks[title:], Heading("Questions"), *listed]


def questions(db: Connection, asked: Asked) -> Blocks:
    """The list alone. Its address is that of its page, after /questions."""
    kind, _, name = asked.name.partition("/")
    found = _page(db, own := Asked(kind, name, asked.query))
    title = next(block.text for block in found.blocks if isinstance(block, Title))
    yield Title(f"Questions: {title}")
    yield Text("Back to the figures", link=f"{_path(own)}?{encoded(_subject(own))}".rstrip("?"))
    yield from _list(own, found.questions)


def question(db: Connection, asked: Asked) -> Blocks:
    key, names = asked.get("id"), asked.every("run")
    if not (key and 0 < len(names) <= _MOST_PANES):
        raise NotFound(f"The address of a question has its id, and from one to {_MOST_PANES} runs.")
    shown, causes = [], list[str | None]()
    for name in names:
        sweep_named(db, name)
        try:
            around = showing.around(db, name, key)
            shown.append(showing.of_results(db, around, key))
        except BadInput as error:
            raise NotFound(str(error)) from None
        side, score = Side(name, (around,)), shown[-1].outcome.score
        is_explained = score and not score.passed and diagnosing.has_record(side)
        findings = diagnosing.of_side(db, side).findings if is_explained else ()
        own = (each for each in findings if each.case.outcome.question.key == key)
        causes.append(next((f"{CAUSES[each.cause].capitalize()}. {each.reason}" for each in own), None))
    return show_view.document(shown, _WHOLE, causes)


def row_of_links(links: Sequence[Text]) -> Line:
    return tuple(part for link in links for part in (" · ", link))[1:]


def _page(db: Connection, asked: Asked) -> Page:
    names = (
        [asked.name]
        if asked.page == "sweep"
        else [*asked.every("base"), *asked.every("candidate"), *asked.every("run")]
    )
    makers: dict[str, Callable[[Connection, Asked, Sequence[str]], Page]] = {
        "sweep": _report,
        "compare": _comparison,
        "diagnose": _diagnosis,
    }
    if asked.page not in makers or not names:
        raise NotFound("This address names no run.")
    of = [sweep_named(db, name) for name in names]
    try:
        runs = tuple(run.id for name in names for run in lookup.stored_runs(db, name))
    except BadInput as error:
        raise NotFound(str(error)) from None
    key = asked.page, asked.name, _subject(asked), runs
    return cache.kept(db, key, of, lambda: makers[asked.page](db, asked, names), _size)


def _size(found: Page) -> int:
    return sum(len(run.outcomes) for side in found.questions.sides for run in side.runs)


def _report(db: Connection, asked: Asked, names: Sequence[str]) -> Page:
    return report_page.page([run for side in lookup.stored_sides(db, names[0]) for run in side.runs])


def _comparison(db: Connection, asked: Asked, names: Sequence[str]) -> Page:
    sides = [_renamed(db, lookup.stored_sides(db, name)) for name in names]
    metric, is_lower, by = asked.get("metric") or None, asked.is_set("lower_is_better"), asked.get("by")
    found = comparing.of_sides(db, sides, metric, is_lower, by or "category", force=asked.is_set("force"))
    return compare_page.page(found)


def _diagnosis(db: Connection, asked: Asked, names: Sequence[str]) -> Page:
    base, *others = _renamed(db, [lookup.stored(db, name) for name in names[:2]])
    subject: Side | Comparison = base
    if others:
        subject = lookup.comparison(base, others[0], metric=PASS_RATE, force=asked.is_set("force"))
    return diagnosis_page.page(diagnosing.diagnose(db, subject, (), texts=False), subject)


def _renamed(db: Connection, sides: Sequence[Side]) -> list[Side]:
    return [replace(side, name=lookup.side_name(db, side)) for side in sides]


def _subject(asked: Asked) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, value in asked.query if name in _SUBJECT)


def _path(asked: Asked) -> str:
    return addresses.report(asked.name) if asked.page == "sweep" else f"/{asked.page}"


def _links(db: Connection, asked: Asked, listing: Listing) -> Iterator[Text]:
    sides, names = listing.sides, dict.fromkeys(side.run.sweep for side in listing.sides)
    if asked.page != "sweep" or "/" in asked.name:
        yield from (Text(f"Sweep {name}", link=addresses.sweep(name)) for name in names)
    if asked.page == "sweep" and len(revisions := sweeps.revisions(db, sides[0].run.sweep)) > 1:
        yield Text(f"History ({len(revisions)} revisions)", link=addresses.history(revisions[0].name))
    yield Text("Questions", link="?status=")
    explained = [side for side in sides if diagnosing.has_record(side) and side.means(PASS_RATE)]
    forced = "&force=1" * asked.is_set("force")
    if asked.page != "diagnose" and listing.is_comparison and len(explained) == 2:
        by_passes = asked.get("metric") in ("", PASS_RATE.name)  # A diagnosis always goes by them.
        label = "Why questions regressed" if by_passes else "Why answers no longer pass"
        yield Text(label, link=addresses.diagnosis(*sides) + forced)
    elif asked.page != "diagnose" and not listing.is_comparison:
        for side in [each for each in explained if len(sides) == 1 or not each.control][:_MOST_PANES]:
            label = "Why answers were wrong" if len(sides) == 1 else f"Why {side.name} missed"
            yield Text(label, link=addresses.diagnosis(side))
    if asked.page == "diagnose" and listing.is_comparison:
        yield Text("Comparison", link=addresses.compare(sides[0], sides[1]) + forced)
    elif len(sides) == 1:
        yield Text(
            "Compare with another run",
            link=f"/compare?{encoded([('candidate', addresses.of_side(sides[0]))])}",
        )


def _list(asked: Asked, listing: Listing) -> Blocks:
    chosen = {name: value for name in FILTERS if (value := asked.get(name))}
    if "arm" in chosen and chosen["arm"] not in listing.choices["arm"]:
        raise NotFound(f"There is no arm {chosen['arm']!r} among these questions.")
    number = asked.page_number()
    rows, counts = listing.filtered(chosen, (number - 1) * _PAGE, _PAGE)
    found = counts[chosen.get("status", "")]
    if number > (pages := max(1, ceil(found / _PAGE))):
        raise NotFound(f"This list ends at page {pages:,}.")
    paging = Paging(f"/questions{_path(asked)}", _subject(asked), chosen, counts, found, number, pages)
    entries = [
        replace(listing.entry(row), link=addresses.question(row.key, _runs(listing, row, chosen.get("arm"))))
        for row in rows
    ]
    yield Text(legend(listing), "soft")
    yield FilteredList(listing.statuses, listing.choices, entries, len(listing.rows), paging)


def _runs(listing: Listing, row: Row, arm: str | None) -> list[Run]:
    """Of each side, its typical repeat. The controls come last, and are the first to be left out."""
    asked = [(side, each) for side, each in zip(listing.sides, row.repeats, strict=True) if each]
    if not listing.is_comparison:
        asked = sorted((e for e in asked if arm in (None, e[0].name)), key=lambda each: bool(each[0].control))
    return [side.runs[each.index(typical(each))].run for side, each in asked[:_MOST_PANES]]
