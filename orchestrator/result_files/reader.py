"""Reading a file of results, whose content shows its form. No database is needed."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from models.errors import BadInput
from orchestrator.files import archives
from orchestrator.files.reader import parse
from orchestrator.files.rows import NoHeader, Row
from orchestrator.rendering.text import listed
from orchestrator.result_files import inspect_ai, matching
from orchestrator.result_files.catalog import FORMS, IMPORT_HELP
from orchestrator.result_files.found import Found
from orchestrator.result_files.runs import Contents
from orchestrator.result_files.table.columns import HEADER

_WORKBOOK = "[Content_Types].xml"  # Every xlsx file has it.


def read(path: Path, benchmark: str | None = None, data: Path | None = None) -> Contents:
    """`benchmark` is the one to match the questions to, and `data` a copy of it."""
    found = Found(path, _parsed(path))
    for name in FORMS:
        form = import_module(f"{__package__}.{name}")
        if form.recognises(found):
            contents: Contents = form.read(found)
            _require_results(path, contents)
            return matching.to_benchmark(contents, benchmark, data)
    if found.document:
        raise _unknown(path, "a JSON object with the keys", found.document)
    raise _unknown(path, "a table with the columns", sorted(found.columns))


def _parsed(path: Path) -> list[Row] | dict[str, Any]:
    data = None
    if path.is_file() and archives.is_zip(path):  # A pipe can be read only once.
        with archives.members(path) as members:
            if log := inspect_ai.unpack(path, members):
                return log
            if _WORKBOOK not in members:
                files = [name for name in members if not Path(name).name.startswith(".")]  # Less macOS's.
                if len(files) != 1 or files[0].endswith(".eval"):
                    held = listed([repr(name[-60:]) for name in files], 8) or "nothing"
                    raise BadInput(f"{path}: this is a zip of {held}. Unpack it, and give one result file.")
                data = members[files[0]].read_bytes()
    try:
        return parse(path, HEADER, data)
    except NoHeader as error:
        raise BadInput(f"{path}: it starts with {error.start[:80]!r}, and {HEADER.missing}") from None


def _unknown(path: Path, kind: str, names: Iterable[str]) -> BadInput:
    shown = listed([repr(name[:40]) for name in names], 8) or "nothing"
    return BadInput(
        f"{path}: this is {kind} {shown}, which is no form that memsweep imports. Give {IMPORT_HELP}."
    )


def _require_results(path: Path, contents: Contents) -> None:
    """memsweep's own exports may hold nothing but searches or failures."""
    outcomes = [outcome for run in contents.runs for outcome in run.outcomes]
    if contents.format in ("bundle", "table", "mem0"):
        return
    if not any(each.score or (each.answer and each.answer.text) for each in outcomes):
        first = f" The first question's cause: {outcomes[0].cause}." if outcomes else ""
        raise BadInput(
            f"{path}: no answer and no verdict was read from it.{first} Give a finished run's file."
        )
