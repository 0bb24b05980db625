"""Durable runs in SQLite or Postgres. Needs the `sql` extra, and `postgres` for Postgres."""

from stageflow.storage.schema import Schema
from stageflow.storage.store import SQLiteStore, SQLStore

__all__ = ["SQLStore", "SQLiteStore", "Schema"]
