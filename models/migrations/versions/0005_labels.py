"""The census of an ingest, and items that a model labels."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("scopes", sa.Column("census", sa.JSON()))
    op.add_column("parts", sa.Column("label_id", sa.BigInteger(), sa.ForeignKey("outputs.id")))
    op.create_index("ix_parts_label_id", "parts", ["label_id"])
    op.create_table(
        "labels",
        sa.Column(
            "output_id", sa.BigInteger(), sa.ForeignKey("outputs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("key", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.JSON(), nullable=False) for name in ("fields", "choices")),
        *(sa.Column(name, sa.Text()) for name in ("label", "reason", "error")),
        sa.Column("calls", sa.Integer(), server_default=sa.text("0"), nullable=False),
        *(sa.Column(name, sa.Integer()) for name in ("input_tokens", "output_tokens")),
        *(sa.Column(name, sa.Double()) for name in ("cost_usd", "latency_ms")),
    )
