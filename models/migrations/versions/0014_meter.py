"""The meter for a backend's own model calls."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"
_INSTANT = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("scopes", sa.Column("metered", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("scopes", sa.Column("tokens", sa.Integer(), nullable=True))
    op.add_column("retrievals", sa.Column("times", sa.Integer(), nullable=False, server_default=sa.text("1")))
    op.create_table(
        "metered_calls",
        sa.Column(
            "output_id", sa.BigInteger(), sa.ForeignKey("outputs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("id", sa.Uuid(), primary_key=True),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.Column("unknown_cost", sa.Integer(), nullable=False),
        sa.Column("failed", sa.Integer(), nullable=False),
        sa.Column("delayed", sa.Integer(), nullable=False),
    )
    op.create_table(
        "meters",
        sa.Column("port", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("seen_at", _INSTANT, nullable=False),
        sa.Column("called_at", _INSTANT, nullable=True),
        sa.Column("closing", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "turns",
        sa.Column(
            "shard_id", sa.BigInteger(), sa.ForeignKey("shards.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("port", sa.Integer(), nullable=False),
        sa.Column("taken_at", _INSTANT, nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("spoiled", sa.Boolean(), nullable=False),
    )
    op.create_index("ix_turns_open", "turns", ["port"], postgresql_where="open")
    op.create_index("ix_turns_latest", "turns", ["port", "taken_at"])
