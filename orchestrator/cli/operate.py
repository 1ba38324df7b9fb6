"""The commands for a sweep that has been submitted."""

from dataclasses import asdict
from typing import Annotated

import typer

from orchestrator.features.options import JsonFlag, Sweep, SweepOrAll
from orchestrator.rendering import terminal
from orchestrator.rendering.console import emit, say


def status(
    sweep: SweepOrAll = None,
    watch: Annotated[bool, typer.Option("--watch", help="Show progress until the work ends.")] = False,
    json: JsonFlag = False,
) -> None:
    """Show a sweep's progress and cost, and the cause of each failure or delay.

    With --watch and a sweep, the exit status is 0 (done), 1 (failed or cancelled) or 3 (paused).
    """
    from orchestrator.operations import progress, status

    if sweep is None:
        if watch:
            progress.follow_all()
        terminal.output({"sweeps": status.all_as_json()} if json else status.overview(status.read_all()))
        return
    if watch:
        progress.follow(sweep)
    found, spending = status.read(sweep)
    terminal.output(status.as_json(found, spending) if json else status.one_sweep(found, spending))
    if watch:
        raise typer.Exit(status.EXIT_STATUS[found.state])


def rerun(
    sweep: Sweep,
    stage: Annotated[str | None, typer.Option(help="Only this stage: ingest, answer or judge.")] = None,
    arm: Annotated[str | None, typer.Option(help="Only this arm of the sweep file.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Only the conversation with this id.")] = None,
) -> None:
    """Queue a sweep's failed and cancelled work again.

    The sweep file is read again first, so a fix that you made there applies. Stored results are kept.
    """
    from orchestrator.operations import control

    control.rerun(sweep, stage, arm, conversation)


def pause(sweep: Sweep) -> None:
    """Pause a sweep. Waits for the calls in flight, and keeps their results."""
    from orchestrator.operations import control

    control.pause(sweep)


def resume(sweep: Sweep) -> None:
    """Continue a paused sweep, with the budget and rate limits that are now in its file."""
    from orchestrator.operations import control

    control.resume(sweep)


def cancel(sweep: Sweep) -> None:
    """Cancel a sweep's unfinished work. Waits for the calls in flight, and keeps all results."""
    from orchestrator.operations import control

    control.cancel(sweep)


def cleanup(
    sweep: SweepOrAll = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is left; delete nothing.")] = False,
    unfinished: Annotated[
        bool, typer.Option("--unfinished", help="Also delete memories that `memsweep rerun` would need.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Delete the memories that sweeps left in their backends, kept ones too. Results are not deleted."""
    from orchestrator.operations.cleanup import clean, document

    results, warnings = clean(sweep, dry_run=dry_run, unfinished=unfinished)
    if json:
        emit({"scopes": [asdict(result) for result in results]})
        for warning in warnings:
            say(warning)
    else:
        terminal.write(document(sweep, results, warnings))
    if any(result.state == "needed" for result in results):
        say("Needed scopes belong to an unfinished sweep. Finish it, or cancel it and pass --unfinished.")
    if any(result.state == "failed" for result in results):
        raise typer.Exit(1)


def delete(
    sweep: Sweep,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    leave_memories: Annotated[
        bool, typer.Option("--leave-memories", help="Delete it even if a backend still holds its memories.")
    ] = False,
) -> None:
    """Permanently delete a sweep and its results. Results that another sweep uses are kept."""
    from orchestrator.operations.cleanup import delete_sweep

    delete_sweep(sweep, confirmed=yes, leave_memories=leave_memories)
