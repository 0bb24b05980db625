"""What a customer's automations may do: call the CRM, with that customer's own key."""

import os
from typing import Annotated, Any

import httpx2
from pydantic import BaseModel, Field

from stageflow import StageContext, stage

crm = httpx2.AsyncClient(base_url=os.environ["CRM_URL"])
crm_stage = stage(reserve={"crm_calls": 1}, secrets=["CRM_KEY"], category="CRM")

Score = Annotated[int, Field(ge=0, le=100)]


class Lead(BaseModel):
    name: str
    email: str
    score: Score


class Leads(BaseModel):
    leads: list[Lead]


class CrmError(Exception):
    pass


async def call(ctx: StageContext, method: str, path: str, **request: Any) -> Any:
    headers = {"X-Api-Key": ctx.secret("CRM_KEY"), "Idempotency-Key": ctx.idempotency_key}
    response = await crm.request(method, path, headers=headers, **request)
    if response.is_error:
        ctx.charge(crm_calls=0)
        raise CrmError(f"the CRM answered {response.status_code}: {response.text}")
    return response.json()


@crm_stage
async def add_lead(ctx: StageContext, name: str, email: str, score: Score) -> None:
    """Add a lead to the CRM."""
    await call(ctx, "POST", "/leads", json={"name": name, "email": email, "score": score})


@crm_stage
async def list_leads(ctx: StageContext, min_score: Score = 0) -> Leads:
    """List the CRM's twenty best leads, best first."""
    return Leads(leads=await call(ctx, "GET", "/leads", params={"min_score": min_score}))


@crm_stage
async def add_note(ctx: StageContext, text: Annotated[str, Field(max_length=4000)]) -> None:
    """Post a note to the sales team's feed in the CRM."""
    await call(ctx, "POST", "/notes", json={"text": text})
