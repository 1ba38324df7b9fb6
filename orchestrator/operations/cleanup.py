"""Deleting what sweeps leave: the scopes that workers did not empty, and a sweep's own results."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from models.errors import BadInput
from models.revisions import sweep_of
from models.store.archive import deletion
from models.store.content import scopes, uncleaned_scopes
from models.store.content.uncleaned_scopes import UncleanedScope
from models.store.queue import locks, shards, sweeps
from orchestrator.infrastructure import connections
from orchestrator.operations import direct_calls
from orchestrator.rendering.console import say
from orchestrator.rendering.document import Blocks, Table, Text
from orchestrator.rendering.text import counted
from worker.faults import Failure, Fault
from worker.memory.catalog import backend_class
from worker.memory.removal import empty, undeletable


@dataclass(frozen=True, slots=True)
class Result:
    """One scope's. Its fields are the keys of `--json`."""

    sweep: str | None
    backend: str
    scope: str
    memories: int
    state: str  # deleted, left (in a dry run), needed or failed.
    cause: str | None


def clean(sweep: str | None, *, dry_run: bool, unfinished: bool) -> tuple[list[Result], list[str]]:
    """Returns each scope's result, and warnings. With `unfinished`, scopes that a rerun would read go too."""
    with connections.snapshot() as db:
        sweep_id = None if sweep is None else sweeps.named(db, sweep).id
        found, warnings = uncleaned_scopes.every(db, sweep_id), _undeletable_data(db, sweep_id)
    if not dry_run:
        return asyncio.run(_empty_all(found, unfinished)), warnings
    return [_result(each, "needed" if _is_needed(each, unfinished) else "left") for each in found], warnings


def delete_sweep(name: str, *, confirmed: bool, leave_memories: bool) -> None:
    with connections.snapshot() as db:
        sweep = sweeps.named(db, name)
        deletion.require_deletable(db, sweep, leave_memories=leave_memories)
        runs, warnings = counted(len(sweeps.runs_of(db, sweep)), "run"), _undeletable_data(db, sweep.id)
        if others := len(sweeps.revisions(db, name)) - 1:
            warnings.append(f"{sweep_of(name)} still has {counted(others, 'other revision')}.")
    if not confirmed:
        say(f"This deletes {sweep.name} and its {runs}, and cannot be undone. Type its name to continue:")
        if sys.stdin.readline().strip() not in (name, sweep.name):
            raise BadInput("That is not its name, so nothing was deleted. In a script, pass --yes.")
    with connections.database().begin() as db:
        deletion.delete_sweep(db, sweep, leave_memories=leave_memories)
    say("\n".join([f"Deleted {sweep.name} and its {runs}.", *warnings]))


def _undeletable_data(db: Connection, sweep_id: int | None) -> list[str]:
    """A sentence for each backend, of one sweep or of all, that keeps data even after a clean-up."""
    sentences = {undeletable(backend) for backend in uncleaned_scopes.backends(db, sweep_id)}
    return sorted(sentence for sentence in sentences if sentence)


def document(sweep: str | None, results: Sequence[Result], warnings: Sequence[str]) -> Blocks:
    if results:
        groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
        for result in results:
            groups[result.sweep or "(none)", result.backend, result.state].append(result.memories)
        rows = [[*names, f"{len(sizes):,}", f"{sum(sizes):,}"] for names, sizes in groups.items()]
        yield Table(["sweep", "backend", "state", "scopes", "memories written"], rows)
    elif warnings:
        yield "Every scope is empty."
    else:
        yield "It has left nothing behind." if sweep else "Nothing is left in any backend of a stored sweep."
    for cause in dict.fromkeys(result.cause for result in results if result.cause):
        yield Text("Failed: ", "bad"), Text(cause, "code")
    yield from (Text(warning, "warning") for warning in warnings)


async def _empty_all(found: Sequence[UncleanedScope], unfinished: bool) -> list[Result]:
    outages: dict[str, str] = {}  # The cause, by backend. A backend that is down is not tried for each scope.

    async def empty_one(uncleaned: UncleanedScope) -> Result:
        run, scope, settings = services.database.run, uncleaned.scope, uncleaned.backend
        if _is_needed(uncleaned, unfinished):
            return _result(uncleaned, "needed")
        if cause := outages.get(settings.model_dump_json()):
            return _result(uncleaned, "failed", cause)
        try:
            backend = backend_class(settings.name)(settings, services)
            if not await run(_release, uncleaned.sweep, scope, unfinished):
                return _result(uncleaned, "needed")
            contents = await run(uncleaned_scopes.contents, scope)
            await empty(backend, direct_calls.caller(backend), scope, *contents)
        except Fault as fault:
            if not isinstance(fault, Failure):
                outages[settings.model_dump_json()] = str(fault)
            return _result(uncleaned, "failed", str(fault))
        await run(scopes.cleaned, scope)
        return _result(uncleaned, "deleted")

    async with direct_calls.services() as services:
        results = [await empty_one(each) for each in found]
        await services.database.run(shards.close_cleanups)
    return results


def _release(db: Connection, sweep: str | None, scope: str, unfinished: bool) -> bool:
    """Checks again under the lock, since a rerun may have been queued meanwhile."""
    if sweep is not None:
        locks.change_sweep(db, sweep)
    for current in uncleaned_scopes.every(db, scope=scope):
        if _is_needed(current, unfinished):
            return False
        if current.needed:
            scopes.give_up(db, scope)
        scopes.release(db, scope)
    return True


def _is_needed(uncleaned: UncleanedScope, unfinished: bool) -> bool:
    return uncleaned.busy or (uncleaned.needed and not unfinished)


def _result(uncleaned: UncleanedScope, state: str, cause: str | None = None) -> Result:
    backend = uncleaned.backend.url or uncleaned.backend.name
    return Result(uncleaned.sweep, backend, uncleaned.scope, uncleaned.memories, state, cause)
