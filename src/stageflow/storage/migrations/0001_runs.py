"""Runs and their logs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "stageflow_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("deadline", sa.Double),
        sa.Column("updated", sa.Double, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
    )
    op.create_index("stageflow_runs_by_status", "stageflow_runs", ["status", "deadline"])
    op.create_table(
        "stageflow_entries",
        sa.Column(
            "run_id",
            sa.Text,
            sa.ForeignKey("stageflow_runs.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("data", sa.Text, nullable=False),
    )
