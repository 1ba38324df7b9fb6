"""Finding what a name on the command line stands for, and refusing pairs that cannot be compared."""

from sqlalchemy import Connection

from models.errors import BadInput
from models.store import results, sweeps
from orchestrator.analysis.comparison import Side, other_data, other_judge


def side(db: Connection, name: str) -> Side:
    """The run that it names, or all repeats of the arm and tier that it names."""
    runs = sweeps.runs_named(db, name)
    if len(places := dict.fromkeys(f"{run.sweep}/{run.arm}/{run.tier}" for run in runs)) > 1:
        raise BadInput(f"{name!r} covers more than one arm or tier. Name one of {', '.join(places)}.")
    return Side(name.rstrip("/"), tuple(results.read(db, run) for run in runs))


def obstacles(base: Side, candidate: Side) -> list[str]:
    """Why a difference between the two would not be the memory's doing."""
    found = []
    if data := other_data(base, candidate):
        found.append(f"They were run on different data: {', '.join(data[:3])}{', ...' * (len(data) > 3)}.")
    if judge := other_judge(base, candidate):
        own, other = (base, candidate) if candidate.runs[0].run.settings.imported else (candidate, base)
        rescore = f"memsweep judge rescore {other.runs[0].run.name}"
        how = (
            "--model MODEL` for each"
            if own.runs[0].run.settings.imported
            else f"--judge-of {own.runs[0].run.name}`"
        )
        found.append(f"Their judges differ in {', '.join(judge)}. Give them one judge: `{rescore} {how}.")
    return found


def require_comparable(base: Side, candidate: Side) -> None:
    if found := obstacles(base, candidate):
        lines = [f"{base.name} and {candidate.name} cannot be compared.", *found, "Or pass --force."]
        raise BadInput("\n".join(lines))
