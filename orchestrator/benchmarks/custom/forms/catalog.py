"""The forms of logs, and finding a file's form by its content."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from models.errors import BadInput
from models.sweep_file import Columns
from orchestrator.benchmarks.custom.forms import (
    chatgpt,
    claude,
    claude_code,
    codex,
    gemini_cli,
    langfuse,
    otel,
    own,
    pi,
    sharegpt,
    table,
    values,
)
from orchestrator.benchmarks.custom.forms.form import Form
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


class UnknownForm(BadInput):
    def __init__(self, where: object, found: str) -> None:
        super().__init__(
            f"{where}: this is no form of chat log that memsweep knows. It has {found}.\n"
            f"It reads: {'; '.join(form.name for form in FORMS)}.\n"
            'A conversation is written as {"id": ..., "messages": [{"role": ..., "content": ...}]}. '
            "If each row is a message, name its role and content in benchmark.columns."
        )


def headers(columns: Columns | None) -> Sequence[rows.Header]:
    whole_chats = rows.Header((("messages", "conversations"),), "")
    return table.header(columns), langfuse.HEADER, whole_chats


def find(file: LogFile, columns: Columns | None) -> tuple[Form, LogFile]:
    """The form, and the file as that form must read it."""
    found = "no record"
    try:
        for number, record in enumerate(islice(file.records(), _SAMPLE)):
            if form := _form(record.value, columns):
                return form, _limited(file, form)
            for key in _WRAPPERS if isinstance(record.value, dict) else ():
                for inner in values.objects(record.value.get(key))[:_SAMPLE]:
                    if form := _form(inner, columns):
                        return form, replace(_limited(file, form), wrapper=key)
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


def _limited(file: LogFile, form: Form) -> LogFile:
    return file if form.is_streamed else replace(file, limit=text.MAX_HELD)


def _described(value: object) -> str:
    if isinstance(value, dict) and value:
        return f"records with the keys {listed([repr(key[:60]) for key in value], 20)}"
    return f"records such as {values.as_text(value)[:80]!r}"
