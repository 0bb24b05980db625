"""Every tenant and token, in this process's memory, so that a request looks up nothing."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow.config import Config, ConfigError
from stageflow.exceptions import CheckpointError
from stageflow.server.callers import Caller
from stageflow.server.db import tenants, tokens
from stageflow.server.db.database import Records, logger
from stageflow.server.db.tenants import TenantRow
from stageflow.server.plans import OPEN_TENANT, ServedPlan, served, withdrawn_plan
from stageflow.server.service.coalesced import Coalesced
from stageflow.tenant import Tenant
from stageflow.values import freeze

TRUSTED_SECONDS: Final = 0.5
"""No request is served from a reading older than this. Whoever waits so long after a change
knows that every process applies it."""
_POLL_SECONDS: Final = 0.2


@dataclass(frozen=True, eq=False)
class TenantRecord:
    id: str
    plan: ServedPlan
    """With the tenant's overrides."""
    status: str = "active"
    metadata: Mapping[str, Any] = field(default_factory=dict)
    encrypted_secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    revision: int = 0

    @property
    def is_active(self) -> bool:
        return self.status == "active"

    @cached_property
    def for_stages(self) -> Tenant:
        return Tenant(self.id, self.plan.name, freeze(self.metadata))


class _News(NamedTuple):
    revision: int
    tokens: list[tokens.Token]
    tenants: list[TenantRow]


class Directory:
    def __init__(self, config: Config, plans: Mapping[str, ServedPlan], records: Records) -> None:
        self._config = config
        self._plans = plans
        self._records = records
        self._tenants: dict[str, TenantRecord] = {}
        self._deleted: set[str] = set()
        self._callers: dict[str, Caller] = {}
        self._listeners: list[Callable[[str], None]] = []
        self._revision = 0
        self.newest_revision: list[int] | memoryview = [0]
        """The processes behind one port share this, so that a caller meets its own changes."""
        self._trusted_until = -inf
        self.refresh = Coalesced(self._refresh)
        """Learn every change that was committed before this call."""
        if config.open_plan is not None:
            self._tenants[OPEN_TENANT] = TenantRecord(OPEN_TENANT, plans[config.open_plan])

    @property
    def is_stale(self) -> bool:
        return time.monotonic() > self._trusted_until or self._revision < self.newest_revision[0]

    def get(self, tenant: str) -> TenantRecord | None:
        return self._tenants.get(tenant)

    def all(self) -> Collection[TenantRecord]:
        return self._tenants.values()

    def was_deleted(self, tenant: str) -> bool:
        return tenant in self._deleted

    def caller(self, token: str) -> Caller | None:
        """Who a token stands for, unless it is unknown or revoked."""
        return self._callers.get(tokens.hash_of(token))

    def on_change(self, listener: Callable[[str], None]) -> None:
        """Call `listener` with the id of each tenant that is created, changed or deleted."""
        self._listeners.append(listener)

    def plan_in_force(self, row: TenantRow) -> ServedPlan:
        if row.plan not in self._plans:
            return withdrawn_plan(row.plan)
        if not row.overrides:
            return self._plans[row.plan]
        try:
            return served(row.plan, self._config.plans[row.plan].overridden(row.overrides))
        except ConfigError as error:  # such as a key that only a newer version knows
            logger.error("tenant %r cannot be served: %s", row.id, error)
            return withdrawn_plan(row.plan)

    def stored_plan(self, connection: sa.Connection, tenant: str) -> ServedPlan:
        """From the database, for a tenant that may be deleted, or the open one."""
        row = tenants.read(connection, tenant)
        return self.plan_in_force(row or TenantRow(tenant, self._config.open_plan or ""))

    async def follow(self) -> None:
        """Keep up with other processes' changes, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(CheckpointError):  # requests find it stale, and report the outage
                await self.refresh()

    async def _refresh(self) -> None:
        asked = time.monotonic()
        news = await self._records.query(partial(_news, seen=self._revision))
        for token in news.tokens:
            if token.revoked is None:
                self._callers[token.hash] = Caller(token.tenant, token.role, token.id)
            else:
                self._callers.pop(token.hash, None)
        for row in news.tenants:
            self._learn(row)
        self._revision, self._trusted_until = news.revision, asked + TRUSTED_SECONDS
        self.newest_revision[0] = max(self.newest_revision[0], news.revision)
        for row in news.tenants:
            for listener in self._listeners:
                listener(row.id)

    def _learn(self, row: TenantRow) -> None:
        if row.exists:
            self._deleted.discard(row.id)
            self._tenants[row.id] = TenantRecord(
                row.id, self.plan_in_force(row), row.status, row.metadata, row.secrets, row.revision
            )
        else:
            self._deleted.add(row.id)
            self._tenants.pop(row.id, None)


def _news(connection: sa.Connection, seen: int) -> _News:
    revision = tenants.revision(connection)
    if revision == seen:
        return _News(seen, [], [])
    # Tokens first, so that none is newer than what is known of its tenant.
    new_tokens = tokens.changed_since(connection, seen)
    return _News(revision, new_tokens, tenants.changed_since(connection, seen))
