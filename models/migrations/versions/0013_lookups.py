"""Indexes that find one question or conversation by its id."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_index("ix_questions_key", "questions", ["key"])
    op.create_index("ix_conversations_key", "conversations", ["key"], postgresql_using="hash")
