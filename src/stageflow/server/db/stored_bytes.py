"""Counting what a tenant stores beside its runs, against the same bound."""

import sqlalchemy as sa

from stageflow.phrases import Phrase
from stageflow.server.db import loads
from stageflow.server.db.tables import loads as table
from stageflow.server.errors import Refusal


def add(connection: sa.Connection, tenant: str, size: int, most: int | None = None) -> None:
    """Count `size` more bytes, or fewer. Refuses what would take the tenant past `most`."""
    stored = loads.lock(connection, [tenant])[tenant].size
    if most is not None and stored + size > most:
        raise Refusal(413, Phrase("refusal.stored", size=stored, most=most))
    _set(connection, tenant, stored + size)


def erase_tenant(connection: sa.Connection, tenant: str) -> None:
    _set(connection, tenant, 0)


def _set(connection: sa.Connection, tenant: str, size: int) -> None:
    connection.execute(table.update().where(table.c.tenant == tenant).values(size=size))
