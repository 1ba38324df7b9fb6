"""Emptying a scope, and making sure that it is empty."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Protocol, TypeVar

from models.memory import Listing
from models.settings import BackendSettings
from models.store.content.scopes import fresh_name
from worker.execution.job import gather_or_cancel
from worker.faults import Blocked, Failure, Outage
from worker.memory.backend import BY_SCOPE, Backend
from worker.memory.catalog import backend_class

R = TypeVar("R")
_AT_ONCE = 500


class Caller(Protocol):
    """Makes a call to the backend, with retries."""

    async def __call__(self, request: Callable[[], Awaitable[R]], /) -> R: ...


def undeletable(settings: BackendSettings) -> str | None:
    """A sentence on what outlasts the emptying of every scope. None if the backend declares nothing."""
    who = f"The backend {settings.url or settings.name}"
    try:
        what = backend_class(settings.name).traits_for(settings).undeletable
    except Blocked:
        return f"{who} cannot be loaded here, so what it keeps after a clean-up is unknown."
    return what and f"{who} may still hold {what}. memsweep cannot delete these."


async def empty(
    backend: Backend,
    call: Caller,
    scope: str,
    recorded: Collection[str],
    sample: str,
    was_listed: bool = True,
) -> None:
    """Raises a Failure unless the scope is seen to be empty. `sample` is a text that it held.

    A search finds only some memories, so it is never used to find what to delete.
    """
    who = f"backend {backend.settings.url or backend.settings.name}"
    if backend.traits.no_delete:
        raise Failure(f"{who}: it has no way to delete, so remove its data on the server")
    can_list = True

    async def listed(name: str) -> Listing | None:
        nonlocal can_list
        try:
            return await call(partial(backend.listing, name)) if can_list else None
        except (Failure, Outage):
            if was_listed:  # Then `recorded` has ids from a listing, and that needs the check below.
                raise
            can_list = False
            return None

    if by_scope := backend.traits.scope_delete or backend.settings.delete_scope:
        await call(partial(backend.delete_scope, scope))
        left = await listed(scope)
    else:
        # The record of a scope comes partly from its listing, which must not hold anyone else's memories.
        if (unused := await listed(fresh_name())) and unused.memories:
            raise Failure(f"{who}: it lists memories in a scope that was never used, so nothing was deleted")
        tried: set[str] = set()
        wanted = sorted(recorded)
        while True:
            for start in range(0, len(wanted), _AT_ONCE):
                page = wanted[start : start + _AT_ONCE]
                await gather_or_cancel(call(partial(backend.delete, scope, id)) for id in page)
            tried.update(wanted)
            left = await listed(scope)
            if not (wanted := sorted({memory.id for memory in left.memories} - tried) if left else []):
                break
    if left.memories if left else await call(partial(backend.search, scope, sample, 1)):
        advice = "" if by_scope else f"; {BY_SCOPE}"
        raise Failure(f"{who}: memories are still there after they were deleted{advice}")
