"""What a view returns: a sequence of blocks. `terminal`, `html` and `markdown` each write them out.

Every string is plain text. The writers keep it from acting as markup.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

Tone = Literal["", "strong", "soft", "good", "bad", "warning", "code"]  # Code is never wrapped.
Bounds = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    tone: Tone = ""
    # "/..." is another page, which only `view` links to. "?..." filters this page's list of questions.
    link: str = ""


Line = str | Text | tuple[str | Text, ...]  # A paragraph, or a cell.


@dataclass(frozen=True, slots=True)
class Title:
    text: str
    tone: Tone = ""


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    note: str = ""


@dataclass(frozen=True, slots=True)
class Subheading:
    text: str


@dataclass(frozen=True, slots=True)
class Whisker:
    """A cell that plots a rate, or a difference of rates, with its interval. Only HTML shows its column."""

    value: float | None
    bounds: Bounds | None
    tone: Tone = ""
    is_difference: bool = False
    is_bar: bool = False  # A share of a whole, drawn from zero.


@dataclass(frozen=True, slots=True)
class Table:
    """A name, then figures. A row of one cell names the group of rows below it."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Line | Whisker]]
    optional: Sequence[str] = ()  # The columns that a narrow terminal leaves out, the least needed first.


@dataclass(frozen=True, slots=True)
class Pairs:
    rows: Sequence[tuple[Line, Line]]


@dataclass(frozen=True, slots=True)
class Conclusion:
    """The answer that a document leads with."""

    verdict: Text | None
    sentence: str
    details: Sequence[str] = ()
    figures: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    bounds: Bounds | None = None


@dataclass(frozen=True, slots=True)
class Chart:
    """Named series of points. Only HTML shows it, so a table must give the same figures."""

    title: str
    x_label: str
    series: dict[str, list[Point]]
    format_x: Callable[[float], str]
    format_y: Callable[[float], str]
    note: str = ""
    log_x: bool = False
    y_from_zero: bool = False
    whole_x: bool = False  # x counts things, so its ticks are whole numbers.


@dataclass(frozen=True, slots=True)
class Columns:
    """Panes side by side. The terminal lines up their parts that have the same subheading."""

    panes: Sequence[tuple[Line, Sequence["Block"]]]


@dataclass(frozen=True, slots=True)
class Details:
    """A section that HTML and Markdown show closed at first."""

    title: str
    note: str
    blocks: Sequence["Block"]


@dataclass(frozen=True, slots=True)
class Long:
    """A text of which HTML shows the start, and the rest on request."""

    text: str
    shown: int  # Characters.
    tone: Tone = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """A question in a list. It opens to its blocks, or is a link to its own page."""

    id: str
    statuses: Sequence[str]  # Over all arms, and then in each. Empty in an arm that was not asked it.
    causes: Sequence[Sequence[str]]  # In the same order.
    title: str
    category: str
    figures: str
    blocks: Sequence["Block"] = ()
    link: str = ""


@dataclass(frozen=True, slots=True)
class Paging:
    """For a list that a server has filtered, and cut to one page."""

    path: str
    subject: Sequence[tuple[str, str]]  # The part of the query that says whose questions these are.
    chosen: Mapping[str, str]  # The filters in force.
    counts: Mapping[str, int]  # By status, under the other filters. "" is all of them.
    found: int
    page: int
    pages: int

    def address(self, **changes: object) -> str:
        query = {name: value for name, value in {**self.chosen, **changes}.items() if value}
        return f"{self.path}?{encoded([*self.subject, *query.items()])}"


@dataclass(frozen=True, slots=True)
class FilteredList:
    """Entries that can be filtered by status, arm, category, cause and words. Only HTML shows it."""

    statuses: Mapping[str, Tone]
    choices: Mapping[str, Sequence[str]]  # By filter: arm, category and cause.
    entries: Sequence[Entry]
    total: int
    paging: Paging | None = None


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    label: str
    value: str = ""
    suggestions: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Form:
    """It asks for another page. Only `view` shows it."""

    path: str
    fields: Sequence[Field]
    button: str


Block = (
    Line
    | Title
    | Heading
    | Subheading
    | Table
    | Pairs
    | Conclusion
    | Chart
    | Columns
    | Details
    | Long
    | FilteredList
    | Form
)
Blocks = Iterable[Block]


def encoded(query: Iterable[tuple[str, object]]) -> str:
    return urlencode(list(query), safe="/@", errors="surrogatepass")


def spans(line: Line) -> list[Text]:
    parts = line if isinstance(line, tuple) else (line,)
    return [Text(part) if isinstance(part, str) else part for part in parts]


def plain(line: Line) -> str:
    return "".join(span.text for span in spans(line))


def without_plots(table: Table) -> tuple[list[str], list[list[Line]]]:
    """The headers and rows, for a writer that cannot draw."""
    plotted = {at for row in table.rows for at, cell in enumerate(row) if isinstance(cell, Whisker)}
    headers = [header for at, header in enumerate(table.headers) if at not in plotted]
    return headers, [[cell for cell in row if not isinstance(cell, Whisker)] for row in table.rows]


def is_prose(column: Iterable[Line | Whisker]) -> bool:
    """Whether a column holds sentences, which wrap and stand at the left, and not figures."""
    return any(not isinstance(cell, Whisker) and len(plain(cell)) > 32 for cell in column)
