"""Alembic migrations. `models.database` applies them on connecting."""
