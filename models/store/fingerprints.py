"""Judges' fingerprints, and which of them a run's verdicts carry."""

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from models.results import Fingerprint
from models.store.rows import insert_new, values_of
from models.tables import fingerprints, parts, verdicts


def register(db: Connection, fingerprint: Fingerprint) -> Fingerprint:
    """As stored: a served judge is deterministic there if it has passed its check."""
    insert_new(db, fingerprints, [values_of(fingerprint)])
    return Fingerprint(*db.execute(select(fingerprints).where(fingerprints.c.hash == fingerprint.hash)).one())


def label(db: Connection, fingerprint: Fingerprint) -> None:
    new = insert(fingerprints).values(values_of(fingerprint))
    db.execute(
        new.on_conflict_do_update(index_elements=["hash"], set_={"deterministic": fingerprint.deterministic})
    )


def of_run(db: Connection, run_id: int) -> tuple[Fingerprint, ...]:
    used = select(verdicts.c.fingerprint).join(parts, parts.c.judge_id == verdicts.c.output_id)
    used = used.where(parts.c.run_id == run_id, verdicts.c.score.is_not(None))
    rows = db.execute(select(fingerprints).where(fingerprints.c.hash.in_(used)).order_by(fingerprints.c.hash))
    return tuple(Fingerprint(*row) for row in rows)
