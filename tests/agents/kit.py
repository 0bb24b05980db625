"""Tools that tell what ran, and a graph around one agent."""

import asyncio
from typing import Annotated

from pydantic import Field

from stageflow import Context, Pipeline, Session, StageContext, stage
from tests.durable.kit import World


@stage(reserve={"lookups": "args.depth"}, timeout=None)
async def look_up(
    ctx: StageContext, query: str, depth: Annotated[int, Field(ge=1, le=3)] = 1
) -> str:
    """Search the knowledge base."""
    await ctx.services["world"].perform(query, ctx.idempotency_key)
    return query.upper()


@stage(reserve={"mails": 1})
async def mail(ctx: StageContext, to: str, subject: str) -> None:
    """Send a mail."""
    await ctx.services["world"].perform(f"{to}: {subject}", ctx.idempotency_key)


MAIL = {"stage": "mail", "const": {"to.$": "vars.email"}}
VARIABLES = {"email": "ann@example.com"}


def agent(*tools, subpipelines=None, **fields):
    node = {"id": "help", "type": "agent", "prompt": "Help", "tools": list(tools), "next": "done"}
    outputs = {"text": "answer", "messages": "said"}
    ends = [
        {"id": id, "type": "terminal", "result": {"end": id}, "artifacts": ["answer", "said"]}
        for id in ("done", "hand_over")
    ]
    node = {k: v for k, v in {**node, "outputs": outputs, **fields}.items() if v is not None}
    return {"entry": "help", "nodes": [node, *ends], "subpipelines": subpipelines or {}}


def refund(*first, **variables):
    """A subpipeline that looks its `order` up, after the nodes in `first`."""
    look = {"id": "look", "type": "stage", "stage": "look_up", "next": "end"}
    look |= {"arguments": {"vars": {"query": "order"}}, "outputs": {"result": "receipt"}}
    end = {"id": "end", "type": "terminal", "result": {"ok": True}, "artifacts": ["receipt"]}
    nodes = [*first, look, end]
    variables = {"order": "string", "receipt": "string", **variables}
    return {"refund": {"entry": nodes[0]["id"], "variables": variables, "nodes": nodes}}


def session(document, model, world=None, variables=VARIABLES, **options):
    services = {**model.services, "world": world or World()}
    pipeline = Pipeline.from_dict(document)
    return Session("r", pipeline, Context(vars=variables), services=services, **options)


def run(*arguments, **options):
    return asyncio.run(session(*arguments, **options).run())


def paths(result, type):
    return [event.path for event in result.history if event.type == type]
