"""An index for listing the latest runs."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_index("stageflow_runs_latest", "stageflow_runs", ["updated"])
