"""The audit log: who changed which tenant, and how. It holds no secret and no tenant's data."""

import json
import time
from typing import Any

import sqlalchemy as sa

from stageflow.server.db.tables import metadata
from stageflow.server.jsontext import dump
from stageflow.storage.statements import Insert, insert

audit = sa.Table(
    "stageflow_audit",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("tenant", sa.Text),
    sa.Column("details", sa.Text, nullable=False),
    sa.Index("stageflow_audit_by_tenant", "tenant", "id"),
)

_ADD = Insert(audit)


def record(
    connection: sa.Connection, actor: str, action: str, tenant: str | None, **details: Any
) -> None:
    """Add an entry, in the transaction of the change that it describes."""
    entry = {"actor": actor, "action": action, "tenant": tenant, "details": dump(details)}
    insert(connection, {_ADD: [{**entry, "time": time.time()}]})


def listing(
    connection: sa.Connection, tenant: str | None, before: int | None, limit: int
) -> list[dict[str, Any]]:
    """Newest first."""
    query = audit.select().order_by(audit.c.id.desc()).limit(limit)
    if tenant is not None:
        query = query.where(audit.c.tenant == tenant)
    if before is not None:
        query = query.where(audit.c.id < before)
    rows = connection.execute(query).mappings()
    return [{**row, "details": json.loads(row["details"])} for row in rows]
