"""Checks of what a sweep assumes about a backend, each in scopes of its own.

A memory is known by a made-up name in it, which survives a backend's rewording. A check that looks for
something's absence first sees that it can be found, or it would pass on a backend that finds nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

from models.memory import Draft, Memory
from models.store.content.scopes import fresh_name
from orchestrator.operations.backend_targets import Target
from orchestrator.operations.scratch_scopes import Exchange, Scratch, with_scratch
from worker.faults import Failure, Fault
from worker.memory.backend import Exchanged
from worker.memory.rest import NoRoute

_DATE = datetime(2021, 3, 14, 9, 26, 53)
_RETRY_SECONDS = 2
_BOATS = [f"My boat is called {name}." for name in ("Vorlith", "Quenmar", "Zabrisk")]
_TEXTS = {
    "other scripts": "Tolvane wrote: café, Straße, Ελληνικά, 記憶, עברית, 🙂.",
    "quotes and markup": """Brisket typed "a" & 'b' <b>c</b> {d} 100% C:\\new\\table $1 `e`.""",
    "white space": "Marlowe listed:\n\n- one\n\t- two,  spaced\nEnd.",
    "a long text": " ".join(f"On day {day} Pellam walked {day * 7} furlongs." for day in range(100, 145)),
}


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    state: Literal["pass", "fail", "skipped"]
    reason: str
    exchanges: Sequence[Exchange] = ()  # The last ones before it failed.
    requests: Sequence[Exchanged] = ()  # The same on the wire, where the backend tells.


@dataclass(frozen=True, slots=True)
class Checked:
    target: Target
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        is_clean = not self.target.left or self.target.traits.no_delete
        return is_clean and all(finding.state != "fail" for finding in self.findings)


class _Skipped(Exception):
    pass


def check(target: Target, memories: int, disposable: bool) -> Checked:
    return Checked(target, with_scratch(target, partial(_run_checks, many=memories), disposable))


async def _run_checks(scratch: Scratch, many: int) -> list[Finding]:
    checks: dict[str, Callable[[Scratch], Awaitable[str]]] = {
        "searchable": _searchable,
        "dates": _dates,
        "text": _text,
        "isolation": partial(_isolation, scopes=[fresh_name(), fresh_name()], what="two scopes"),
        "prefixes": partial(_isolation, scopes=_names_with_one_prefix(), what="the scopes X, X-1 and X-10"),
        "newer_fact": _newer_fact,
        "delete": partial(_delete, many=many),
        "delete_spares": _delete_keeps_others,  # Last, since it may wipe the store.
    }
    found: list[Finding] = []
    for name, run_check in checks.items():
        scratch.show_progress(f"Checking: {name}", len(found), len(checks))
        scratch.exchanges.clear()
        scratch.backend.exchanged.clear()
        try:
            if found and found[0].state == "fail":
                raise _Skipped("it needs a write that can be found")
            if name.startswith("delete") and scratch.backend.traits.no_delete:
                raise _Skipped("the backend has no way to delete")
            found.append(Finding(name, "pass", await run_check(scratch)))
        except _Skipped as skipped:
            found.append(Finding(name, "skipped", str(skipped)))
        except Fault as fault:
            requests = tuple(scratch.backend.exchanged.values())
            found.append(Finding(name, "fail", str(fault), tuple(scratch.exchanges), requests))
    return found


async def _searchable(scratch: Scratch) -> str:
    scope = fresh_name()
    await scratch.write(scope, _drafts(_BOATS[:1]))
    if await _find(scratch, scope, _BOATS[0]):
        return "a write was found as soon as the backend had settled"
    await asyncio.sleep(_RETRY_SECONDS)
    if await _find(scratch, scope, _BOATS[0]):
        raise Failure("a write was found only after a wait, so a sweep would search too early")
    raise Failure(f"a search for a write's own words did not find it, at once or after {_RETRY_SECONDS} s")


async def _dates(scratch: Scratch) -> str:
    memory = await _write_and_find(scratch, fresh_name(), _BOATS[0])
    time = memory.time
    if time and time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    if scratch.backend.traits.dates:
        if time != _DATE:
            raise Failure(f"a memory dated {_DATE} came back {f'dated {time}' if time else 'with no date'}")
        return "a memory came back with its date and time"
    if f"{_DATE:%Y-%m-%d}" not in memory.text:
        raise Failure(f"the date {_DATE:%Y-%m-%d} was put in the text, which came back as {memory.text!r}")
    return "the backend declares no dates, so the day went into the text, and came back"


async def _text(scratch: Scratch) -> str:
    changed, shown = [], list[Exchange]()
    for what, text in _TEXTS.items():
        scope = fresh_name()
        scratch.exchanges.clear()
        for sent in await scratch.write(scope, _drafts([text])):
            back = [memory.text for memory in await scratch.search(scope, sent.text)]
            if sent.text not in back:
                changed.append(f"{what}: {_difference(sent.text, back[0]) if back else 'not found'}")
                shown = shown or list(scratch.exchanges)
                break
    if changed:
        scratch.show_instead(shown)
        raise Failure("; ".join(changed))
    return f"unchanged: {', '.join(_TEXTS)}"


async def _isolation(scratch: Scratch, scopes: Sequence[str], what: str) -> str:
    texts = dict(zip(scopes, _BOATS, strict=False))
    for scope, text in texts.items():
        await _write_and_find(scratch, scope, text)
    for scope in scopes:
        listed = await scratch.listed(scope)
        for other in (each for each in scopes if each != scope):
            if await _find(scratch, scope, texts[other]):
                raise Failure(f"a search of {scope} found a memory of {other}")
            if any(_mentions(memory, texts[other]) for memory in listed):
                raise Failure(f"the listing of {scope} has a memory of {other}")
    return f"{what} saw nothing of each other"


async def _newer_fact(scratch: Scratch) -> str:
    """The facts differ in one name, and each name is once the newer: no wording can win both ways."""
    trials = [
        (f"My {who} is Dr {old}.", f"My {who} is Dr {new}.", f"Who is my {who}?")
        for who, names in (("dentist", ("Halvorn", "Pestrel")), ("vet", ("Okmund", "Trevisk")))
        for old, new in (names, names[::-1])
    ]
    lost, shown = 0, list[Exchange]()
    for old, new, question in trials:
        scope = fresh_name()
        scratch.exchanges.clear()
        await scratch.write(scope, _drafts([old, _BOATS[0], new], timedelta(days=200)))
        ranked = [m for m in await scratch.search(scope, question) if _mentions(m, old) or _mentions(m, new)]
        if not (ranked and _mentions(ranked[0], new)):
            lost, shown = lost + 1, list(scratch.exchanges)
    if lost:
        scratch.show_instead(shown)
        raise Failure(f"the newer fact did not come first in {lost} of {len(trials)} trials")
    return f"the newer of two facts, worded alike, came first in all {len(trials)} trials"


async def _delete(scratch: Scratch, many: int) -> str:
    trial, scope = fresh_name(), fresh_name()
    # One memory first, so that a backend which cannot delete is not left with many.
    await _write_and_find(scratch, trial, _BOATS[0])
    await _empty_and_search(scratch, trial, _BOATS[:1])
    texts = [f"Locker {number} is rented by Kel{number}dra." for number in range(many)]
    await scratch.write(scope, _drafts(texts))
    await _empty_and_search(scratch, scope, [texts[0], texts[many // 2], texts[-1]])
    how = "by scope" if scratch.by_scope else "by id"
    return f"{many:,} memories were written and deleted {how}, and none could be found after"


async def _delete_keeps_others(scratch: Scratch) -> str:
    if not scratch.disposable:
        raise _Skipped(
            "it could wipe the whole store; pass --disposable if this instance may lose everything"
        )
    deleted, *others = *_names_with_one_prefix()[:2], fresh_name()
    kept = dict(zip(others, _BOATS[1:], strict=True))
    for scope, text in kept.items():
        await _write_and_find(scratch, scope, text)

    async def require_kept(how: str) -> None:
        for scope, text in kept.items():
            if not await _find(scratch, scope, text):
                whose = "whose name starts with its name" if scope.startswith(deleted) else "unrelated to it"
                raise Failure(f"deleting one scope {how} took the memories of a scope {whose}")

    await _write_and_find(scratch, deleted, _BOATS[0])
    await scratch.empty(deleted)
    how = "in one call" if scratch.by_scope else "id by id"
    await require_kept(how)
    if not scratch.by_scope:  # Its user will want to know whether delete_scope is safe to set.
        await _write_and_find(scratch, deleted, _BOATS[0])
        try:
            await scratch.call(partial(scratch.backend.delete_scope, deleted))
        except (NoRoute, Failure):
            how += " (it refuses a scope delete)"
        else:
            how += " and in one call"
        await require_kept("in one call")
    return f"one scope was deleted {how}, and the others kept their memories"


async def _empty_and_search(scratch: Scratch, scope: str, texts: Sequence[str]) -> None:
    await scratch.empty(scope)
    for text in texts:
        if await _find(scratch, scope, text):
            cause = "the scope is listed as empty, but a search finds what it held"
            scratch.mark_not_empty(scope, cause)
            raise Failure(cause)


async def _write_and_find(scratch: Scratch, scope: str, text: str) -> Memory:
    await scratch.write(scope, _drafts([text]))
    if memory := await _find(scratch, scope, text):
        return memory
    raise Failure(f"a memory that was just written to {scope} cannot be found there")


async def _find(scratch: Scratch, scope: str, text: str) -> Memory | None:
    return next((memory for memory in await scratch.search(scope, text) if _mentions(memory, text)), None)


def _mentions(memory: Memory, text: str) -> bool:
    """The made-up name is the text's last word."""
    return text.split()[-1].rstrip(".").casefold() in memory.text.casefold()


def _names_with_one_prefix() -> list[str]:
    name = fresh_name()
    return [name, f"{name}-1", f"{name}-10"]


def _drafts(texts: Iterable[str], apart: timedelta = timedelta(minutes=1)) -> list[Draft]:
    return [Draft(at, 0, "raw", text, _DATE + at * apart, (at,)) for at, text in enumerate(texts)]


def _difference(sent: str, back: str) -> str:
    shorter = min(len(sent), len(back))
    at = next((at for at in range(shorter) if sent[at] != back[at]), shorter)
    return f"from character {at + 1}, {sent[at : at + 20]!r} came back as {back[at : at + 20]!r}"
