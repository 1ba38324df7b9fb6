"""From `benchmark.path` to chats: which files are logs, and of which form."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from models.errors import BadInput
from orchestrator.benchmarks.custom import log_files
from orchestrator.benchmarks.custom.chats import Chat
from orchestrator.benchmarks.custom.forms import catalog, table
from orchestrator.benchmarks.custom.forms.form import Form, Reading
from orchestrator.benchmarks.custom.log_files import LogFile
from orchestrator.rendering.text import listed

SUFFIX = re.compile(r"\.(jsonl?|ndjson|csv|tsv|xlsx|parquet)(\.gz)?$", re.IGNORECASE)
_EXPORTED = re.compile(r"conversations(-[0-9]+)?\.json")
_ACCOUNT_FILES = ("user.json", "users.json", "chat.html")


def chats(path: Path, sheet: Path | None, reading: Reading) -> Iterator[tuple[Form, Chat]]:
    """`sheet` is never opened, even if it is in the folder."""
    with ExitStack() as stack:
        files = list(log_files.found_at(path, catalog.headers(reading.columns), stack))
        if [file.path for file in files] == [path]:
            form, file = catalog.find(files[0], reading)
            by_form = {form: [file]}
        else:
            others = [file for file in files if not (sheet and file.path.resolve() == sheet.resolve())]
            by_form = _by_form(path, others, reading)
        if reading.columns and table.FORM not in by_form:
            raise BadInput(
                f"benchmark.columns is for one message per row, and {path} is {next(iter(by_form)).name}. "
                "Leave it out."
            )
        for form, its_files in by_form.items():
            reading.forms[form.name] = len(its_files)
            yield from ((form, chat) for chat in form.read(its_files, reading))


def _by_form(path: Path, files: Sequence[LogFile], reading: Reading) -> dict[Form, list[LogFile]]:
    by_form: dict[Form, list[LogFile]] = {}
    unknown: dict[str, BadInput] = {}
    others, exports = [], _exports(files)
    for file in files:
        name = str(file.path.relative_to(path))
        is_extra = not exports.isdisjoint(file.path.parents) and not _EXPORTED.fullmatch(file.path.name)
        if is_extra or not (SUFFIX.search(name) and file.size):
            others.append(name)
            continue
        try:
            form, as_form = catalog.find(file, reading)
        except catalog.UnknownForm as error:
            unknown[name] = error
        except BadInput as error:
            raise BadInput(f"{error}\nIf it is not a log, move it out of {path}.") from None
        else:
            by_form.setdefault(form, []).append(as_form)
    if not by_form and unknown:
        raise next(iter(unknown.values()))
    if not by_form:
        advice = " Unpack it, since a zip inside a zip is not read." * any(n.endswith(".zip") for n in others)
        raise BadInput(
            f"{path}: it has no JSON, JSON Lines, CSV, TSV, xlsx or Parquet file. "
            f"It has {listed(others) or 'no file at all'}.{advice}"
        )
    others.sort(key=lambda name: not name.endswith(".zip"))  # A zip inside a zip may well hold logs.
    for what, names in (("files of no known form", list(unknown)), ("other files", others)):
        reading.left_out[f"{what} ({listed(names, 3)})"] += len(names)
    return by_form


def _exports(files: Sequence[LogFile]) -> set[Path]:
    """The folders of accounts' exports. Their other files include what the user attached, of any kind."""
    with_chats = {file.path.parent for file in files if _EXPORTED.fullmatch(file.path.name)}
    return with_chats & {file.path.parent for file in files if file.path.name in _ACCOUNT_FILES}
