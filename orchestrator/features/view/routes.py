"""From an address to a page, and the pages of sweeps: their list, their progress and their history."""

import logging
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from models.db.connection import cause_of
from models.errors import BadInput
from models.revisions import numbered, sweep_of
from models.store.queue import ledger, status, sweeps
from models.store.reading import totals
from orchestrator.analysis.metrics import METRICS
from orchestrator.features.history import run as history
from orchestrator.features.history import view as history_view
from orchestrator.features.view import cache, results
from orchestrator.features.view.asked import Asked, NotFound, sweep_named
from orchestrator.infrastructure import connections
from orchestrator.operations import status as status_view
from orchestrator.rendering import html
from orchestrator.rendering.document import Block, Blocks, Conclusion, Field, Form, Text, Title, encoded
from orchestrator.sections import addresses

_PAGE = 30  # Sweeps.
_SUGGESTED = 40  # Sweeps, whose runs a form offers.
log = logging.getLogger(__name__)


class _Live(list[Block]):
    """A page that fetches itself again while it is open."""


def respond(path: str, query: str, *, tries: int = 2) -> tuple[int, str]:
    """An HTTP status, and a page."""
    try:
        engine = connections.database()
    except BadInput as error:
        return _database_is_away(str(error))
    try:
        asked = Asked.of(path, query)
        if asked.page not in _ROUTES:
            raise NotFound("There is no page at this address.")
        with engine.connect().execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        ) as db:
            made = _ROUTES[asked.page](db, asked)
            return 200, html.render(made, served=True, is_live=isinstance(made, _Live))
    except NotFound as error:
        return 404, _problem("Not found", str(error))
    except BadInput as error:
        forced = (
            Text("Compare them anyway", link=f"/{asked.page}?{query}&force=1")
            if "--force" in str(error)
            else ""
        )
        return 400, _problem("This cannot be shown", str(error).removesuffix("\nOr pass --force."), forced)
    except DBAPIError as error:
        if error.connection_invalidated and tries > 1:  # The database may be back already.
            return respond(path, query, tries=tries - 1)
        return _database_is_away(cause_of(error))
    except Exception:
        log.exception("Could not show %r", path)
        return 500, _problem(
            "This page failed", "That is a fault in memsweep. The server's log has the details."
        )


def _database_is_away(cause: str) -> tuple[int, str]:
    advice = "No result is lost. Start it, in local mode with `memsweep status`, and reload this page."
    return 503, _problem("The database is away", cause, advice)


def _problem(title: str, *lines: Block) -> str:
    return html.render([Title(title), *lines, Text("See all sweeps", link="/")], served=True)


def _home(db: Connection, asked: Asked) -> Blocks:
    every, words, number = history.latest(db), asked.get("search").lower().split(), asked.page_number()
    if not every:
        return _Live(
            [
                Title("Sweeps"),
                Conclusion(
                    None, "There are no sweeps yet.", ["A sweep is one experiment on memory systems."]
                ),
                ("Run a small one that needs no key: ", Text("memsweep demo", "code")),
                ("Or write your own sweep file: ", Text("memsweep init", "code")),
            ]
        )
    found = [
        each for each in every if all(word in f"{each.name} {each.note or ''}".lower() for word in words)
    ]
    shown = found[(number - 1) * _PAGE : number * _PAGE]
    if found and not shown:
        raise NotFound("The list of sweeps ends before this page.")
    rows = [cache.kept(db, "listed", [each], partial(history.listed, db, [each]), len)[0] for each in shown]
    turns = {"Newer": (number > 1, number - 1), "Older": (number * _PAGE < len(found), number + 1)}
    links = [
        Text(label, link=f"/?{encoded([('search', asked.get('search')), ('page', to)])}")
        for label, (exists, to) in turns.items()
        if exists
    ]
    return [
        Title("Sweeps"),
        Text("Each row is a sweep's latest revision, the newest first.", "soft"),
        Form("/", [Field("search", "Name or note", asked.get("search"))], "Search"),
        *(history_view.sweeps(rows) if rows else ["No sweep matches."]),
        results.row_of_links(links),
    ]


def _sweep(db: Connection, asked: Asked) -> Blocks:
    """A sweep that is not finished shows its progress, which is quick to read at any size."""
    sweep = sweep_named(db, asked.name)
    if "/" in asked.name:
        return results.page(db, asked)
    found, runs = status.of(db, sweep), sweeps.runs_of(db, sweep)
    has_scores = bool(runs) and runs[0].kind != "labels"
    if has_scores and (found.state == "done" or asked.get("results")):
        return results.page(db, asked)
    _, *progress = status_view.one_sweep(found, ledger.spending(db, sweep.id))
    done, total = totals.questions(db, sweep.id)
    state = Text(found.state, status_view.TONES.get(found.state, ""))
    said = (
        f"{done:,} of {total:,} questions are done." if has_scores else "This sweep holds a model's labels."
    )
    causes = (
        [sweep.paused]
        if found.state == "paused" and sweep.paused
        else [g.cause for g in found.failure_groups]
    )
    links = [Text("Results so far", link=f"{addresses.sweep(sweep.name)}?results=1")] * has_scores
    links.append(Text("History", link=addresses.history(sweep.name)))
    blocks: list[Block] = [
        Title(sweep.name),
        results.row_of_links(links),
        Conclusion(state, said, causes[:1]),
        *progress,
    ]
    return blocks if found.state == "done" else _Live(blocks)


def _history(db: Connection, asked: Asked) -> Blocks:
    name = sweep_named(db, asked.name).name
    every = sweeps.revisions(db, name)
    found = cache.kept(db, "history", every, lambda: history.revisions(db, name), len)
    _, *tables = history_view.revisions(found)
    form = [_compare_form(db, asked, every[::-1])] if len(every) > 1 else []
    return [Title(f"History of {sweep_of(name)}"), *history_view.overview(found), *tables, *form]


def _compare(db: Connection, asked: Asked) -> Blocks:
    if asked.get("run") or (asked.get("base") and asked.get("candidate")):
        return results.page(db, asked)
    advice = (
        "Name two runs, each as SWEEP/ARM, to see what changed. Name whole sweeps to rank all their arms."
    )
    return [Title("Compare"), advice, _compare_form(db, asked, sweeps.every(db)[::-1])]


def _compare_form(db: Connection, asked: Asked, offered: list[sweeps.Sweep]) -> Form:
    runs = sweeps.runs_of_all(db, [each.id for each in offered[:_SUGGESTED]])[::-1]
    names = list(dict.fromkeys(f"{numbered(r.sweep)}/{r.arm}/{r.tier}" for r in runs if r.kind != "labels"))
    fields = [
        Field("base", "Base: before the change", asked.get("base"), names),
        Field("candidate", "Candidate: with the change", asked.get("candidate"), names),
        Field("metric", "What decides (the pass rate, if empty)", asked.get("metric"), list(METRICS)),
    ]
    return Form("/compare", fields, "Compare")


_ROUTES: dict[str, Callable[[Connection, Asked], Blocks]] = {
    "": _home,
    "sweep": _sweep,
    "history": _history,
    "compare": _compare,
    "diagnose": results.page,
    "questions": results.questions,
    "question": results.question,
}
