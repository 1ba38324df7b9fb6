"""The formats that `export` writes and `import` reads. Each loads when used, so `--help` is instant."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from models.errors import BadInput


@dataclass(frozen=True, slots=True)
class ExportFormat:
    function: str  # In this package. It takes a run's results, and whether to add measurements.
    is_table: bool = False  # Its function takes a list of runs.
    is_text: bool = True
    answers_only: bool = False  # It has a line per answer, and no place for measurements.
    whole_run: bool = False  # Its function takes a `Bundle` alone.

    @property
    def write(self) -> Callable[..., bytes]:
        function: Callable[..., bytes] = resolve_name(f"{__package__}.{self.function}")
        return function


EXPORTS = {
    "jsonl": ExportFormat("table.writer:to_jsonl", is_table=True),
    "csv": ExportFormat("table.writer:to_csv", is_table=True),
    "parquet": ExportFormat("table.writer:to_parquet", is_table=True, is_text=False),
    "mem0": ExportFormat("mem0.writer:write"),
    "longmemeval": ExportFormat("longmemeval:write", answers_only=True),
    "bundle": ExportFormat("bundle:write", is_text=False, whole_run=True),
}
# Formats that are one JSON object, by module. Each has `recognises` and `read`. Any other file is a table.
DOCUMENTS = {"bundle": "a bundle", "mem0.reader": "a result file of mem0's harness"}

EXPORT_HELP = ", ".join(
    f"{name} (the whole run)" if each.whole_run else name for name, each in EXPORTS.items()
)
IMPORT_HELP = ", ".join([*DOCUMENTS.values(), "or a table of outcomes, such as an export"])


def export_format(name: str) -> ExportFormat:
    if name not in EXPORTS:
        raise BadInput(f"There is no export format {name!r}. Choose one of {', '.join(EXPORTS)}.")
    return EXPORTS[name]
