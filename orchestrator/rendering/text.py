"""Numbers and stored text as words."""

import re
from collections.abc import Sequence

from orchestrator.rendering.document import Bounds

ABSENT = "-"
UNKNOWN = "unknown"
# Controls other than tab and newline, marks that reorder a line, and surrogates, which cannot be encoded.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Spells out each character that a terminal would act on or an encoder refuse."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def whole(value: float | None, absent: str = ABSENT) -> str:
    return absent if value is None else f"{value:,.0f}"


def fraction(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.1%}"


def interval(bounds: Bounds | None) -> str:
    return ABSENT if bounds is None else f"{bounds[0] * 100:.1f}-{bounds[1]:.1%}"


def dollars(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if 0 < value < 0.0001:
        return "<$0.0001"
    return f"${value:.4f}" if 0 < value < 1 else f"${value:,.2f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ABSENT
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds:.{1 if milliseconds < 10 else 0}f} ms"


def span(seconds: float) -> str:
    """An estimate of time, no finer than it is known."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def shortened(text: str, limit: int | None) -> str:
    """Keeps both ends: a prompt's question and an answer's conclusion come last.

    Its output is part of stored call keys, so it must not change.
    """
    if limit is None or len(text) <= limit + 40:
        return text
    tail = limit // 4
    return f"{text[: limit - tail]} [… {len(text) - limit:,} characters left out …] {text[-tail:]}"


def excerpt(text: str, limit: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[:limit]}..."


def points(delta: float) -> str:
    return f"{delta * 100:+z.1f}"


def points_interval(bounds: Bounds | None) -> str:
    return ABSENT if bounds is None else f"{points(bounds[0])} to {points(bounds[1])}"


def p_value(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "<0.001" if value < 0.001 else f"{value:.3f}"
