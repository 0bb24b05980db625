"""Tenants' records.

Every change to a tenant or a token takes the next number of one counter, so that a process finds
what is new with one query. A deleted tenant leaves its row behind, emptied, for them to find.
"""

import time
from dataclasses import dataclass, field
from typing import Any, Final, Literal

import sqlalchemy as sa

from stageflow.server.db.tables import metadata
from stageflow.server.jsontext import dump, parse_object
from stageflow.storage.statements import Statement

Status = Literal["active", "suspended"]

_JSON_COLUMNS: Final = ("overrides", "metadata", "secrets")

tenants = sa.Table(
    "stageflow_tenants",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("plan", "status", *_JSON_COLUMNS)),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Index("stageflow_tenants_by_revision", "revision"),
)
_counter = sa.Table(
    "stageflow_directory", metadata, sa.Column("revision", sa.BigInteger, nullable=False)
)

_REVISION = Statement(_counter.select())
_EXISTS = tenants.c.status.in_(("active", "suspended"))


@dataclass
class TenantRow:
    id: str
    plan: str
    status: Status | Literal["deleting", "deleted"] = "active"
    overrides: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    """Each one encrypted."""
    created: float = field(default_factory=time.time)
    updated: float = 0
    revision: int = 0

    @property
    def exists(self) -> bool:
        return self.status in ("active", "suspended")


def revision(connection: sa.Connection) -> int:
    """The number of the latest change to any tenant or token."""
    number: int = _REVISION.first(connection)[0]
    return number


def next_revision(connection: sa.Connection) -> int:
    """Begin a change. Others wait until it commits, so changes commit in their numbers' order."""
    connection.execute(_counter.update().values(revision=_counter.c.revision + 1))
    return revision(connection)


def read(connection: sa.Connection, tenant: str) -> TenantRow | None:
    return next(iter(_rows(connection, tenants.select().where(tenants.c.id == tenant))), None)


def store(connection: sa.Connection, row: TenantRow) -> None:
    """Write a row that was read, or found missing, after `next_revision`."""
    row.updated, row.revision = time.time(), revision(connection)
    values = {**vars(row), **{name: dump(getattr(row, name)) for name in _JSON_COLUMNS}}
    if not connection.execute(tenants.update().where(tenants.c.id == row.id), values).rowcount:
        connection.execute(tenants.insert(), values)


def changed_since(connection: sa.Connection, seen: int) -> list[TenantRow]:
    return _rows(connection, tenants.select().where(tenants.c.revision > seen))


def listing(connection: sa.Connection, after: str | None, limit: int | None) -> list[TenantRow]:
    query = tenants.select().where(_EXISTS).order_by(tenants.c.id).limit(limit)
    return _rows(connection, query if after is None else query.where(tenants.c.id > after))


def _rows(connection: sa.Connection, query: sa.Select[Any]) -> list[TenantRow]:
    return [_from_row(dict(row)) for row in connection.execute(query).mappings()]


def _from_row(row: dict[str, Any]) -> TenantRow:
    """One that cannot be read gets overrides that no plan has, so its tenant alone is refused."""
    parsed = {name: parse_object(row[name]) for name in _JSON_COLUMNS}
    row |= {name: value or {} for name, value in parsed.items()}
    if damaged := [name for name, value in parsed.items() if value is None]:
        row["overrides"]["damaged"] = damaged
    return TenantRow(**row)
