"""The commands that delete."""

from collections import defaultdict
from typing import Annotated

import typer

from orchestrator import stack
from orchestrator.cli.operate import sweep_name
from orchestrator.cli.output import JsonFlag, emit, out, say


def cleanup(
    sweep: Annotated[str | None, typer.Argument(help="A sweep's name or file. Leave out for all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what is left.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also the memories that a rerun of failed answers needs.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Delete what memsweep left in backends, kept memories too. Results stay."""
    import asyncio

    from models.store import leftovers, sweeps
    from orchestrator.cleanup import Fate, finish, spared
    from orchestrator.reports.text import literal, table

    with stack.snapshot() as db:
        found = leftovers.every(db, None if sweep is None else sweeps.named(db, sweep_name(sweep)).id)
    if dry_run:
        fates = [Fate(each, "needed" if spared(each, unfinished) else "left") for each in found]
    else:
        fates = asyncio.run(finish(found, unfinished=unfinished))
    rows: list[dict[str, object]] = [
        {"sweep": (left := fate.leftover).sweep, "backend": left.backend.url or left.backend.name}
        | {"scope": left.scope, "memories": left.memories, "state": fate.state, "cause": fate.cause}
        for fate in fates
    ]
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for fate, row in zip(fates, rows, strict=True):
        groups[fate.leftover.sweep or "(none)", str(row["backend"]), fate.state].append(
            fate.leftover.memories
        )
    if json:
        emit({"scopes": rows})
    elif not fates:
        out.print("Nothing is left in any backend." if sweep is None else "It has left nothing behind.")
    else:
        lines = [[*names, f"{len(sizes):,}", f"{sum(sizes):,}"] for names, sizes in groups.items()]
        out.print(table(["sweep", "backend", "state", "scopes", "memories written"], lines))
        for cause in dict.fromkeys(fate.cause for fate in fates if fate.cause):
            out.print(literal(cause, "red"), soft_wrap=True)
    if any(fate.state == "needed" for fate in fates):
        say("Needed scopes are a sweep's that is not done. Finish it, or cancel it and pass --unfinished.")
    if any(fate.cause for fate in fates):
        raise typer.Exit(1)
