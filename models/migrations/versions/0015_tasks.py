"""Tasks, and an agent's attempts at them."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("questions", sa.Column("task", sa.JSON(), nullable=True))
    op.create_table(
        "task_attempts",
        sa.Column(
            "output_id", sa.BigInteger(), sa.ForeignKey("outputs.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "question_id", sa.BigInteger(), sa.ForeignKey("questions.id"), primary_key=True, index=True
        ),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("files", sa.JSON(), nullable=True),
        sa.Column("diff", sa.Text(), nullable=False),
        sa.Column("log", sa.Text(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=True),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("test_seconds", sa.Double(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False, server_default=sa.text("0")),
        sa.Column("input_tokens", sa.Integer(), nullable=True),
        sa.Column("output_tokens", sa.Integer(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("latency_ms", sa.Double(), nullable=True),
        sa.Column("served", ARRAY(sa.Text()), nullable=True),
        sa.Column("changes", ARRAY(sa.Text()), nullable=True),
    )
