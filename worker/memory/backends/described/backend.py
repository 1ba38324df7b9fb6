"""The backend that follows a description."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from math import isfinite
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic import JsonValue, TypeAdapter, ValidationError

from models.memory import Draft, Hit, Listing, Memory
from models.settings import BackendSettings, digest
from worker.calls.retry import polling
from worker.faults import Failure, Fault, Invalid, Outage, Transient
from worker.memory import provenance
from worker.memory.backend import SILENT_CAPS, Backend, Traits
from worker.memory.backends.described import slots as fill
from worker.memory.backends.described.client import Client, name_of, patiently, spoiled
from worker.memory.backends.described.description import Add, Change, Description, Memories
from worker.memory.backends.described.slots import Slots
from worker.memory.rest import NotFound
from worker.memory.search_checks import are_distances, by_score

if TYPE_CHECKING:
    from worker.execution.services import Services

_ENOUGH_SEARCHES = 5  # Fewer may well match equally many memories by chance.
_TIME = TypeAdapter(datetime)
_parsed = lru_cache(Description.model_validate_json)


def description_of(settings: BackendSettings) -> Description:
    assert settings.api
    return _parsed(settings.api.text)


class Described(Backend):
    def __init__(self, settings: BackendSettings, services: "Services") -> None:
        super().__init__(settings, services)
        self.traits, self._api = self.traits_for(settings), description_of(settings)
        self._client = Client(settings, services, self._api, self.exchanged)
        self._open: dict[str, Slots] = {}  # Scopes that must exist, with the slots that name each.
        self._deleted: set[str] = set()
        self._counts: dict[str, dict[str, int | None]] = {}  # By scope and query, how many hits, if too few.
        if "top_k" not in self._api.search.slots:
            self.notes.add(
                "The search does not send {top_k}, so the server decides how many results to give."
            )
        if not self._api.list:
            self.notes.add("The backend has no listing, so only a sample of the writes can be checked.")
        if not self._api.delete:
            self.notes.add("The backend has no way to delete, so all that was written stays on its server.")

    @classmethod
    def traits_for(cls, settings: BackendSettings) -> Traits:
        api = description_of(settings)
        return Traits(
            url=True,
            native=True,
            only_native=api.rewrites,
            source_ids=bool(api.search.mark),
            safe_retries=api.safe_retries,
            scope_delete=bool(api.delete) and not api.deletes_by_id,
            no_delete=not api.delete,
            max_chars=api.max_chars,
            max_top_k=api.max_top_k,
            undeletable=api.undeletable if api.delete else "all the memories that were written to it",
            unsorted=True,
            may_lag=True,
            in_steps=len(api.add) > 1 or any(step.task for step in api.add),
        )

    async def add(self, scope: str, drafts: Sequence[Draft]) -> list[Memory]:
        """A write can take several requests. Once one has been accepted, no fault may pass for a refusal."""
        of_scope, has_begun = await self._opened(scope), False
        made: list[Memory] = []
        try:
            for draft in drafts:
                for step in self._api.add:
                    slots = {**of_scope, **_of_draft(scope, draft, step)}
                    send = partial(self._client.send, step, slots)
                    reply = await (_until_accepted(send) if has_begun else send())
                    has_begun = True
                    self.touched.add(scope)
                    made += self._made(step, draft, reply)
                    await self._wait_for_task(step, slots, reply)
        except Fault as fault:
            if has_begun and isinstance(fault, Transient | Invalid | Outage):
                raise Transient(str(fault), "unknown") from None
            fault.spoils_scope |= has_begun and not self._api.safe_retries
            raise
        self.unconfirmed |= self._client.has_queued and not self._api.wait
        return made

    async def settle(self, scope: str) -> None:
        if self._api.open:  # A conversation that stored nothing is searched too.
            await self._opened(scope)
        wait = self._api.wait
        if wait and "task" not in wait.slots:
            await self._client.wait(wait, await self._opened(scope))

    async def listing(self, scope: str) -> Listing | None:
        if not (step := self._api.list):
            return None
        found: list[Memory] = []
        async with self._if_it_exists(scope) as names:
            for slots in names:
                async for page in self._client.pages(step, slots):
                    found += self._memories(step, page)
        return Listing(tuple(found), complete=bool(step.next) or len(found) not in SILENT_CAPS)

    @asynccontextmanager
    async def searchable(self, scope: str) -> AsyncIterator[None]:
        if scope not in self._open and scope not in self._deleted:
            if not (slots := self._only(await patiently(partial(self._names, scope)))):
                raise Failure(f"{self._client.who}: find does not show a scope that was opened")
            self._open[scope] = slots
        yield
        await self._look_for_a_limit(scope)

    async def _look_for_a_limit(self, scope: str) -> None:
        """A server that ignores {top_k} shows by giving every search the same few of what it holds."""
        counts = list(self._counts.pop(scope, {}).values())
        if len(counts) < _ENOUGH_SEARCHES or len(set(counts)) > 1 or not (count := counts[0]):
            return
        with suppress(Fault):  # The check that follows the searches reports a listing that fails.
            listing = await patiently(partial(self.listing, scope))
            if listing and listing.complete and len(listing.memories) > count:
                self.warnings.add(
                    f"Every search gave {count} results, where more were asked for and stored. Check how the "
                    f"search sends {{top_k}}, or set max_top_k = {count} if that is the server's limit."
                )

    async def search(self, scope: str, query: str, top_k: int) -> list[Hit]:
        step, hits = self._api.search, list[Hit]()
        top_k = min(top_k, self._api.max_top_k or top_k)
        async with self._if_it_exists(scope) as names:
            for slots in names:
                reply = await self._client.send(step, {**slots, "query": query, "top_k": top_k})
                items = self._client.at(step, "results", reply, list)
                scores = self._optional(step, "score", items, float, int)
                if not all(isfinite(score or 0) for score in scores):
                    raise self._client.misfit(step, "score", "it is not a finite number")
                hits += map(Hit, self._memories(step, items), scores)
        self._counts.setdefault(scope, {})[query] = len(hits) if len(hits) < top_k else None
        return hits if are_distances([hits]) else by_score(hits)

    async def delete(self, scope: str, id: str) -> None:
        if not self._api.deletes_by_id:
            return await super().delete(scope, id)
        return await self._delete(scope, {"id": id})

    async def delete_scope(self, scope: str) -> None:
        if not self.traits.scope_delete:
            return await super().delete_scope(scope)
        return await self._delete(scope, {})

    async def _delete(self, scope: str, which: Slots) -> None:
        self._open.pop(scope, None)
        self._deleted.add(scope)
        for slots in await self._names(scope):
            await self._send_delete({**slots, **which})

    async def _send_delete(self, slots: Slots) -> None:
        for step in self._api.delete:
            with suppress(NotFound):  # The clean-up goes on to look for what is left.
                await self._wait_for_task(step, slots, await self._client.send(step, slots))

    async def _opened(self, scope: str) -> Slots:
        if scope not in self._open:
            step = self._api.open
            slots = self._only(await self._names(scope))
            if step and not (self._api.find and slots):
                slots = {"scope": scope}
                reply = await self._client.send(step, {**slots, "request_id": _stable_id(scope)})
                if step.method != "GET":
                    self.touched.add(scope)
                if step.id:
                    slots = {**slots, "scope_id": self._client.at(step, "id", reply, str, int)}
                if reply is not None:
                    await self._wait_for_task(step, slots, reply)
                if self._api.find:
                    await self._require_found(scope, slots)
            self._open[scope] = slots
            self._deleted.discard(scope)
        return self._open[scope]

    async def _require_found(self, scope: str, slots: Slots) -> None:
        """Clean-up takes a scope that `find` does not show for a deleted one, so none may be written to."""
        async for _ in polling(self.settings.access.timeout / 10, 0.05, 2):
            if await patiently(partial(self._names, scope)):
                return
        if self.traits.scope_delete:
            await patiently(partial(self._send_delete, slots))
        raise Failure(
            f"{self._client.who}: find does not show a scope that was opened; check find.name and find.next"
        )

    async def _names(self, scope: str) -> list[Slots]:
        """The slots for each of the server's scopes with that name. Only the server keeps their ids."""
        if scope in self._open:
            return [self._open[scope]]
        if not (step := self._api.find):
            return [{"scope": scope}]
        return [
            {"scope": scope, "scope_id": self._client.at(step, "id", item, str, int)}
            async for page in self._client.pages(step, {"scope": scope})
            for item in page
            if self._client.at(step, "name", item) == scope
        ]

    def _only(self, names: Sequence[Slots]) -> Slots:
        if len(names) > 1:  # An `open` whose reply was lost took effect late.
            raise spoiled(f"{self._client.who}: find shows two scopes of one name; rerun")
        return names[0] if names else {}

    @asynccontextmanager
    async def _if_it_exists(self, scope: str) -> AsyncIterator[list[Slots]]:
        """A 404 means an empty scope only if the description says so, and the scope need not exist."""
        names = await self._names(scope)
        try:
            yield names
        except NotFound as missing:
            if scope in self._open:
                raise
            if not self._api.unknown_scope_is_404:
                missing.args = (f"{missing}; if it means an empty scope, set unknown_scope_is_404 = true",)
                if scope in self._deleted:  # Any other fault would keep the other scopes from being deleted.
                    raise Failure(str(missing)) from None
                raise

    async def _wait_for_task(self, step: Change, slots: Slots, reply: Any) -> None:
        if step.task and self._api.wait:
            of_scope = {name: slots.get(name) for name in ("scope", "scope_id")}
            task = self._client.at(step, "task", reply, str, int)
            await self._client.wait(self._api.wait, {**of_scope, "task": task})

    def _made(self, step: Add, draft: Draft, reply: Any) -> list[Memory]:
        found = self._client.at(step, "id", reply, str, int, list) if step.id else []
        ids = found if isinstance(found, list) else [found]
        if not all(type(id) in (str, int) for id in ids):
            raise self._client.misfit(step, "id", "it gives a list of something other than ids")
        return [Memory.of(draft, str(id), "" if draft.kind == "native" else draft.text) for id in ids]

    def _memories(self, step: Memories, items: Sequence[Any]) -> list[Memory]:
        marks = self._optional(step, "mark", items, str)
        times = self._optional(step, "time", items, str, int, float)
        memories = []
        for item, mark, time in zip(items, marks, times, strict=True):
            text = self._client.at(step, "text", item, str)
            id = str(self._client.at(step, "id", item, str, int)) if step.id else digest(text)
            memory = provenance.marked(id, text, {provenance.KEY: mark})
            if mark and memory.chunk is None:
                self.notes.add(
                    f"A reply had no {{mark}} at {name_of(step)}.mark = {step.mark!r}, but other text."
                )
            is_dated = time and memory.chunk is None  # A mark has the conversation's own date.
            memories.append(replace(memory, time=self._time(step, time)) if is_dated else memory)
        return memories

    def _optional(self, step: Memories, key: str, items: Sequence[Any], *kinds: type) -> list[Any]:
        """Of each item, a value that it may lack. If all lack it, the place may be misspelt."""
        if not (place := getattr(step, key)):
            return [None] * len(items)
        values = [self._client.at(step, key, item, *kinds, type(None)) for item in items]
        if values and all(value is None for value in values):
            self.notes.add(f"A reply had nothing at {name_of(step)}.{key} = {place!r}, in any result.")
        return values

    def _time(self, step: Memories, value: object) -> datetime:
        try:
            time = _TIME.validate_python(value)
        except ValidationError:
            raise self._client.misfit(step, "time", "it is neither ISO 8601 nor a Unix time") from None
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


async def _until_accepted(send: Callable[[], Awaitable[Any]]) -> Any:
    """Sends a write again only while it is known to have had no effect."""

    async def attempt() -> Any:
        try:
            return await send()
        except (Transient, Invalid) as fault:
            if isinstance(fault, Transient) and fault.fate == "unsent":
                raise
            raise Outage(str(fault)) from None

    return await patiently(attempt)


def _stable_id(*parts: object) -> str:
    return str(UUID(digest(*parts), version=4))


def _of_draft(scope: str, draft: Draft, step: Add) -> Slots:
    turns = [(m.role, m.content, m.time) for m in draft.messages] or [("user", draft.text, draft.time)]
    messages: JsonValue = [
        fill.in_body(step.message, {"role": role, "content": content, **fill.of_time(time)})
        for role, content, time in turns
    ]
    return {
        "text": draft.text,
        "messages": messages,
        "mark": provenance.mark(draft)[provenance.KEY],
        "session": draft.messages[0].session if draft.messages else draft.chunk,
        "request_id": _stable_id(scope, draft.chunk, draft.index, draft.text),
        **fill.of_time(draft.time),
    }
