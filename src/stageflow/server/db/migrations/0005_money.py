"""Credit, and exact sums of the ledger.

Prices are in the configuration, so the old rows are only marked here. `service/old_rows.py` prices
them and adds them up, before anything reads a sum.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _required(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


def upgrade() -> None:
    for name in ("credit", "last_top_up"):
        column = sa.Column(name, sa.Text, nullable=False, server_default="0")
        op.add_column("stageflow_loads", column)
    prepaid = sa.Column("prepaid", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("stageflow_ledger", prepaid)
    op.add_column("stageflow_ledger", sa.Column("note", sa.Text))
    op.drop_table("stageflow_totals")
    op.create_table(
        "stageflow_sums",
        sa.Column("id", sa.Text, primary_key=True),
        *_required("month", "tenant", "kind", "name", "data"),
        sa.Index("stageflow_sums_by_month", "month", "kind", "tenant", "name"),
    )
    op.create_table(
        "stageflow_credits",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *_required("tenant", "key", "amount"),
        sa.Column("note", sa.Text),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("balance", sa.Text),
        sa.Column("month", sa.Text),
        sa.Index("stageflow_credits_by_key", "tenant", "key", unique=True),
        sa.Index("stageflow_credits_by_month", "month", "tenant"),
    )
    op.create_table("stageflow_unpriced", sa.Column("last_id", sa.BigInteger, nullable=False))
    op.execute(
        "INSERT INTO stageflow_unpriced SELECT id FROM stageflow_ledger ORDER BY id DESC LIMIT 1"
    )
