"""The store's tables as they are today. `migrations/` says how a database gets there."""

import sqlalchemy as sa

metadata = sa.MetaData()

runs = sa.Table(
    "stageflow_runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("deadline", sa.Double),
    sa.Column("updated", sa.Double, nullable=False),
    # Meters, node and input as JSON in ASCII: a graph's author names them, and Postgres
    # cannot keep every character as text.
    sa.Column("details", sa.Text, nullable=False),
    sa.Index("stageflow_runs_by_status", "status", "deadline"),
    sa.Index("stageflow_runs_latest", "updated"),
)

entries = sa.Table(
    "stageflow_entries",
    metadata,
    sa.Column("run_id", sa.Text, sa.ForeignKey(runs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("sequence", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("checksum", sa.BigInteger, nullable=False),
    sa.Column("data", sa.Text, nullable=False),
)
