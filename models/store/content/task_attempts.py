"""An agent's attempts at tasks. Each is stored before its test, and again after it."""

from collections import defaultdict

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from models.db.tables import task_attempts
from models.results import TaskAttempt
from models.store.rows import among, usage_of, values_of
from models.tasks import Changes

_READ = [column for column in task_attempts.c if column.name != "files"]


def save(db: Connection, output_id: int, question_id: int, attempt: TaskAttempt, files: Changes) -> None:
    new = insert(task_attempts).values(
        values_of(attempt, output_id=output_id, question_id=question_id, files=files)
    )
    tested = {name: new.excluded[name] for name in ("passed", "output", "test_seconds")}
    db.execute(new.on_conflict_do_update(task_attempts.primary_key, set_=tested))


def of_outputs(db: Connection, *output_ids: int) -> dict[int, list[TaskAttempt]]:
    """By question, in order."""
    query = select(*_READ).where(among(task_attempts.c.output_id, output_ids))
    found = defaultdict(list)
    for row in db.execute(query.order_by(*task_attempts.primary_key)):
        attempt = TaskAttempt(
            row.number, row.diff, row.log, usage_of(row), row.passed, row.output, row.test_seconds
        )
        found[row.question_id].append(attempt)
    return found


def changes(db: Connection, output_id: int, question_id: int, number: int) -> Changes:
    query = select(task_attempts.c.files).filter_by(
        output_id=output_id, question_id=question_id, number=number
    )
    return {path: file and tuple(file) for path, file in db.execute(query).scalar_one().items()}
