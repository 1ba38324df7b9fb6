"""Reading all that is stored of one question."""

from sqlalchemy import Connection

from models.results import RunResults
from models.store.queue import sweeps
from models.store.reading import details, results
from orchestrator.analysis.certainty import Uncertain, least_certain
from orchestrator.features.show.figures import Shown, find, ranking


def read(db: Connection, run_name: str, question_key: str) -> Shown:
    return of_results(db, around(db, run_name, question_key), question_key)


def around(db: Connection, run_name: str, question_key: str) -> RunResults:
    """The question's conversation or, to find the nearest ids in, the whole run."""
    run = sweeps.run_named(db, run_name)
    return results.read_around(db, run, question_key) or results.read(db, run)


def of_results(db: Connection, found: RunResults, question_key: str) -> Shown:
    run, outcome = found.run, find(found, question_key)
    refs = {outcome.conversation: {hit.ref for hit in ranking(run, outcome)}}
    memories = details.memories(db, run, refs).get(outcome.conversation, {})
    return Shown(run, outcome, memories, details.evidence(db, run, outcome))


def uncertain(db: Connection, run_name: str, most: int) -> list[Uncertain]:
    return least_certain([results.read(db, sweeps.run_named(db, run_name))], most)
