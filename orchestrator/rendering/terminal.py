"""A document in the terminal."""

from collections.abc import Iterator
from typing import Any

import rich.table
import rich.text
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType

from orchestrator.rendering import console as consoles
from orchestrator.rendering.document import (
    Block,
    Blocks,
    Columns,
    Conclusion,
    Details,
    Heading,
    Line,
    Pairs,
    Subheading,
    Table,
    Text,
    Title,
    is_prose,
    plain,
    spans,
    without_plots,
)
from orchestrator.rendering.text import visible

_STYLES = {
    "strong": "bold",
    "soft": "dim",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
    "code": "cyan",
}
_GAP = 2  # Between two columns of a table.


def write(blocks: Blocks, console: Console = consoles.out, width: int | None = None) -> None:
    for each in _render(blocks, width or console.width):
        console.print(each, width=width, soft_wrap=isinstance(each, rich.text.Text) and bool(each.no_wrap))


def output(result: dict[str, Any] | Blocks, *, full: bool = True) -> None:
    """A command's result: a dict as JSON, or else a document. A first screen is narrow in a log too."""
    if isinstance(result, dict):
        consoles.emit(result)
    else:
        write(result, width=None if full or consoles.has_width() else consoles.SCREEN_WIDTH)


def renderable(blocks: Blocks, width: int) -> Group:
    """For a live display."""
    return Group(*_render(blocks, width))


def _render(blocks: Blocks, width: int) -> Iterator[RenderableType]:
    previous: Block | None = None
    for block in blocks:
        follows_heading = previous is None or isinstance(previous, Heading)
        if not follows_heading and isinstance(block, Heading | Table | Conclusion | Columns | Details):
            yield ""
        yield from _block(block, width)
        previous = block


def _block(block: Block, width: int) -> Iterator[RenderableType]:
    match block:
        case str() | Text() | tuple():
            yield _line(block)
        case Title(text, tone):
            yield _line(Text(text, tone or "code"), "bold")
        case Heading(text, note):
            yield _line((Text(text, "strong"), Text(note and f"  {note}", "soft")))
        case Subheading(text):
            yield _line(Text(text, "strong"))
        case Table():
            yield from _tables(block, width)
        case Pairs(rows):
            grid = rich.table.Table.grid(padding=(0, _GAP, 0, 0))
            grid.add_column(overflow="fold")
            grid.add_column(overflow="fold")
            for name, value in rows:
                grid.add_row(_cell(name), _cell(value))
            yield grid
        case Conclusion(verdict, sentence, details, figures):
            if verdict:
                yield _line(("Verdict: ", verdict), "bold")
            yield from map(_line, (sentence, *details))
            if figures:
                yield _line(Text("; ".join(f"{name}: {value}" for name, value in figures) + ".", "soft"))
        case Details(title, note, blocks):
            yield from _render([Heading(title, note), *blocks], width)
        case Columns():
            yield _columns(block, width)


def _line(line: Line, style: str = "") -> rich.text.Text:
    """Rich reads markup and emoji codes in a str, and never in its Text."""
    parts = [(visible(span.text), _STYLES.get(span.tone, "")) for span in spans(line)]
    is_code = any(span.tone == "code" for span in spans(line))
    return rich.text.Text.assemble(*parts, style=style, overflow="fold", no_wrap=is_code)


def _cell(line: Line) -> rich.text.Text:
    cell = _line(line)
    cell.no_wrap = False
    return cell


def _tables(table: Table, width: int) -> Iterator[RenderableType]:
    """No cell is cut off. Figures that do not fit go on in a further table, and text wraps."""
    headers, rows = without_plots(table)
    columns = [[row[at] for row in rows if at < len(row)] for at in range(len(headers))]
    prose = [at > 0 and is_prose(column) for at, column in enumerate(columns)]
    widths = [
        _GAP + max(cell_len(visible(plain(cell))) for cell in (header, *column))
        for header, column in zip(headers, columns, strict=True)
    ]
    name_width = widths[0] if widths[0] <= width // 2 else width // 4  # A long name wraps.
    room = width + _GAP - name_width
    shown = {at: widths[at] for at in range(1, len(headers))}
    for header in table.optional:
        if sum(shown.values()) > room:
            del shown[headers.index(header)]
    for number, part in enumerate([list(shown)] if any(prose) else _split(shown, room)):
        made = rich.table.Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1), header_style=""
        )
        for at in (0, *part):
            made.add_column(
                _cell(headers[at]), justify="right" if at and not prose[at] else "left", overflow="fold"
            )
        for row in rows:
            cells = (_cell(row[at]) for at in (0, *part) if at < len(row))
            made.add_row(*cells, style="bold" if len(row) == 1 else None)
        yield from ("", made) if number else (made,)


def _split(widths: dict[int, int], room: int) -> list[list[int]]:
    """The columns after the first, in as few parts as fit the room, and those as even as they can be."""

    def parts(limit: int) -> list[list[int]]:
        made: list[list[int]] = [[]]
        for at in widths:
            if made[-1] and sum(widths[each] for each in (*made[-1], at)) > limit:
                made.append([])
            made[-1].append(at)
        return made

    fewest = len(parts(room))
    return next(made for limit in range(room + 1) if len(made := parts(limit)) == fewest)


def _columns(block: Columns, width: int) -> RenderableType:
    lines = box.HORIZONTALS if len(block.panes) == 1 else box.MINIMAL
    made = rich.table.Table(box=lines, show_edge=False, pad_edge=False, expand=True)
    rows: dict[str, list[list[Block]]] = {}
    for at, (title, blocks) in enumerate(block.panes):
        made.add_column(_cell(title), ratio=1, overflow="fold")
        part = ""
        for each in blocks:
            part = each.text if isinstance(each, Subheading) else part
            rows.setdefault(part, [[] for _ in block.panes])[at].append(each)
    for row in rows.values():
        made.add_row(*(renderable(cell, width // len(row)) for cell in row), end_section=True)
    return made
