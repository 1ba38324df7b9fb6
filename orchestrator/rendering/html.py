"""A document as one self-contained HTML page, for a file or for `view`. The markup is in `page/`."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import escape

from orchestrator.files.writing import write_file
from orchestrator.rendering import document, plots
from orchestrator.rendering.console import say
from orchestrator.rendering.document import Block, Blocks, FilteredList, Heading, Long, Title
from orchestrator.rendering.terms import TERMS
from orchestrator.rendering.text import visible

MOST_ROWS = 500  # Of one table.
_FILE_BYTES = 9_000_000
_MARKUP_BYTES = 30  # Around one text or block, or a little less.


class _Page:
    """What the templates must know of the page that they are writing."""

    def __init__(self, blocks: list[Block], *, served: bool) -> None:
        self.served = served
        self.sections = [block for block in blocks if isinstance(block, Heading)]
        lists = (block.paging for block in blocks if isinstance(block, FilteredList) and block.paging)
        self._paging = next(lists, None)
        self._explained: set[str] = set()
        self._texts: dict[str, int] = {}
        self._room = float("inf") if served else _FILE_BYTES - weight(blocks)

    def address(self, link: str) -> str:
        """Empty where the link leads nowhere from this page."""
        if not link.startswith("?"):
            return link if self.served else ""
        return (
            f"{self._paging.path}?{document.encoded(self._paging.subject)}&{link[1:]}"
            if self._paging
            else f"#{link[1:]}"
        )

    def anchor(self, heading: Heading) -> int:
        return next((at for at, each in enumerate(self.sections, 1) if each is heading), 0)

    def new_terms(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        for name in names:
            if (meaning := TERMS.get(name)) and meaning not in self._explained:
                self._explained.add(meaning)
                yield name, meaning

    def hold(self, text: str) -> tuple[int, bool] | None:
        """A long text is in the page once. Returns its number and whether it is new, or None if too large."""
        if text in self._texts:
            return self._texts[text], False
        if (size := weight(text)) > self._room:
            return None
        self._room -= size
        return self._texts.setdefault(text, len(self._texts)), True


def weight(part: object) -> int:
    """About the bytes that it takes in a page, less the hidden ends of long texts."""
    if isinstance(part, str):
        return len(escape(visible(part)).encode())
    if isinstance(part, Long):
        return weight(part.text[: part.shown]) + 6 * _MARKUP_BYTES
    if is_dataclass(part):
        return _MARKUP_BYTES + sum(weight(getattr(part, field.name)) for field in fields(part))
    return _MARKUP_BYTES + sum(map(weight, part)) if isinstance(part, list | tuple) else 0


def save(blocks: Blocks, path: Path) -> None:
    write_file(path, render(blocks))
    say(f"Wrote {path}.")


def render(blocks: Blocks, *, served: bool = False, is_live: bool = False) -> str:
    """A live page fetches itself again every few seconds."""
    blocks, script = list(blocks), _resource("page.js")
    return (
        _environment()
        .get_template("page.html")
        .render(
            title=next(block.text for block in blocks if isinstance(block, Title)),
            body=blocks,
            page=_Page(blocks, served=served),
            is_live=is_live,
            style=_resource("page.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Exactly `str`: a macro's output is a subclass, which must stay marked as markup.
        finalize=lambda value: visible(value.replace("\r\n", "\n")) if type(value) is str else value,
    )
    environment.globals.update(document=document, plots=plots, kind=lambda block: type(block).__name__)
    environment.globals["first_rows"] = lambda block: replace(block, rows=block.rows[:MOST_ROWS])
    environment.filters.update(visible=visible, grouped="{:,}".format)
    environment.filters["compact"] = lambda value: json.dumps(value, separators=(",", ":"))
    return environment


@cache
def _resource(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text(encoding="utf-8")
