"""What a page must know before it can choose what to show."""

import time
from typing import TypedDict

from starlette.responses import Response

from stageflow.server.api.exchange import ApiCall, answer
from stageflow.server.api.routing import Routes
from stageflow.server.callers import Role

routes = Routes("/api")


class CallerInfo(TypedDict):
    tenant: str | None
    role: Role
    subject: str | None
    status: str
    expires_in: float | None
    currency: str
    hidden_stages: list[str]


class PlanNames(TypedDict):
    plans: list[str]


@routes.get("/caller", CallerInfo)
async def get_caller(call: ApiCall) -> Response:
    caller, tenant, hidden = call.caller, call.record, call.host.config.editor.hidden_stages
    return answer(
        CallerInfo(
            tenant=caller.tenant,
            role=caller.role,
            subject=caller.subject,
            status=tenant.status if tenant else "active",
            # Not a time, since a browser's clock may be wrong by more than a JWT lives.
            expires_in=None if caller.expires is None else caller.expires - time.time(),
            currency=call.host.config.currency,
            hidden_stages=[
                name for name in hidden if tenant and tenant.plan.policy.allows_stage(name)
            ],
        )
    )


@routes.get("/admin/plans", PlanNames)
async def list_plans(call: ApiCall) -> Response:
    return answer({"plans": list(call.host.config.plans)})
