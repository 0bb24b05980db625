"""Triggers and their firings. Whoever changes either holds the tenant's row in `loads`."""

import json
from collections.abc import Collection, Sequence
from math import inf
from typing import Any, Final, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.phrases import Phrase
from stageflow.server.db import notices
from stageflow.server.db.tables import firings, keyed_runs, runs, triggers
from stageflow.server.db.tenants import tenants
from stageflow.server.errors import Refusal
from stageflow.server.jsontext import dump
from stageflow.storage.statements import Insert, Statement, among_ids, replacing
from stageflow.wording import shorten

Status = Literal["started", "skipped", "refused"]

MAX_FAILURES: Final = 20
KEPT_FIRINGS: Final = 1_000
PUT: Final = replacing(triggers)
ADD_FIRING: Final = Insert(firings)
ADD_KEY: Final = Insert(keyed_runs)

_LONGEST_REASON: Final = 500
_TRIMMED_EVERY: Final = 100


class Trigger(Struct):
    tenant: str
    name: str
    pipeline: str
    version: int | None
    """`None` follows the latest."""
    vars: str
    cause: str
    """Its `on`, as JSON."""
    created: float
    updated: float
    hook: str | None = None
    """The random part of a webhook's address."""
    event: str | None = None
    spacing: float | None = None
    """The seconds between a schedule's closest ticks."""
    due: float | None = None
    """A schedule's next tick, while it is enabled."""
    enabled: bool = True
    paused: str | None = None
    """The last failure, if failures have switched it off."""
    failures: int = 0
    firings: int = 0
    last_run: str | None = None

    @property
    def on(self) -> dict[str, Any]:
        on: dict[str, Any] = json.loads(self.cause)
        return on

    def to_row(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class Firing(NamedTuple):
    tenant: str
    trigger: str
    number: int
    time: float
    status: Status
    run_id: str | None = None
    reason: str | None = None


_ALL = sa.select(*(triggers.c[name] for name in Trigger.__struct_fields__))
_OWN = _ALL.where(triggers.c.tenant == sa.bindparam("tenant"))
_NAMED = Statement(_OWN.where(among_ids(triggers.c.name)))
_OF_HOOK = Statement(_OWN.where(triggers.c.hook == sa.bindparam("hook")))
_OF_EVENT = Statement(
    _OWN.where(triggers.c.event == sa.bindparam("event"), triggers.c.enabled).order_by("name")
)
_IS_DUE = triggers.c.due <= sa.bindparam("now")
_DUE = Statement(_OWN.where(_IS_DUE).order_by("due").limit(sa.bindparam("count")))
_NEXT_DUE = Statement("SELECT min(due) FROM stageflow_triggers WHERE due > :now")
# The tenant of an open server has no record.
_TENANTS_DUE = Statement(
    "SELECT DISTINCT tenant FROM stageflow_triggers LEFT JOIN stageflow_tenants ON id = tenant"
    " WHERE due <= :now AND coalesce(status, 'active') = 'active'"
)
_STATUS = Statement(sa.select(tenants.c.status).where(tenants.c.id == sa.bindparam("tenant")))
_PAST_THE_OLDEST = Statement(
    "SELECT created FROM stageflow_triggers WHERE tenant = :tenant"
    " ORDER BY created LIMIT 1 OFFSET :count"
)
_WORKING = Statement(sa.select(runs.c.id).where(among_ids(runs.c.id), runs.c.status == "running"))
_KEYED = Statement(
    "SELECT run_id, request_hash FROM stageflow_keyed_runs WHERE key = :key ORDER BY run_id"
)
_TRIM = Statement(
    "DELETE FROM stageflow_firings"
    ' WHERE tenant = :tenant AND "trigger" = :name AND number <= :number'
)


def named(connection: sa.Connection, tenant: str, names: Collection[str]) -> dict[str, Trigger]:
    found = _triggers(_NAMED.execute(connection, list(names), tenant=tenant)) if names else ()
    return {trigger.name: trigger for trigger in found}


def of_hook(connection: sa.Connection, tenant: str, hook: str) -> Trigger | None:
    return next(iter(_triggers(_OF_HOOK.execute(connection, tenant=tenant, hook=hook))), None)


def of_event(connection: sa.Connection, tenant: str, event: str) -> list[Trigger]:
    return _triggers(_OF_EVENT.execute(connection, tenant=tenant, event=event))


def due(connection: sa.Connection, tenant: str, now: float, count: int) -> list[Trigger]:
    return _triggers(_DUE.execute(connection, tenant=tenant, now=now, count=count))


def tenants_due(connection: sa.Connection, now: float) -> tuple[list[str], float]:
    """The active tenants that have a schedule due, and the time of the next tick to come."""
    found = [tenant for (tenant,) in _TENANTS_DUE.execute(connection, now=now).fetchall()]
    return found, _NEXT_DUE.first(connection, now=now)[0] or inf


def listing(
    connection: sa.Connection,
    tenant: str,
    pipelines: Collection[str] | None = None,
    after: str = "",
    limit: int | None = None,
) -> list[Trigger]:
    query = _ALL.where(triggers.c.tenant == tenant, triggers.c.name > after)
    if pipelines is not None:
        query = query.where(triggers.c.pipeline.in_(pipelines))
    return [Trigger(*row) for row in connection.execute(query.order_by("name").limit(limit))]


def first_past(connection: sa.Connection, tenant: str, count: int) -> float:
    """When the first trigger beyond a tenant's `count` oldest was created, if it has so many."""
    row = _PAST_THE_OLDEST.first(connection, tenant=tenant, count=count)
    return inf if row is None else float(row[0])


def require_active(connection: sa.Connection, tenant: str) -> None:
    """As the database has it, which may be a moment ahead of this process."""
    if (row := _STATUS.first(connection, tenant=tenant)) and row[0] != "active":
        raise Refusal(403, f"this tenant is {row[0]}")


def working(connection: sa.Connection, run_ids: Sequence[str]) -> set[str]:
    """Those of the runs that are queued or at work."""
    return {id for (id,) in _WORKING.execute(connection, run_ids).fetchall()} if run_ids else set()


def started_with(connection: sa.Connection, key: str) -> list[tuple[str, str]]:
    """The id of each run that was started under an idempotency key, and the request's hash."""
    return list(_KEYED.execute(connection, key=key).fetchall())


def next_firing(connection: sa.Connection, trigger: Trigger) -> int:
    """Count a firing, and return its number. Now and then this deletes the oldest."""
    trigger.firings += 1
    if trigger.firings > KEPT_FIRINGS and trigger.firings % _TRIMMED_EVERY == 0:
        oldest = trigger.firings - KEPT_FIRINGS
        _TRIM.execute(connection, tenant=trigger.tenant, name=trigger.name, number=oldest)
    return trigger.firings


def reason(text: str) -> str:
    """As it is stored: short, and as JSON, since it may quote any text of the tenant's."""
    return dump(shorten(text, _LONGEST_REASON))


def count_failure(connection: sa.Connection, trigger: Trigger, error: str) -> None:
    trigger.failures += 1
    if trigger.enabled and trigger.failures >= MAX_FAILURES:
        trigger.enabled, trigger.paused, trigger.due = False, reason(error), None
        told = {"trigger": trigger.name, "name": trigger.pipeline, "error": error}
        notices.add(connection, trigger.tenant, "trigger.paused", told)


def list_firings(
    connection: sa.Connection, tenant: str, name: str, before: int | None, limit: int
) -> list[dict[str, Any]]:
    query = _firings(tenant).where(firings.c.trigger == name)
    if before is not None:
        query = query.where(firings.c.number < before)
    return list(map(_shown, connection.execute(query.order_by(sa.desc("number")).limit(limit))))


def last_firings(
    connection: sa.Connection, tenant: str, names: Collection[str]
) -> dict[str, dict[str, Any]]:
    is_last = (firings.c.trigger == triggers.c.name) & (firings.c.number == triggers.c.firings)
    query = _firings(tenant).join(triggers, is_last & (firings.c.tenant == triggers.c.tenant))
    rows = connection.execute(query.where(triggers.c.name.in_(names)))
    return {row.trigger: _shown(row) for row in rows}


def delete(connection: sa.Connection, tenant: str, name: str) -> bool:
    row = (triggers.c.tenant == tenant) & (triggers.c.name == name)
    return bool(connection.execute(triggers.delete().where(row)).rowcount)


def require_unused(connection: sa.Connection, tenant: str, pipeline: str) -> None:
    if users := listing(connection, tenant, [pipeline], limit=1):
        raise Refusal(409, Phrase("refusal.in_use", trigger=users[0].name))


def erase_tenant(connection: sa.Connection, tenant: str) -> None:
    connection.execute(triggers.delete().where(triggers.c.tenant == tenant))


def _triggers(cursor: Any) -> list[Trigger]:
    found = [Trigger(*row) for row in cursor.fetchall()]
    for trigger in found:
        trigger.enabled = bool(trigger.enabled)  # SQLite gives a number
    return found


def _firings(tenant: str) -> sa.Select[Any]:
    query = sa.select(firings, runs.c.outcome).outerjoin(runs, runs.c.id == firings.c.run_id)
    return query.where(firings.c.tenant == tenant)


def _shown(row: sa.Row[Any]) -> dict[str, Any]:
    return {
        "id": row.number,
        "time": row.time,
        "status": row.status,
        "run": row.run_id,
        "outcome": row.outcome,
        "reason": row.reason and json.loads(row.reason),
    }
