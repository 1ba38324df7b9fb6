"""Finding what a name on the command line stands for, and refusing pairs that cannot be compared."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from models.errors import BadInput
from models.results import Run, RunResults
from models.settings import UNKNOWN, JudgeSettings
from models.store.archive import baselines
from models.store.queue import sweeps
from models.store.reading import results
from models.sweep_file import JudgeSection
from orchestrator.analysis.comparison import Comparison, Side, compare, other_data, other_judge, sides_of
from orchestrator.analysis.metrics import PASS_RATE, Metric
from orchestrator.operations import imported
from orchestrator.planning import freeze, sweep_reader
from orchestrator.rendering.console import say
from orchestrator.rendering.text import listed
from orchestrator.result_files import reader


def side(db: Connection, name: str) -> Side:
    """A run, all repeats of an arm and tier, a baseline, or else an exported file."""
    return _only(name, sides(db, name))


def stored(db: Connection, name: str) -> Side:
    return _only(name, stored_sides(db, name))


def sides(db: Connection, name: str) -> list[Side]:
    """One for each arm and tier that the name covers."""
    is_file = os.path.isfile(name)  # noqa: PTH113 (Path.is_file raises on a name that is too long.)
    if not is_file or sweeps.find(db, name) or baselines.find(db, name):
        return stored_sides(db, name)
    contents = reader.read(Path(name))
    for warning in contents.warnings:
        say(f"{name}: {warning}")
    return _grouped(name, contents.runs)


def stored_sides(db: Connection, name: str) -> list[Side]:
    return _grouped(name, [results.read(db, run) for run in stored_runs(db, name)])


def stored_runs(db: Connection, name: str) -> list[Run]:
    """A sweep comes before a baseline of the same name, unless the name is marked as a baseline's."""
    sweep = sweeps.find(db, name.partition("/")[0])
    if name.startswith(baselines.PREFIX) or (sweep is None and baselines.find(db, name)):
        return list(baselines.named(db, name.removeprefix(baselines.PREFIX)).runs)
    if sweep is None and Path(name).suffix in (".json", ".jsonl", ".csv", ".parquet", ".gz"):
        raise BadInput(f"{name!r} is no stored run. If it is a file, check its path, or import it.")
    return sweeps.runs_named(db, name)


def _grouped(name: str, runs: Sequence[RunResults]) -> list[Side]:
    found = sides_of(runs)
    if len(found) == 1:
        return [replace(found[0], name=name.rstrip("/"))]
    return [replace(each, name=f"{each.run.sweep}/{each.name}") for each in found]


def _only(name: str, found: Sequence[Side]) -> Side:
    if len(found) > 1:
        advice, names = "Name" if found[0].run.is_stored else "Import it, and name", (s.name for s in found)
        raise BadInput(f"{name!r} covers more than one arm or tier. {advice} one of {', '.join(names)}.")
    return found[0]


def short_name(db: Connection, runs: Sequence[Run]) -> str:
    """The shortest name that means these stored runs and no others, for a command to paste."""
    first = runs[0].name.split("/")
    every = [run.name.split("/") for run in sweeps.runs_of(db, sweeps.named(db, runs[0].sweep))]
    length = next((n for n in (2, 3) if sum(parts[:n] == first[:n] for parts in every) == len(runs)), 4)
    return "/".join(first[:length])


def side_name(db: Connection, found: Side) -> str:
    return short_name(db, [each.run for each in found.runs]) if found.run.is_stored else found.name


def comparison(
    base: Side, candidate: Side, by: str = "category", metric: Metric | None = None, *, force: bool
) -> Comparison:
    (base, candidate), pairing = imported.paired([base, candidate])
    found = compare(base, candidate, by, metric)
    forced = require_comparable(base, candidate, found.metric, force=force)
    return replace(found, flags=(*forced, *found.flags, *pairing))


def require_comparable(base: Side, candidate: Side, metric: Metric, *, force: bool) -> list[str]:
    """With `force`, it returns the reasons in place of raising them."""
    reasons = why_incomparable(base, candidate, metric)
    if reasons and not force:
        lines = [f"{base.name} and {candidate.name} cannot be compared.", *reasons, "Or pass --force."]
        raise BadInput("\n".join(lines))
    return reasons


def why_incomparable(base: Side, candidate: Side, metric: Metric = PASS_RATE) -> list[str]:
    """Why a difference between the two would not be the memory's doing."""
    reasons = []
    if data := other_data(base, candidate):
        reasons.append(f"They were run on different data: {listed(data, 3)}.")
    # A judge that a table does not tell is shown as an unknown setting, since it may well be the same.
    known = all(each.run.settings.judge.judge.name != UNKNOWN for each in (base, candidate))
    if known and not metric.needs_evidence and (judge := other_judge(base, candidate)):
        own, other = (base, candidate) if candidate.run.kind == "imported" else (candidate, base)
        first = "".join(
            f"`memsweep import {each.name}`, then " for each in (own, other) if not each.run.is_stored
        )
        how = "--model MODEL` for each" if own.run.kind == "imported" else f"--judge-of {own.run.name}`"
        reasons.append(
            f"Their judges differ in {', '.join(judge)}. Give them one judge: "
            f"{first}`memsweep judge rescore {other.run.name} {how}."
        )
    return reasons


def judge_section(
    model: str | None, file: Path | None, overrides: Sequence[str] | None
) -> JudgeSection | None:
    """The one that --model, --with and --set name between them. None if they are all left out."""
    settings = [*([f"judge.model={model}"] if model else ()), *(overrides or ())]
    return sweep_reader.read_judge(file, settings) if file or settings else None


def judge(model: str | None, file: Path | None, overrides: Sequence[str] | None) -> JudgeSettings | None:
    """For labelling, which needs written replies."""
    if (section := judge_section(model, file, overrides)) is None:
        return None
    return freeze.judge(section.model_copy(update={"method": "reasoned", "threshold": None}))
