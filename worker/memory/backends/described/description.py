"""A description's schema, with every mistake that can be found before a request is sent.

A stored description is read through these classes, so a key added later needs a default.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import parse_qsl

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PositiveInt, model_validator

from models.sweep_file import Section
from worker.memory.backends.described.slots import names_in

SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "shipped").glob("*.toml"))}
_SCOPE = ("scope", "scope_id")
_TIMES = ("time", "time_s", "time_ms")
_PAGES = ("next", "page", "offset")
_SECRET_NAME = re.compile(r"(auth|authorization|cookie|key|token|secret|password)$", re.IGNORECASE)
_SECRET = re.compile(r"(?=.*\d).{8,}|.{16,}")


def _place(expression: str) -> str:
    try:
        tree = jmespath.compile(expression).parsed
    except (JMESPathError, RecursionError) as error:
        at = getattr(error, "lex_position", getattr(error, "lexer_position", None))
        where = "" if at is None else f", at character {at + 1}"
        advice = 'Write as in data.hits or left == `0`, and put an unusual name in quotes: data."top-hits"'
        raise ValueError(f"it is not JMESPath{where}. {advice}") from None
    if unknown := set(_functions_in(tree)) - set(Functions.FUNCTION_TABLE):
        raise ValueError(f"JMESPath has no function {min(unknown)}")
    if re.search(r'[=!]=\s*("|(true|false|null)\b)', expression):
        raise ValueError("JMESPath would compare with a field of that name. Write 'text', or `true`")
    return expression


def _functions_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _functions_in(child)


def _path(path: str) -> str:
    if not re.fullmatch(r"/[^\s#]*", path):
        raise ValueError("a path starts with /, has no space or #, and follows the arm's url")
    _without_secrets(dict(parse_qsl(path.partition("?")[2])))
    return path


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
            raise ValueError(f"{name!r} cannot be sent: a header is one line of ASCII, under a one-word name")
    return headers


def _without_secrets(table: Any) -> Any:
    for each in table if isinstance(table, list) else ():
        _without_secrets(each)
    for name, value in table.items() if isinstance(table, dict) else ():
        _without_secrets(value)
        if _SECRET_NAME.search(name) and _SECRET.match(str(value)) and not names_in(value):
            raise ValueError(
                f"{name} seems to hold a key, and a description is stored. "
                "Write {key} in a header, and set the arm's api_key_env"
            )
    return table


def _several(value: object) -> object:
    return value if isinstance(value, list) else [value]


Place = Annotated[str, AfterValidator(_place)]
Headers = Annotated[dict[str, str], AfterValidator(_headers), AfterValidator(_without_secrets)]


class Step(Section):
    """One request."""

    SLOTS: ClassVar[tuple[str, ...]] = ()  # Besides those of every step.
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: Annotated[str, AfterValidator(_path)]
    params: Annotated[dict[str, JsonValue], AfterValidator(_without_secrets)] = {}
    headers: Headers = {}
    body: Annotated[JsonValue, AfterValidator(_without_secrets)] = None
    ok: Place | None = None

    @property
    def slots(self) -> set[str]:
        return names_in([self.path, self.params, self.headers, self.body])

    @model_validator(mode="after")
    def _has_known_slots(self) -> Self:
        if "key" in names_in([self.path, self.params, self.body]):
            raise ValueError("{key} can stand only in a header, since addresses and bodies get logged")
        _require_known(self.slots - {"key"}, (*_SCOPE, "request_id", *self.SLOTS))
        if any(isinstance(value, dict | list) for value in self.params.values()):
            raise ValueError("each of params is a single value. To repeat a name, write it in the path")
        if found := re.search(r'\{\{\w+\}\}|\$\{\w+\}|\{\w+\}(?=":)', self.model_dump_json()):
            raise ValueError(f"{found[0]} would not be filled. A slot is written {{name}}, in a value")
        return self


def _require_known(used: set[str], known: tuple[str, ...]) -> None:
    if unknown := used - set(known):
        names = ", ".join(f"{{{name}}}" for name in known)
        raise ValueError(f"there is no slot {{{min(unknown)}}} here. Choose from {names}")


class Change(Step):
    task: Place | None = None


class Open(Change):
    id: Place | None = None


class Add(Change):
    SLOTS = ("text", "messages", "mark", "session", *_TIMES)
    message: JsonValue = {"role": "{role}", "content": "{content}"}
    id: Place | None = None

    @model_validator(mode="after")
    def _has_a_known_message(self) -> Self:
        _require_known(names_in(self.message), ("role", "content", *_TIMES))
        if "content" not in names_in(self.message):
            raise ValueError("its message never sends {content}")
        return self


class Delete(Change):
    SLOTS = ("id",)


class Paged(Step):
    next: Place | None = None

    @model_validator(mode="after")
    def _can_turn_pages(self) -> Self:
        if bool(self.next) != bool(self.slots.intersection(_PAGES)):
            raise ValueError("pages need both `next` and one of the slots {next}, {page} and {offset}")
        if "next" in names_in(self.path):
            raise ValueError("{next} has no value on the first page, so it cannot be in the path. Use params")
        return self


class Wait(Paged):
    SLOTS = ("task", "next", "page")
    done: Place
    failed: Place | None = None


class Find(Paged):
    SLOTS = _PAGES
    results: Place
    name: Place
    id: Place


class Memories(Step):
    """A step whose reply has memories. The places after `results` are within one of them."""

    results: Place
    text: Place
    id: Place | None = None
    time: Place | None = None
    mark: Place | None = None


class Search(Memories):
    SLOTS = ("query", "top_k")
    score: Place | None = None


class List(Memories, Paged):
    SLOTS = _PAGES


class Description(Section):
    headers: Headers = {}
    rewrites: bool = False
    safe_retries: bool = False
    unknown_scope_is_404: bool = False
    max_chars: Annotated[int, Field(ge=50)] | None = None
    max_top_k: PositiveInt | None = None
    undeletable: str | None = None
    find: Find | None = None
    open: Open | None = None
    add: Annotated[tuple[Add, ...], BeforeValidator(_several), Field(min_length=1)]
    wait: Wait | None = None
    search: Search
    list: List | None = None
    delete: Annotated[tuple[Delete, ...], BeforeValidator(_several)] = ()

    def headers_of(self, step: Step) -> dict[str, str]:
        replaced = {name.lower() for name in step.headers}
        return {
            name: each for name, each in self.headers.items() if name.lower() not in replaced
        } | step.headers

    def slots_of(self, *steps: Step | None) -> set[str]:
        return {name for step in steps if step for name in step.slots | names_in(self.headers_of(step))}

    @property
    def slots(self) -> set[str]:
        return self.slots_of(self.find, self.open, *self.add, self.wait, self.search, self.list, *self.delete)

    @property
    def deletes_by_id(self) -> bool:
        return "id" in self.slots_of(*self.delete)

    def as_stored(self) -> str:
        """The same for two files that differ only in comments and layout."""
        return json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)

    @model_validator(mode="after")
    def _has_steps_that_fit_together(self) -> Self:
        _require_known(names_in(self.headers), (*_SCOPE, "request_id", "key"))
        if mistake := next(self._mistakes(), None):
            raise ValueError(mistake)
        return self

    def _mistakes(self) -> Iterator[str]:
        for name, steps in {"add": self.add, "search": [self.search], "list": [self.list]}.items():
            if any(steps) and not self.slots_of(*steps).intersection(_SCOPE):
                yield f"{name} never sends {{scope}}, so conversations would share their memories"
        if any(not self.slots_of(step).intersection((*_SCOPE, "id")) for step in self.delete):
            yield "delete sends neither {scope} nor {id}, so it could delete everything"
        if not self.slots_of(*self.add) & {"text", "messages"}:
            yield "add sends neither {text} nor {messages}"
        if "query" not in self.search.slots:
            yield "search never sends {query}"
        if (self.search.mark or (self.list and self.list.mark)) and "mark" not in self.slots_of(*self.add):
            yield "`mark` names a place, but add never sends {mark}"
        server_makes_ids = ("scope_id" in self.slots, self.find, self.open and self.open.id)
        if any(server_makes_ids) and not all(server_makes_ids):
            yield "{scope_id}, open.id and [find] go together: find gives the id to other workers"
        if self.find and ("scope_id" in self.slots_of(self.find, self.open)):
            yield "find and open cannot send {scope_id}, which comes from their replies"
        if self.find and "scope" not in self.slots_of(self.open):
            yield "open never sends {scope}, so find could not know the scope by its name"
        names_a_task = any(step.task for step in (self.open, *self.add, *self.delete) if step)
        if names_a_task != ("task" in self.slots_of(self.wait)):
            yield "a step's `task` and a [wait] that sends {task} go together"
        if self.deletes_by_id and not all("id" in step.slots for step in self.delete):
            yield "either every request of delete sends {id}, or none does"
        if self.deletes_by_id and not (self.list.id if self.list else any(step.id for step in self.add)):
            yield f"delete sends {{id}}, so {'list' if self.list else 'add'} needs an `id`"
