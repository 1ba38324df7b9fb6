"""What a sweep file takes from the database: its sweep's frozen settings, and the sweep that it reuses."""

from sqlalchemy import Connection

from models.revisions import MARK
from models.settings import RunSettings
from models.store.archive import baselines
from models.store.queue import plans, sweeps
from models.sweep_file import SweepFile
from orchestrator.planning import freeze, stored_method, sweep_reader
from orchestrator.planning.request import Request


def frozen_arms(db: Connection, file: SweepFile, request: Request) -> dict[str, RunSettings]:
    """With `retrieval_only`, a stored arm that has answers keeps its answerer and its judge."""
    sweep = sweeps.find(db, file.name)
    runs = sweeps.runs_of(db, sweep) if sweep else []
    earlier = {run.arm: run.settings for run in runs}
    arms = freeze.arms(stored_method.kept(db, file), earlier, retrieval_only=request.retrieval_only)
    if request.retrieval_only and not request.revise:
        for run in runs:
            if run.arm in arms and plans.has_results(db, run.id, "answerer"):
                arms[run.arm] = arms[run.arm].with_roles_of(run.settings)
    return arms


def reused_name(reuse: str) -> str:
    sweep, mark, revision = reuse.removeprefix(baselines.PREFIX).partition(MARK)
    return sweep_reader.name(sweep) + mark + revision


def reused_sweep(db: Connection, reuse: str | None) -> int | None:
    """Only a name marked as a baseline may be missing, as on the first night: any other is a typing error."""
    if not reuse:
        return None
    marked, name = reuse.startswith(baselines.PREFIX), reused_name(reuse)
    if (marked or not sweeps.find(db, name)) and (promotion := baselines.find(db, name)):
        return baselines.answering_sweep(db, promotion)
    return None if marked else sweeps.named(db, name).id
