"""What an operator does to tenants and their tokens. Each change is audited as it commits."""

import asyncio
import re
from functools import partial
from typing import Any, Final

import sqlalchemy as sa
from msgspec import UNSET, Struct, UnsetType

from stageflow.config import Config, ConfigError
from stageflow.config.errors import no_such_plan
from stageflow.server.callers import Role
from stageflow.server.db import audit, notices, tenants, tokens
from stageflow.server.db.database import Records
from stageflow.server.db.tenants import Status, TenantRow
from stageflow.server.errors import Refusal, not_found
from stageflow.server.jsontext import dump
from stageflow.server.service import erasing
from stageflow.server.service.directory import TRUSTED_SECONDS
from stageflow.values import freeze

MAX_JSON_BYTES: Final = 64_000
"""For a tenant's overrides, and for its metadata: every process keeps them in memory."""
ID_RULE: Final = (
    "a tenant's id is 1 to 100 printable characters, with no space at either end, "
    "and cannot start with ("
)


class TenantChange(Struct, forbid_unknown_fields=True):
    """A key that is left out stays as it is."""

    plan: str | UnsetType = UNSET
    overrides: dict[str, Any] | UnsetType = UNSET
    metadata: dict[str, Any] | UnsetType = UNSET
    status: Status | UnsetType = UNSET

    def given(self) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in self.__struct_fields__}
        return {key: value for key, value in values.items() if value is not UNSET}


def is_tenant_id(text: str) -> bool:
    return text.isprintable() and bool(re.fullmatch(r"[^\s(](.{0,98}\S)?", text))


def possible_tenant(text: str) -> str:
    """`text`, unless no tenant could have it as its id."""
    if not is_tenant_id(text):
        raise not_found("tenant")
    return text


def existing(connection: sa.Connection, tenant: str) -> TenantRow:
    row = tenants.read(connection, tenant)
    if row is None or not row.exists:
        raise not_found("tenant")
    return row


class Tenants:
    """`actor` is who the audit log will say did it."""

    def __init__(self, config: Config, records: Records, actor: str) -> None:
        self._config = config
        self._records = records
        self._actor = actor

    async def put(
        self, tenant: str, change: TenantChange, must_exist: bool = False
    ) -> tuple[TenantRow, bool]:
        """Create or change a tenant. Returns it, and whether it is new."""
        if not is_tenant_id(tenant):
            raise Refusal(400, f"id: {ID_RULE}")
        return await self._records.write(partial(self._put, tenant, change, must_exist))

    async def enrol(self, tenant: str, plan: str) -> None:
        """Create a tenant that signs in for the first time. One that was deleted stays so."""

        def work(connection: sa.Connection) -> None:
            tenants.next_revision(connection)
            if tenants.read(connection, tenant) is None:
                self._put(tenant, TenantChange(plan), False, connection)

        await self._records.write(work)

    async def delete(self, tenant: str) -> None:
        """Erase all but the tenant's rows in the ledger. If it is cut short, call it again."""
        await self._records.write(partial(self._begin_deleting, tenant))
        await asyncio.sleep(TRUSTED_SECONDS)  # by then no process takes its requests
        notices.subscribe(self._records, self._config)  # it may post what a dead worker spent
        await erasing.erase_runs(self._records, tenant)
        await self._records.transaction(partial(_finish_deleting, tenant, self._actor))

    async def create_token(self, tenant: str | None, role: Role) -> tuple[str, str]:
        """Returns the token's id, and the only copy of it. An operator's has no tenant."""

        def work(connection: sa.Connection) -> tuple[str, str]:
            token_id, text = tokens.create(connection, tenant, role)
            if tenant is not None:  # only now, when no deletion can come between
                existing(connection, tenant)
            self._audit(connection, "token.created", tenant, token=token_id, role=role)
            return token_id, text

        return await self._records.write(work)

    async def revoke_token(self, id_or_token: str, tenant: str | None = None) -> None:
        """Revoke a token, if it is `tenant`'s. Returns once every process refuses it."""

        def work(connection: sa.Connection) -> None:
            token = tokens.find(connection, id_or_token)
            if token is None or tenant not in (None, token.tenant):
                raise not_found("token")
            if token.revoked is None:
                tokens.revoke(connection, token.id)
                self._audit(connection, "token.revoked", token.tenant, token=token.id)

        await self._records.write(work)
        await asyncio.sleep(TRUSTED_SECONDS)

    def _put(
        self, tenant: str, change: TenantChange, must_exist: bool, connection: sa.Connection
    ) -> tuple[TenantRow, bool]:
        tenants.next_revision(connection)
        row, given = tenants.read(connection, tenant), change.given()
        if row is not None and row.status == "deleting":
            raise Refusal(409, "the tenant is being deleted; delete it again to finish that")
        is_new = row is None or not row.exists
        if row is None or is_new:
            if must_exist:
                raise not_found("tenant")
            given = {"plan": self._config.default_plan, **given}
            row = TenantRow(tenant, "")
        vars(row).update(given)
        self._check(row, given)
        if not given:
            return row, False
        tenants.store(connection, row)
        # The metadata may be personal, and the log outlasts the tenant.
        shown = {key: "changed" if key == "metadata" else value for key, value in given.items()}
        self._audit(connection, "tenant.created" if is_new else "tenant.changed", tenant, **shown)
        return row, is_new

    def _check(self, row: TenantRow, given: dict[str, Any]) -> None:
        for key in given.keys() & {"overrides", "metadata"}:
            try:
                text = dump(freeze(given[key]))
            except ValueError as error:
                raise Refusal(400, f"{key}: {error}") from None
            if len(text) > MAX_JSON_BYTES:
                raise Refusal(413, f"{key}: over {MAX_JSON_BYTES:,} bytes of JSON")
        if given.keys().isdisjoint({"plan", "overrides"}):
            return  # a tenant can be suspended even if its plan is gone
        plans = self._config.plans
        if not row.plan:
            raise Refusal(400, f"plan: a new tenant needs one of {', '.join(plans)}")
        if row.plan not in plans:
            raise Refusal(400, f"plan: {no_such_plan(row.plan[:100], plans)}")
        try:
            plan = plans[row.plan].overridden(row.overrides)
            if given.get("overrides"):
                self._config.refuse_misspelt_meters(plan.meter_tables("overrides"))
                self._config.refuse_free_models(plan, "overrides")
        except ConfigError as error:
            raise Refusal(400, str(error)) from None

    def _begin_deleting(self, tenant: str, connection: sa.Connection) -> None:
        tenants.next_revision(connection)
        row = tenants.read(connection, tenant)
        if row is None or row.status == "deleted":
            raise not_found("tenant")
        if row.exists:
            tokens.revoke_all(connection, tenant)
            tenants.store(connection, TenantRow(tenant, row.plan, "deleting"))
            self._audit(connection, "tenant.deleted", tenant)

    def _audit(
        self, connection: sa.Connection, action: str, tenant: str | None, **details: Any
    ) -> None:
        audit.record(connection, self._actor, action, tenant, **details)


def _finish_deleting(tenant: str, actor: str, connection: sa.Connection) -> None:
    tenants.next_revision(connection)
    row = tenants.read(connection, tenant)
    if row is not None and row.status == "deleting":
        erasing.erase_the_rest(connection, tenant, actor)
        tenants.store(connection, TenantRow(tenant, row.plan, "deleted"))
