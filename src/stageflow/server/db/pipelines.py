"""Tenants' saved graphs. Each save is a new version.

A deleted graph leaves its last number behind in an empty row, so that a name and a version never
stand for two documents.
"""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from stageflow.server.db import stored_bytes, triggers
from stageflow.server.db.database import lock_tenant
from stageflow.server.db.tables import pipelines
from stageflow.server.errors import Refusal, not_found
from stageflow.storage.statements import Statement

ANY_VERSION = -1
_ROW_BYTES = 1_000

_IS_KEPT = pipelines.c.document != ""
_NEWEST_FIRST = pipelines.c.version.desc()
_LATEST = Statement(
    "SELECT version, updated FROM stageflow_pipelines"
    " WHERE tenant = :tenant AND name = :name AND document != '' ORDER BY version DESC LIMIT 1"
)


class SavedVersion(NamedTuple):
    name: str
    version: int
    updated: float
    document: str


class Expected(NamedTuple):
    """A version that must be the latest, and one that must not. Either may be `ANY_VERSION`."""

    match: int | None = None
    none_match: int | None = None


def latest(connection: sa.Connection, tenant: str, name: str) -> tuple[int, float] | None:
    """The number and time of the latest version, which together stand for one document."""
    found: tuple[int, float] | None = _LATEST.first(connection, tenant=tenant, name=name)
    return found


def read(connection: sa.Connection, tenant: str, name: str, version: int | None) -> SavedVersion:
    query = sa.select(*(pipelines.c[field] for field in SavedVersion._fields)).where(
        _named(tenant, name)
    )
    if version is not None:
        query = query.where(pipelines.c.version == version)
    if row := connection.execute(query.order_by(_NEWEST_FIRST).limit(1)).first():
        return SavedVersion(*row)
    raise not_found("pipeline" if version is None else "pipeline or version")


def save(
    connection: sa.Connection, tenant: str, name: str, document: str, expected: Expected, room: int
) -> tuple[dict[str, Any], bool]:
    """Returns the new version, and whether the name was free. `room` is for all that is stored."""
    lock_tenant(connection, tenant)
    latest = _latest(connection, _named(tenant, name))
    _require(latest, expected)
    stored_bytes.add(connection, tenant, len(document) + _ROW_BYTES, room)
    version = (latest or _latest(connection, _ever_named(tenant, name))) + 1
    saved = {"name": name, "version": version, "updated": time.time()}
    connection.execute(pipelines.insert(), {**saved, "tenant": tenant, "document": document})
    return saved, not latest


def delete(connection: sa.Connection, tenant: str, name: str, expected: Expected) -> None:
    lock_tenant(connection, tenant)
    latest, rows = _latest(connection, _named(tenant, name)), _ever_named(tenant, name)
    if not latest:
        raise not_found("pipeline")
    _require(latest, expected)
    triggers.require_unused(connection, tenant, name)
    weight = sa.func.sum(sa.func.length(pipelines.c.document) + _ROW_BYTES)
    freed = connection.execute(sa.select(weight).where(rows)).scalar_one() - _ROW_BYTES
    stored_bytes.add(connection, tenant, -freed)
    connection.execute(pipelines.delete().where(rows, pipelines.c.version < latest))
    connection.execute(pipelines.update().where(rows).values(document=""))


def erase_tenant(connection: sa.Connection, tenant: str) -> None:
    connection.execute(pipelines.delete().where(pipelines.c.tenant == tenant))


def listing(
    connection: sa.Connection, tenant: str, after: str | None, limit: int
) -> list[dict[str, Any]]:
    latest = (sa.func.max(pipelines.c[column]).label(column) for column in ("version", "updated"))
    query = sa.select(pipelines.c.name, *latest).where(pipelines.c.tenant == tenant, _IS_KEPT)
    if after is not None:
        query = query.where(pipelines.c.name > after)
    query = query.group_by(pipelines.c.name).order_by(pipelines.c.name).limit(limit)
    return [row._asdict() for row in connection.execute(query)]


def versions(
    connection: sa.Connection, tenant: str, name: str, before: int | None, limit: int
) -> list[dict[str, Any]]:
    if not _latest(connection, _named(tenant, name)):
        raise not_found("pipeline")
    query = sa.select(pipelines.c.version, pipelines.c.updated).where(_named(tenant, name))
    if before is not None:
        query = query.where(pipelines.c.version < before)
    return [row._asdict() for row in connection.execute(query.order_by(_NEWEST_FIRST).limit(limit))]


def _ever_named(tenant: str, name: str) -> sa.ColumnElement[bool]:
    return (pipelines.c.tenant == tenant) & (pipelines.c.name == name)


def _named(tenant: str, name: str) -> sa.ColumnElement[bool]:
    return _ever_named(tenant, name) & _IS_KEPT


def _latest(connection: sa.Connection, rows: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.max(pipelines.c.version)).where(rows)) or 0


def _require(latest: int, expected: Expected) -> None:
    matching = (latest, ANY_VERSION) if latest else (0,)
    found = f"the latest version is {latest}" if latest else "no such pipeline is saved"
    if expected.match is not None and expected.match not in matching:
        raise Refusal(409, f"If-Match does not hold: {found}")
    if expected.none_match in matching:
        raise Refusal(412, f"If-None-Match does not hold: {found}")
