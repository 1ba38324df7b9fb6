"""Clean-up, notes on a scope, and the builtin backend's vectors."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("parts", sa.Column("cleanup_id", sa.BigInteger(), sa.ForeignKey("outputs.id")))
    op.create_index("ix_parts_cleanup_id", "parts", ["cleanup_id"])
    op.add_column("builtin_memories", sa.Column("vector", sa.LargeBinary()))
    op.create_table(
        "embeddings",
        sa.Column(
            "output_id", sa.BigInteger(), sa.ForeignKey("outputs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("calls", sa.Integer(), server_default="0", nullable=False),
        sa.Column("input_tokens", sa.Integer()),
        sa.Column("output_tokens", sa.Integer()),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("latency_ms", sa.Double()),
    )
    op.add_column("scopes", sa.Column("backend", sa.JSON()))
    op.add_column("scopes", sa.Column("listed", sa.Integer()))
    op.add_column("scopes", sa.Column("notes", sa.JSON()))
    for name in ("released", "cleaned"):
        op.add_column("scopes", sa.Column(name, sa.Boolean(), server_default="false", nullable=False))
    op.execute("""
        UPDATE scopes SET backend = runs.settings -> 'ingest' -> 'backend'
        FROM shards JOIN runs ON runs.id = shards.run_id WHERE shards.id = scopes.output_id
    """)
