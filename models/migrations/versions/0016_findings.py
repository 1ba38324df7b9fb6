"""What became of a control's code words."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("verdicts", sa.Column("findings", sa.JSON(), nullable=True))
