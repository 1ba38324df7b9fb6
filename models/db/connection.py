"""Connecting to Postgres, and bringing its schema up to date."""

import os
import re
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from models.db import pooler, rights
from models.errors import BadInput

SCHEMA = "0016"  # The newest migration. Named here so that no command imports Alembic to learn it.
_MIGRATION_LOCK = 0x6D73_0001
# SQLSTATE classes: a lost connection, a standby during a failover, a deadlock, a full disk, a lock that
# is not available, a shutdown, and an I/O error.
_TEMPORARY = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
_LOGIN_REFUSED = re.compile("authentication failed|does not exist|no pg_hba|not permitted to log in")


def connect(url: str, *, connections: int = 2, role: str = "command") -> Engine:
    """An engine on a database whose schema is this version's."""
    address = _address(url)
    engine = create_engine(
        address,
        pool_size=connections,
        max_overflow=0,
        pool_timeout=600,
        connect_args={
            "application_name": f"memsweep-{role}-{os.getpid()}",
            "connect_timeout": 10,
            "keepalives_idle": 5,
            "keepalives_interval": 2,
            "keepalives_count": 3,
            "tcp_user_timeout": 10_000,
        },
    )
    pooler.detect(engine)
    try:
        with engine.begin() as db:
            rights.explain_denials(engine, _bring_up_to_date(db))
    except OperationalError as error:
        raise BadInput(
            f"Cannot reach the database {address.database} at {address.host}: {cause_of(error)}\n"
            "Check MEMSWEEP_DATABASE_URL, or unset it and MEMSWEEP_REDIS_URL to use local mode."
        ) from None
    return engine


def is_temporary(error: BaseException) -> bool:
    """Whether the same transaction may succeed later, with no change to memsweep's settings."""
    if not isinstance(error, DBAPIError):
        return False
    if error.statement is None and isinstance(error, OperationalError):  # In connecting or committing.
        return not _LOGIN_REFUSED.search(cause_of(error))
    state = getattr(error.orig, "sqlstate", None) or ""
    return error.connection_invalidated or state.startswith(_TEMPORARY)


def is_out_of_resources(error: DBAPIError) -> bool:
    """A full or failing disk, or no memory."""
    return (getattr(error.orig, "sqlstate", None) or "").startswith(("53", "58"))


def cause_of(error: DBAPIError) -> str:
    """The server's own words, or the driver's."""
    return str(error.orig).strip().partition("\n")[0]


def require_schema(db: Connection) -> None:
    """For a process that runs on while a newer one migrates the database."""
    if (found := db.scalar(text("SELECT version_num FROM alembic_version"))) != SCHEMA:
        raise _too_old(found)


def _too_old(found: str) -> BadInput:
    return BadInput(
        f"The database's schema is {found}, and this memsweep knows schemas up to {SCHEMA}. "
        "Upgrade memsweep on this machine."
    )


def _address(url: str) -> URL:
    try:
        address = make_url(url)
    except (ArgumentError, ValueError):
        address = None
    if address is None or address.get_backend_name() not in ("postgresql", "postgres"):
        raise BadInput("MEMSWEEP_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
    return address.set(drivername="postgresql+psycopg")


def _bring_up_to_date(db: Connection) -> rights.Role:
    """Returns the role that is logged in."""
    role = rights.role_of(db)
    refusal = role.cannot_use
    try:
        if _revision(db) == SCHEMA:
            return role
        refusal = role.cannot_migrate
        _migrate(db)
    except DBAPIError as error:
        if rights.is_denial(error.orig):
            raise refusal(cause_of(error)) from None
        raise
    return rights.role_of(db)  # The tables may have had no owner before.


def _revision(db: Connection) -> str | None:
    if db.scalar(text("SELECT to_regclass('alembic_version')")) is None:
        return None
    revision: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _migrate(db: Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": db})
    config.set_main_option(
        "script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%")
    )
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if (found := _revision(db)) is not None and found not in known:
        raise _too_old(found)
    db.execute(text("SELECT pg_advisory_xact_lock(:lock)"), {"lock": _MIGRATION_LOCK})
    command.upgrade(config, "head")
