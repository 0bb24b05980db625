"""The runs of a server, for the commands that are given its database as a store.

The table is named here, and not imported, since a plain store needs no `server` extra.
"""

import json
from typing import TYPE_CHECKING

from stageflow.runtime.replay.store import RunStatus, RunSummary

if TYPE_CHECKING:
    from sqlalchemy import Connection, TableClause


def has(connection: "Connection", run_id: str) -> bool:
    served = _table(connection, "id")
    return served is not None and bool(
        connection.scalar(served.select().where(served.c.id == run_id))
    )


def without_journal(
    connection: "Connection", status: RunStatus | None, limit: int | None
) -> list[RunSummary]:
    """A server keeps a journal, and so the store a summary, only for a run that can go on."""
    import sqlalchemy as sa

    from stageflow.storage.tables import runs

    served = _table(connection, "id", "outcome", "brief", "updated")
    if served is None:
        return []
    outcome = sa.func.coalesce(served.c.outcome, "running")
    query = sa.select(served.c.id, outcome, served.c.brief, served.c.updated)
    query = query.where(~sa.exists().where(runs.c.id == served.c.id))
    query = query.where(outcome == status) if status else query
    rows = connection.execute(query.order_by(served.c.updated.desc()).limit(limit))
    return [
        RunSummary(run_id, ended, json.loads(brief).get("meters", {}), None, None, None, updated)
        for run_id, ended, brief, updated in rows
    ]


def _table(connection: "Connection", *columns: str) -> "TableClause | None":
    import sqlalchemy as sa

    name, inspector = "stageflow_tenant_runs", sa.inspect(connection)
    found = inspector.get_columns(name) if inspector.has_table(name) else []
    is_there = {column["name"] for column in found}.issuperset(columns)
    return sa.table(name, *map(sa.column, columns)) if is_there else None
