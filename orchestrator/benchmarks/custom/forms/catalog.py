"""The forms of logs, and finding a file's form by its content."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice

from models.errors import BadInput
from models.sweep_file import Columns
from orchestrator.benchmarks.custom.forms import (
    chatgpt,
    claude,
    claude_code,
    codex,
    copilot_cli,
    gemini_cli,
    langfuse,
    otel,
    own,
    pi,
    sharegpt,
    table,
    values,
)
from orchestrator.benchmarks.custom.forms.form import Form, Reading
from orchestrator.benchmarks.custom.log_files import LogFile
from orchestrator.files import rows, text
from orchestrator.rendering.text import listed

# The first whose test passes has the file, so a form comes before any that is more general.
FORMS = (
    gemini_cli.FORM,
    own.FORM,
    chatgpt.FORM,
    claude.FORM,
    claude_code.FORM,
    codex.FORM,
    copilot_cli.FORM,
    pi.FORM,
    langfuse.FORM,
    otel.FORM,
    sharegpt.SHAREGPT,
    sharegpt.GEMINI,
    sharegpt.RESPONSES,
    table.FORM,
)
_WRAPPERS = ("data", "conversations", "chats", "sessions", "traces", "observations", "loglines", "rows")
_SAMPLE = 200  # Records. A transcript may start with many lines of bookkeeping.
_MOST_BROKEN = 3  # Lines, before the first that shows the form.


class UnknownForm(BadInput):
    def __init__(self, where: object, found: str) -> None:
        super().__init__(
            f"{where}: this is not a form of chat log that memsweep reads. It has {found}.\n"
            f"The forms are: {'; '.join(sorted((form.name for form in FORMS), key=str.casefold))}.\n"
            'A conversation is written as {"id": ..., "messages": [{"role": ..., "content": ...}]}. '
            "If each row is a message, name its role and content in benchmark.columns."
        )


def headers(columns: Columns | None) -> Sequence[rows.Header]:
    whole_chats = rows.Header((("messages", "conversations"),), "")
    return table.header(columns), langfuse.HEADER, whole_chats


def find(file: LogFile, reading: Reading) -> tuple[Form, LogFile]:
    """The form, and the file as that form must read it."""
    try:
        form, file = _by_first_records(file, reading.columns)
    except UnknownForm:
        raise
    except BadInput as refusal:
        form, file = _damaged_transcript(file, refusal)
    if form.is_transcript and not file.wrapper:
        file = replace(
            file, on_broken=lambda: reading.left_out.update(["lines that are cut off or not JSON"])
        )
    return form, file if form.is_streamed else replace(file, limit=text.MAX_HELD)


def _damaged_transcript(file: LogFile, refusal: BadInput) -> tuple[Form, LogFile]:
    broken = count(1)

    def skip() -> None:
        if next(broken) > _MOST_BROKEN:
            raise refusal

    with suppress(BadInput):
        form, file = _by_first_records(replace(file, limit=text.MAX_HELD, on_broken=skip), None)
        if form.is_transcript and not file.wrapper:
            return form, file
    raise refusal


def _by_first_records(file: LogFile, columns: Columns | None) -> tuple[Form, LogFile]:
    found = "no record"
    try:
        for number, record in enumerate(islice(file.records(), _SAMPLE)):
            if form := _form(record.value, columns):
                return form, file
            for key in _WRAPPERS if isinstance(record.value, dict) else ():
                for inner in values.objects(record.value.get(key))[:_SAMPLE]:
                    if form := _form(inner, columns):
                        return form, replace(file, wrapper=key)
            if number == 0:
                found = _described(record.value)
    except rows.NoHeader as error:
        found = f"no header with a role and a content, and starts with {error.start[:200]!r}"
    raise UnknownForm(file.path, found)


def _form(value: object, columns: Columns | None) -> Form | None:
    if isinstance(value, list):
        return table.LISTS if any(map(table.LISTS.is_mine, values.objects(value))) else None
    if not isinstance(value, dict):
        return None
    if columns and table.is_mine(value, columns):
        return table.FORM
    return next((form for form in FORMS if form.is_mine(value)), None)


def _described(value: object) -> str:
    if isinstance(value, dict) and value:
        return f"records with the keys {listed([repr(key[:60]) for key in value], 20)}"
    return f"records such as {values.as_text(value)[:80]!r}"
