"""Taking a run out of the database, and bringing runs in."""

from dataclasses import dataclass
from pathlib import Path

from models.store.archive import bundles, imports
from models.store.queue.sweeps import run_named, runs_named
from models.store.reading.results import read
from orchestrator.analysis.summary import Summary, summarise
from orchestrator.infrastructure import connections
from orchestrator.planning import sweep_reader
from orchestrator.result_files import reader
from orchestrator.result_files.catalog import ExportFormat
from orchestrator.result_files.runs import Matches, as_name, awaits_verdict

_NO_GOLD = (
    "no judge can score these answers, because they have no gold answers. Import the file again under "
    "another --name, with a `reference` column or with --benchmark and --data"
)


@dataclass(frozen=True, slots=True)
class Exported:
    content: bytes
    questions: int
    left_out: int  # Those with no answer, in a format that holds answers alone.


@dataclass(frozen=True, slots=True)
class Imported:
    sweep: str
    format: str
    runs: dict[str, Summary]
    warnings: tuple[str, ...]
    matches: Matches | None
    to_score: int  # Answers that came without a verdict, and have a gold answer.


def export(name: str, format: ExportFormat, measurements: bool) -> Exported:
    with connections.snapshot() as db:
        if format.whole_run:
            whole = bundles.read(db, run_named(db, name))
            runs, content = [whole.results], format.write(whole)
        elif format.is_table:
            runs = [read(db, run) for run in runs_named(db, name)]
            content = format.write(runs, measurements)
        else:
            runs = [read(db, run_named(db, name))]
            content = format.write(runs[0], measurements)
    asked = sum(len(each.outcomes) for each in runs)
    questions = content.count(b"\n") if format.answers_only else asked
    return Exported(content, questions, asked - questions)


def import_(file: Path, name: str | None, benchmark: str | None, data: Path | None) -> Imported:
    contents = reader.read(file, benchmark, data)
    sweep = sweep_reader.name(as_name(contents.runs[0].run.sweep) if name is None else name)
    with connections.database().begin() as db:
        summaries = {
            imports.save(db, sweep, each, contents.records).name: summarise(each.outcomes)
            for each in contents.runs
        }
    waiting = [each.question for run in contents.runs for each in run.outcomes if awaits_verdict(each)]
    to_score, warnings = sum(bool(each.rubric) for each in waiting), contents.warnings
    if waiting and not to_score:
        warnings += (_NO_GOLD,)
    return Imported(sweep, contents.format, summaries, warnings, contents.matches, to_score)
