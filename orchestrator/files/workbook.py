"""The rows of an xlsx workbook, with each cell as the text that its author saw."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from models.errors import BadInput
from orchestrator.files import rows
from orchestrator.files import text as text_files

_PADDED = re.compile(r"0+")
_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$€£¥])")


def read(path: Path, data: bytes, header: rows.Header) -> list[rows.Row]:
    """Those of the one sheet that has the header."""
    tables, sheets = {}, _sheets(path, data)
    for title, lines in sheets.items():
        start = next((at for at, line in enumerate(lines[: rows.HEADER_WITHIN]) if header.fits(line)), None)
        if start is not None:
            tables[title] = (start, lines)
    if not tables:
        firsts = (", ".join(filter(None, line)) for lines in sheets.values() for line in lines)
        raise rows.NoHeader(path, header, next(filter(None, firsts), ""))
    if len(tables) > 1:
        raise BadInput(f"{path}: the sheets {' and '.join(map(repr, tables))} each hold a table. Keep one.")
    ((title, (start, lines)),) = tables.items()
    place, numbered = f"{path}, sheet {title!r}, row", list(enumerate(lines, 1))[start:]
    for number, cells in numbered[1:]:
        if None in cells:
            raise BadInput(f"{place} {number}: a formula has no value yet. Open the workbook and save it.")
    return rows.of_grid(place, [(number, [cell or "" for cell in cells]) for number, cells in numbered])


def _sheets(path: Path, data: bytes) -> dict[str, list[list[str | None]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            text_files.check_size(
                path, sum(part.file_size for part in archive.infolist()), text_files.MAX_HELD
            )
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            sheets = {sheet.title: _lines(sheet, formulas[sheet.title]) for sheet in values.worksheets}
            return {title: list(_up_to_limit(lines)) for title, lines in sheets.items()}
    except BadInput:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise BadInput(f"{path}: cut off, or not an xlsx workbook. Save the table as xlsx or CSV.") from error


def _up_to_limit(lines: Iterator[list[str | None]]) -> Iterator[list[str | None]]:
    """Stops where a table, if the sheet holds one, is certain to be refused for its size."""
    filled = 0
    for line in lines:
        yield line
        filled += any(cell and cell.strip() for cell in line)
        if filled > rows.MOST_ROWS + rows.HEADER_WITHIN:
            return


def _lines(sheet: Any, formulas: Any) -> Iterator[list[str | None]]:
    """None stands for a formula that no spreadsheet has computed."""
    # Some programs record too small a size, which would hide rows.
    sheet.reset_dimensions()
    formulas.reset_dimensions()
    for cells, written in zip(sheet.iter_rows(), formulas.iter_rows(), strict=True):
        yield [
            None if cell.value is None and cell.data_type == "n" and source.data_type == "f" else _shown(cell)
            for cell, source in zip(cells, written, strict=True)
        ]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, time):
        return value.isoformat("auto" if value.second else "minutes")
    if isinstance(value, date) or not isinstance(value, int | float):
        return str(value)
    pattern = cell.number_format or ""
    if "%" in pattern:
        return f"{value * 100:.13g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if currency := _CURRENCY.search(pattern):
        return (currency[1] or currency[2]) + text
    return text.zfill(len(pattern)) if _PADDED.fullmatch(pattern) else text
