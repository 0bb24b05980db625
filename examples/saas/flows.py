"""All that Leadbook says to StageFlow, and hears from it."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import accounts
from fastapi import APIRouter, HTTPException, Request
from standardwebhooks import Webhook, WebhookVerificationError

from stageflow.server import Caller, create_app


async def authenticate(request: Request) -> Caller | None:
    user = accounts.signed_in(request)
    return Caller(user.id, "author", user.email) if user else None


app = create_app(Path(__file__).with_name("stageflow.toml"), authenticate=authenticate)
routes = APIRouter()


async def sign_up(tenant: str) -> None:
    (await app.client().put(f"/api/admin/tenants/{tenant}", json={})).raise_for_status()


async def add_credit(tenant: str, amount: Decimal, order: str) -> None:
    """An order that is sent twice is credited once."""
    path, headers = f"/api/admin/tenants/{tenant}/credits", {"Idempotency-Key": order}
    response = await app.client().post(path, json={"amount": str(amount)}, headers=headers)
    response.raise_for_status()


async def usage(tenant: str, month: str | None) -> Any:
    response = await app.client(tenant).get("/api/usage", params={"month": month} if month else {})
    return response.raise_for_status().json()


@routes.post("/notices")
async def take_notice(request: Request) -> None:
    signer = Webhook(os.environ["LEADBOOK_NOTICE_KEY"])
    try:
        notice = signer.verify(await request.body(), dict(request.headers))
    except WebhookVerificationError:
        raise HTTPException(401) from None
    accounts.keep_notice(request.headers["webhook-id"], notice["data"]["tenant"], notice)
