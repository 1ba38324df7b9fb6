"""Sending a description's requests, and reading the places that it names in their replies."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http.client import responses
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode
from uuid import uuid4

import jmespath
from jmespath.exceptions import JMESPathError

from models.settings import BackendSettings
from worker.calls.retry import polling, with_retries
from worker.calls.waits import Kind, waiting
from worker.faults import Failure, Fault, Invalid, Outage, Throttled
from worker.memory.backend import Exchanged
from worker.memory.backends.described import slots as fill
from worker.memory.backends.described.description import Description, Find, List, Paged, Step, Wait
from worker.memory.backends.described.slots import Slots
from worker.memory.rest import NoRoute, Rest
from worker.redaction import redact

if TYPE_CHECKING:
    from worker.execution.services import Services

R = TypeVar("R")
_SHOWN = 600  # Characters of a request or a reply.
_MOST_PAGES = 10_000
_FAILED = "its work in the background failed, so see its log, and rerun"
_KINDS = {str: "text", list: "a list", dict: "an object", bool: "true or false", type(None): "nothing"}


def name_of(step: Step) -> str:
    return type(step).__name__.lower()


def spoiled(cause: str) -> Failure:
    failure = Failure(cause)
    failure.spoils_scope = True
    return failure


class Client(Rest):
    def __init__(
        self, settings: BackendSettings, services: "Services", api: Description, latest: dict[str, Exchanged]
    ) -> None:
        super().__init__(settings, services, lambda _: {})
        self._api, self._latest = api, latest
        self.has_queued = False  # A reply had the status 202, Accepted.

    async def send(self, step: Step, slots: Slots) -> Any:
        """The reply's body."""
        slots = {"request_id": str(uuid4()), **slots}
        for name in ("id", "scope_id"):
            if slots.get(name) == "":  # A server may take an empty filter for none.
                raise Failure(f"{self.who}: it gave an empty {{{name}}}, so {name_of(step)} was not sent")
        path, params = fill.in_path(step.path, slots), fill.in_params(step.params, slots)
        templates, body = self._api.headers_of(step), fill.in_body(step.body, slots)
        headers = fill.in_headers(templates, {**slots, "key": self._key})
        shown_headers = fill.in_headers(templates, {**slots, "key": self._key and "[key]"})
        request = _in_words(step.method, path, params, shown_headers, body)
        self._remember(step, request, "no reply")
        status, reply_headers, text = await self.transmit(
            step.method, path, params=params, headers=headers, json=body
        )
        self._remember(step, request, f"HTTP {status} {redact(text, self._key)[:_SHOWN]}")
        self.has_queued |= status == 202
        if status == 409 and name_of(step) == "open" and not self._api.find:
            return None  # A shard that resumes opens its scope again.
        if text == responses.get(status):  # Some frameworks send a bare status with its name as the body.
            text = ""
        try:
            reply = self.parse(f"{step.method} {step.path}", status, reply_headers, text)
        except NoRoute as missing:
            missing.args = (f"{missing}, and {name_of(step)}.path",)
            raise
        if step.ok and not self.at(step, "ok", reply):
            raise Failure(f"{self.who}: its reply to {name_of(step)} does not meet ok = {step.ok!r}")
        return reply

    def at(self, step: Step, key: str, reply: Any, *kinds: type) -> Any:
        """What stands at the place that the step's key names. With `kinds`, it must be one of those."""
        try:
            found = jmespath.search(getattr(step, key), reply)
        except (JMESPathError, TypeError):  # Its message would quote the reply.
            raise self.misfit(step, key, "a function in it got a value of the wrong type") from None
        if kinds and type(found) not in kinds:
            has, wanted = (_KINDS.get(kind, "a number") for kind in (type(found), kinds[0]))
            raise self.misfit(step, key, f"it gives {has}, and not {wanted}")
        return found

    def misfit(self, step: Step, key: str, cause: str) -> Failure:
        place = f"{name_of(step)}.{key} = {getattr(step, key)!r}"
        return Failure(f"{self.who}: a reply does not fit {place}: {cause}")

    async def pages(self, step: Paged, slots: Slots) -> AsyncIterator[Any]:
        following, offset, earlier = None, 0, None
        for page in count(1):
            reply = await self.send(step, {**slots, "next": following, "page": page, "offset": offset})
            content = self.at(step, "results", reply, list) if isinstance(step, List | Find) else reply
            if (content and content == earlier) or page > _MOST_PAGES:
                raise self.misfit(step, "next", "the pages repeat, or never end")
            yield content
            if not (following := step.next and self.at(step, "next", reply)):
                return
            offset, earlier = offset + len(content), content

    async def wait(self, step: Wait, slots: Slots) -> None:
        """Returns once every page of the reply says that the work is done."""

        async def is_done() -> bool:
            async for reply in self.pages(step, slots):
                if step.failed and self.at(step, "failed", reply):
                    raise spoiled(f"{self.who}: its reply meets wait.failed; {_FAILED}")
                if not self.at(step, "done", reply, bool):
                    return False
            return True

        fault: Fault | None = None
        with waiting(f"{self.who} to finish its background work", Kind.REPLY, self._timeout):
            async for _ in polling(self._timeout, 0.05, 2):
                try:
                    if await patiently(is_done):
                        return
                    fault = None
                except Outage as outage:  # The work may go on meanwhile, and giving up could cost the scope.
                    fault = outage
                except Invalid as reported:
                    raise spoiled(f"{reported}; {_FAILED}") from None
        raise fault or Failure(
            f"{self.who}: wait.done = {step.done!r} was still false after {self._timeout:g} s; "
            "if the server is only slow, raise the arm's timeout, and rerun"
        )

    def _remember(self, step: Step, request: str, reply: str) -> None:
        name = f"{step.method} {step.path}"
        self._latest.pop(name, None)  # So that they stay in the order of sending.
        self._latest[name] = Exchanged(name_of(step), request, reply)


async def patiently(request: Callable[[], Awaitable[R]]) -> R:
    """With retries, for a request within a call that the limiter has already let through."""

    async def attempt() -> R:
        try:
            return await request()
        except Throttled as throttled:
            await asyncio.sleep(1 if throttled.wait is None else throttled.wait)
            raise

    return await with_retries(attempt)


def _in_words(
    method: str, path: str, params: Mapping[str, str], headers: Mapping[str, str], body: object
) -> str:
    query = ("&" if "?" in path else "?") + urlencode(params, errors="replace") if params else ""
    lines = [f"{method} {path}{query}", *(f"{name}: {value}" for name, value in headers.items())]
    return "\n".join(line[:_SHOWN] for line in (lines if body is None else [*lines, json.dumps(body)]))
