"""Top-ups and adjustments, each under the key that makes it happen once."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from stageflow.server.db.tables import credits


class Credit(NamedTuple):
    tenant: str
    key: str
    amount: str
    note: str | None
    time: float
    balance: str | None
    """After a top-up."""
    month: str | None
    """Whose bill an adjustment is on."""


def find(connection: sa.Connection, tenant: str, key: str) -> Credit | None:
    query = sa.select(*(credits.c[name] for name in Credit._fields))
    row = connection.execute(query.where(credits.c.tenant == tenant, credits.c.key == key)).first()
    return None if row is None else Credit(*row)


def add(connection: sa.Connection, credit: Credit) -> None:
    connection.execute(credits.insert(), credit._asdict())


def adjustments(connection: sa.Connection, tenant: str, month: str) -> list[Any]:
    query = credits.select().where(credits.c.month == month, credits.c.tenant == tenant)
    return list(connection.execute(query.order_by(credits.c.id)))


def adjusted_tenants(connection: sa.Connection, month: str) -> set[str]:
    return set(connection.scalars(sa.select(credits.c.tenant).where(credits.c.month == month)))


def erase_tenant(connection: sa.Connection, tenant: str) -> None:
    """Free its keys. Adjustments stay, as lines of its invoices, under keys that none can send."""
    own = credits.c.tenant == tenant
    connection.execute(credits.delete().where(own, credits.c.month.is_(None)))
    connection.execute(credits.update().where(own).values(key="\n" + credits.c.id.cast(sa.Text)))
