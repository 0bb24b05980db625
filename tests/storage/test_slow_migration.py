"""A migration that is short of processor time is not taken for a frozen writer."""

import sqlalchemy as sa

from stageflow.storage import Schema, SQLStore

SETTING = "current_setting('idle_in_transaction_session_timeout')"
MIGRATION = f"""
from alembic import op

revision, down_revision = "0001", None

def upgrade():
    op.execute("CREATE TABLE seen AS SELECT {SETTING} AS patience")
"""


def test_a_migration_may_pause_for_longer_than_a_write(tmp_path, postgres_url):
    (tmp_path / "0001_seen.py").write_text(MIGRATION)

    class Store(SQLStore):
        schemas = (*SQLStore.schemas, Schema("seen_version", tmp_path))

    with Store(postgres_url) as store:
        query = sa.text(f"SELECT patience, {SETTING} FROM seen")
        assert store.database.write(lambda c: c.execute(query).one()) == ("10min", "10s")
