"""The `history` command."""

from orchestrator.features.options import JsonFlag, SweepOrAll
from orchestrator.infrastructure.connections import snapshot
from orchestrator.rendering import terminal
from orchestrator.rendering.document import Text

_HINT = Text("Each row is a sweep's latest revision. `memsweep history SWEEP` lists them all.", "soft")


def history(sweep: SweepOrAll = None, json: JsonFlag = False) -> None:
    """List the sweeps, or one sweep's revisions with what changed and what they scored."""
    from orchestrator.features.history import run, view

    with snapshot() as db:
        if sweep is None:
            every = run.listed(db, run.latest(db))
            terminal.output(
                view.sweeps_as_json(every) if json else [*view.sweeps(every), *[_HINT] * bool(every)],
                full=False,
            )
        else:
            found = run.revisions(db, sweep)
            terminal.output(view.revisions_as_json(found) if json else view.revisions(found), full=False)
