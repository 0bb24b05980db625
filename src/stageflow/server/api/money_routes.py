"""What the month has cost, credit, and the ledger."""

import asyncio
import time
from functools import partial
from typing import Annotated, Final, TypedDict

from msgspec import Meta
from starlette.responses import Response

from stageflow.server import usage
from stageflow.server.api.exchange import ApiCall, answer
from stageflow.server.api.routing import Header, Routes
from stageflow.server.db import ledger
from stageflow.server.errors import Refusal
from stageflow.server.jsontext import dump
from stageflow.server.service import credit
from stageflow.server.service.tenants import possible_tenant

routes = Routes("/api")

MOST_GROUPS: Final = 1000
_GROUP_BYTES: Final = 300
_PATIENCE_SECONDS: Final = 1.0


class Credited(TypedDict):
    balance: str | None


class LedgerRow(TypedDict):
    id: int
    tenant: str
    run_id: str | None
    pipeline: str | None
    path: str | None
    stage: str | None
    meter: str
    amount: float
    price: str | None
    cost: str | None
    charged: bool
    prepaid: bool
    note: str | None
    time: float


class LedgerPage(TypedDict):
    rows: list[LedgerRow]
    next: str


@routes.get("/usage", usage.Usage)
async def get_usage(
    call: ApiCall,
    month: Annotated[str | None, Meta(pattern=ledger.MONTH_PATTERN)] = None,
    by: usage.By | None = None,
) -> Response:
    tenant, month = call.tenant, month or ledger.month_of()
    found = await call.query(lambda c: usage.Month(c, tenant.id, month, by, MOST_GROUPS))
    report = partial(found.report, tenant.plan, call.host.config.currency)
    size = _GROUP_BYTES * (len(found.groups or ()) + len(found.adjustments))
    return answer(await call.compute(lambda: dump(report()), size))


@routes.post("/admin/tenants/{id}/credits", Credited)
async def give_credit(
    call: ApiCall,
    id: str,
    body: credit.CreditBody,
    idempotency_key: Annotated[str, Header(), Meta(min_length=1, max_length=credit.MAX_KEY)],
) -> Response:
    host, id = call.host, possible_tenant(id)
    balance = await credit.give(host.records, host.directory, call.actor, id, idempotency_key, body)
    return answer({"balance": balance})


@routes.get("/admin/ledger", LedgerPage)
async def follow_ledger(
    call: ApiCall,
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{0,18}$")] = "",
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000,
) -> Response:
    after, give_up = int(cursor or 0), time.monotonic() + _PATIENCE_SECONDS
    last, writers = await call.query(ledger.horizon)
    if after > last:
        raise Refusal(400, "cursor: this ledger has no such row")
    while writers and after < last:
        if time.monotonic() > give_up:
            return answer({"rows": [], "next": str(after)})
        await asyncio.sleep(0.005)
        writers &= await call.query(ledger.writers)
    rows = await call.query(partial(ledger.rows_between, after=after, last=last, limit=limit))
    page = {"rows": rows, "next": str(rows[-1]["id"] if rows else after)}
    return answer(await call.compute(partial(dump, page), _GROUP_BYTES * len(rows)))
