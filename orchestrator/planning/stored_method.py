"""A sweep that is stored or registered keeps its judge's method, whatever the default is today."""

from contextlib import suppress
from typing import TypeVar

from sqlalchemy import Connection

from models.errors import BadInput
from models.settings import essentials
from models.store.archive import registrations
from models.store.queue import sweeps
from models.sweep_file import JudgeFile, SweepFile
from orchestrator.infrastructure import connections

File = TypeVar("File", SweepFile, JudgeFile)


def kept(db: Connection, file: File) -> File:
    """The file with that method in it, unless it chooses a method itself, or names another model."""
    if file.judge.method or file.judge.threshold or not file.name:
        return file
    runs = (run for sweep in reversed(sweeps.revisions(db, file.name)) for run in sweeps.runs_of(db, sweep))
    judged = next((run for run in runs if run.settings.has_judge), None)
    arms = [essentials(judged.settings)] if judged else []
    if not arms and (plans := registrations.of_sweep(db, file.name)):
        arms = list(plans[-1].plan["arms"].values())
    if not arms or arms[0]["judge.model"] != file.judge.model:
        return file
    judge = file.judge.model_copy(update={"method": arms[0].get("judge.method", "reasoned")})
    return file.model_copy(update={"judge": judge})


def kept_if_known(file: File) -> File:
    """For a command that needs no database."""
    with suppress(BadInput):
        if connections.has_database():
            with connections.snapshot() as db:
                return kept(db, file)
    return file
