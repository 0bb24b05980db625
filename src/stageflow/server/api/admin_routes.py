"""What an operator does to tenants and their tokens."""

from functools import partial
from typing import Annotated, Any, TypedDict

import sqlalchemy as sa
from msgspec import Meta, Struct
from starlette.responses import Response

from stageflow.server import usage
from stageflow.server.api.exchange import ApiCall, PageSize, answer, page
from stageflow.server.api.routing import Routes
from stageflow.server.api.shapes import Meters, Object
from stageflow.server.callers import TenantRole
from stageflow.server.db import audit, ledger, tenants, tokens
from stageflow.server.db.tenants import Status, TenantRow
from stageflow.server.host import Host
from stageflow.server.service.tenants import TenantChange, Tenants, existing, possible_tenant

routes = Routes("/api/admin")


class TenantInfo(TypedDict):
    id: str
    plan: str
    overrides: Object
    metadata: Object
    status: Status
    created: float
    updated: float
    limits: Object | None
    month: str
    spent: Meters
    total: str
    credit: usage.Balance | None


class TenantPage(TypedDict):
    tenants: list[TenantInfo]
    next: str | None


class TokenBody(Struct, forbid_unknown_fields=True):
    role: TenantRole = "author"


class NewToken(TypedDict):
    id: str
    token: str


class TokenInfo(TypedDict):
    id: str
    role: TenantRole
    created: float
    revoked: float | None


class Tokens(TypedDict):
    tokens: list[TokenInfo]


class AuditEntry(TypedDict):
    id: int
    time: float
    actor: str
    action: str
    tenant: str | None
    details: Object


class AuditPage(TypedDict):
    entries: list[AuditEntry]
    next: str | None


@routes.get("/tenants", TenantPage)
async def list_tenants(call: ApiCall, limit: PageSize = 50, cursor: str | None = None) -> Response:
    def read(connection: sa.Connection) -> list[dict[str, Any]]:
        rows = tenants.listing(connection, cursor, limit + 1)
        return [_shown(call.host, row, connection) for row in rows]

    return answer(page("tenants", await call.query(read), limit, "id"))


@routes.get("/tenants/{id}", TenantInfo)
async def get_tenant(call: ApiCall, id: str) -> Response:
    return answer(
        await call.query(lambda c: _shown(call.host, existing(c, possible_tenant(id)), c))
    )


@routes.put("/tenants/{id}", TenantInfo, (200, 201))
async def put_tenant(call: ApiCall, id: str, body: TenantChange) -> Response:
    row, is_new = await _tenants(call).put(id, body)
    await call.host.directory.refresh()
    return answer(await call.query(partial(_shown, call.host, row)), 201 if is_new else 200)


@routes.delete("/tenants/{id}")
async def delete_tenant(call: ApiCall, id: str) -> Response:
    await _tenants(call).delete(possible_tenant(id))
    return Response(status_code=204)


@routes.get("/tenants/{id}/tokens", Tokens)
async def list_tokens(call: ApiCall, id: str) -> Response:
    found = await call.query(lambda c: tokens.listing(c, existing(c, possible_tenant(id)).id))
    shown = [{key: getattr(token, key) for key in TokenInfo.__annotations__} for token in found]
    return answer({"tokens": shown})


@routes.post("/tenants/{id}/tokens", NewToken, (201,))
async def create_token(call: ApiCall, id: str, body: TokenBody) -> Response:
    token_id, token = await _tenants(call).create_token(possible_tenant(id), body.role)
    return answer({"id": token_id, "token": token}, 201)


@routes.delete("/tenants/{id}/tokens/{token}")
async def revoke_token(
    call: ApiCall, id: str, token: Annotated[str, Meta(max_length=100)]
) -> Response:
    await _tenants(call).revoke_token(token, possible_tenant(id))
    return Response(status_code=204)


@routes.get("/audit", AuditPage)
async def read_audit_log(
    call: ApiCall,
    tenant: str | None = None,
    limit: PageSize = 50,
    cursor: Annotated[int, Meta(ge=1, le=2**53)] | None = None,
) -> Response:
    rows = await call.query(lambda connection: audit.listing(connection, tenant, cursor, limit + 1))
    return answer(page("entries", rows, limit, "id"))


def _tenants(call: ApiCall) -> Tenants:
    return Tenants(call.host.config, call.host.records, call.actor)


def _shown(host: Host, row: TenantRow, connection: sa.Connection) -> dict[str, Any]:
    plan, month = host.directory.plan_in_force(row), ledger.month_of()
    used = usage.Month(connection, row.id, month)
    own = ("id", "plan", "overrides", "metadata", "status", "created", "updated")
    return {
        **{key: getattr(row, key) for key in own},
        "limits": plan.to_dict() if plan.is_offered else None,
        "month": month,
        "spent": used.spent,
        "total": used.total,
        "credit": used.credit(plan),
    }
