"""Durable runs in SQLite or Postgres. Needs the `sql` extra, and `postgres` for Postgres."""

from stageflow.extras import require

require("sql", "sqlalchemy", "alembic")

from stageflow.storage.schema import Schema  # noqa: E402
from stageflow.storage.store import SQLiteStore, SQLStore  # noqa: E402

__all__ = ["SQLStore", "SQLiteStore", "Schema"]
