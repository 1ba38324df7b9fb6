"""The `baseline` commands."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from models.errors import BadInput
from orchestrator.features.options import JsonFlag, RunName
from orchestrator.infrastructure import connections
from orchestrator.rendering import terminal
from orchestrator.rendering.console import emit, say
from orchestrator.rendering.document import Table

if TYPE_CHECKING:
    from models.store.archive.baselines import Promotion


def promote(
    run: RunName,
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="The baseline's name.")] = "default",
    json: JsonFlag = False,
) -> None:
    """Make a finished run the baseline. The one before it stays in the history."""
    from models.store.archive import baselines
    from orchestrator.operations import lookup
    from orchestrator.planning import sweep_reader
    from orchestrator.rendering.text import counted

    name = sweep_reader.name(name)
    with connections.database().begin() as db:
        chosen = lookup.stored(db, run)
        outcomes, sweep = chosen.all_outcomes, chosen.run.sweep
        if pending := sum(each.count_unfinished() for each in chosen.runs):
            raise BadInput(
                f"{run} is not finished: it has {counted(pending, 'question')} to go. "
                f"See `memsweep status {sweep}`."
            )
        if (failed := sum(o.error is not None for o in outcomes)) == len(outcomes):
            raise BadInput(f"{run} has no scored question. See `memsweep status {sweep}`.")
        baselines.promote(db, name, [each.run for each in chosen.runs])
        promotion = baselines.named(db, name)
    if failed:
        say(f"warning: {counted(failed, 'question')} failed, which may leave a gate unable to tell.")
    say(f"The baseline {name} is {', '.join(each.name for each in promotion.runs)}.")
    if json:
        emit(_record(promotion))


def list_(json: JsonFlag = False) -> None:
    """Show what each baseline stands for."""
    from models.store.archive import baselines

    with connections.snapshot() as db:
        _show(baselines.in_force(db), json)


def history(
    name: Annotated[str | None, typer.Argument(help="A baseline. Leave out for all.")] = None,
    json: JsonFlag = False,
) -> None:
    """Show every promotion, newest first."""
    from models.store.archive import baselines

    with connections.snapshot() as db:
        _show(baselines.history(db, name and baselines.named(db, name).name), json)


def _show(promotions: list["Promotion"], json: bool) -> None:
    records = [_record(each) for each in promotions]
    if json:
        emit({"baselines": records})
    elif records:
        rows = [[each["name"], ", ".join(each["runs"]), each["promoted_at"]] for each in records]
        terminal.write([Table(["baseline", "runs", "promoted"], rows)])
    else:
        say("There is no baseline yet. Make one with `memsweep baseline promote RUN`.")


def _record(promotion: "Promotion") -> dict[str, Any]:
    return {
        "name": promotion.name,
        "runs": [run.name for run in promotion.runs],
        "promoted_at": promotion.promoted_at.isoformat(timespec="seconds"),
    }
