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
# The forms that `import` reads, by module, in the order of trying. Each has `recognises` and `read`.
FORMS = {
    "bundle": None,
    "memorybench": "MemoryBench",
    "mem0.reader": "mem0",
    "inspect_ai": "Inspect AI",
    "amb": "the Agent Memory Benchmark",
    "evermemos": "EverMemOS",
    "zep": "Zep",
    "mem0.older": "mem0's older evaluation",
    "promptfoo": "promptfoo",
    "longmemeval": "LongMemEval",
    "table.reader": None,
}
MATCHED = ("locomo", "longmemeval")  # The benchmarks that imported questions can be matched to.

EXPORT_HELP = ", ".join(
    f"{name} (the whole run)" if each.whole_run else name for name, each in EXPORTS.items()
)
_HARNESSES = ", ".join(filter(None, FORMS.values()))
IMPORT_HELP = f"a table of outcomes, a bundle, or another harness's results ({_HARNESSES})"


def export_format(name: str) -> ExportFormat:
    if name not in EXPORTS:
        raise BadInput(f"There is no export format {name!r}. Choose one of {', '.join(EXPORTS)}.")
    return EXPORTS[name]
