"""Numbers and truth values as people write them. What could mean two things is refused."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable

from orchestrator.files.rows import Row

_TRUE = {"true", "t", "yes", "y", "1", "1.0", "1,0", "pass", "passed", "correct", "wahr", "vrai", "ja"}
_FALSE = {"false", "f", "no", "n", "0", "0.0", "0,0", "fail", "failed", "wrong", "falsch", "faux", "nein"}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"}
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_SHARES = ("score", "recall", "injected_recall")
_UNITS = {"cost": r"^(us)?\$|\$$|^usd|usd$", "latency": r"(s|sec|seconds?)$"}


def words(row: Row, column: str) -> str | None:
    if (value := row.cells.get(column)) is None:
        return None
    return value.strip() if isinstance(value, str) else json.dumps(value, default=str)


def verbatim(row: Row, column: str) -> str | None:
    """As it was written, space and all."""
    value = row.cells.get(column)
    if not isinstance(value, str):
        return words(row, column)
    # The quote that keeps a spreadsheet from running a cell as a formula is no part of the text.
    return re.sub(r"^'(?=\s*[=+\-@])", "", value) if row.is_csv else value


def name(row: Row, column: str) -> str | None:
    """An id or a category. Two that differ only in invisible characters are equal."""
    if (text := verbatim(row, column)) is None:
        return None
    seen = re.sub("[\u200b\u2060\ufeff]", "", unicodedata.normalize("NFC", text))
    return " ".join(seen.split()) or None


def stated(row: Row, column: str) -> str | None:
    """None also for the words that mean a missing value."""
    text = words(row, column)
    return None if text is None or text.casefold() in _MISSING else text


def truth(row: Row, column: str) -> bool | None:
    if (text := stated(row, column)) is None:
        return None
    if (word := re.sub(r"(?<=^[01])[.,]0+$", "", text.casefold())) not in _TRUE | _FALSE:
        raise row.refuse(f"{column} is {text!r}. Write true or false (or yes/no, 1/0, pass/fail).")
    return word in _TRUE


def decimal_marks(rows: Iterable[Row], columns: Iterable[str]) -> set[str]:
    """The marks that some number of the table uses in a way that can only be decimal."""
    texts = [_bare(row, column) for column in columns for row in rows]
    return {
        max(".,", key=text.rfind)
        for text in texts
        if text and {".", ","} & set(text) and not any(each.fullmatch(text) for each in _GROUPED.values())
    }


def number(row: Row, column: str, marks: set[str], *, signed: bool = False) -> float | None:
    if (text := _bare(row, column)) is None:
        return None
    written, scale, is_share = words(row, column), 1, column in _SHARES
    if (is_share or signed) and text.endswith("%"):
        text, scale = text[:-1], 100
    if signed and text.startswith(("-", "\u2212")):
        text, scale = text[1:], -scale
    decimal = max(".,", key=text.rfind)
    if isinstance(row.cells[column], str) and not is_share and _GROUPED[decimal].fullmatch(text):
        other = "," if decimal == "." else "."
        if text.count(decimal) > 1 or (decimal == "," and marks == {"."}):
            decimal = other
        elif other in marks or (decimal == "," and not marks):
            raise row.refuse(
                f"{column} is {written!r}, which could be {text.replace(',', '.')} or "
                f"{text.replace(decimal, '')}. Write numbers with a decimal point and no thousands mark."
            )
    whole, _, fraction = text.partition(decimal)
    thousands = "," if decimal == "." else "."
    if _GROUPED[thousands].fullmatch(whole):
        whole = whole.replace(thousands, "")
    try:
        value = float(f"{whole}.{fraction}" if fraction else whole) / scale
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (value < 0 and not signed):
        wanted = "a number" if signed else "a number that is 0 or more"
        raise row.refuse(f"{column} is {written!r}. Write {wanted}, or leave it empty.")
    return value


def _bare(row: Row, column: str) -> str | None:
    if (text := stated(row, column)) is None:
        return None
    text = re.sub(r"[\s'\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    return re.sub(_UNITS[column], "", text) if column in _UNITS else text
