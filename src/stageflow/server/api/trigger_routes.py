"""Triggers, and the requests that fire them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

import sqlalchemy as sa
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response

from stageflow.server.api import contents, shapes
from stageflow.server.api.bodies import Raw
from stageflow.server.api.exchange import ApiCall, IdempotencyKey, PageSize, answer, page
from stageflow.server.api.routing import Routes
from stageflow.server.db import pipelines, runs
from stageflow.server.db import triggers as stored
from stageflow.server.db.triggers import Trigger as StoredTrigger
from stageflow.server.service import receiving, schedules, triggers
from stageflow.server.service.links import Link
from stageflow.server.service.pipelines import check_name
from stageflow.server.service.triggers import Line, On, TriggerBody

routes = Routes()


class EventBody(Struct, forbid_unknown_fields=True):
    type: str
    data: Any = None


class Firing(TypedDict):
    id: int
    time: float
    status: stored.Status
    run: str | None
    outcome: str | None
    reason: str | None


class Firings(TypedDict):
    firings: list[Firing]
    next: str | None


class Ticks(TypedDict):
    next: list[float]


class Trigger(Ticks):
    name: str
    pipeline: str
    version: int | Literal["latest"]
    latest_version: int
    vars: shapes.Object
    enabled: bool
    on: On
    url: str | None
    paused: str | None
    last_firing: Firing | None
    created: float
    updated: float


class Triggers(TypedDict):
    triggers: list[Trigger]
    next: str | None


class Automation(shapes.NamedVersion):
    triggers: list[Trigger]
    last_run: shapes.RunBrief | None


class Automations(TypedDict):
    automations: list[Automation]
    next: str | None


class DeclaredEvent(TypedDict):
    type: str
    description: str | None
    example: Any


class DeclaredEvents(TypedDict):
    events: list[DeclaredEvent]


class RunIds(TypedDict):
    runs: list[str]


class RunId(TypedDict):
    id: str


@routes.get("/api/triggers", Triggers)
async def list_triggers(
    call: ApiCall, pipeline: Line | None = None, limit: PageSize = 50, cursor: Line = ""
) -> Response:
    of = None if pipeline is None else [pipeline]
    rows = await _shown(call, lambda c: stored.listing(c, call.tenant.id, of, cursor, limit + 1))
    return answer(page("triggers", rows, limit, "name"))


@routes.get("/api/triggers/{name}", Trigger)
async def get_trigger(call: ApiCall, name: str) -> Response:
    _check_name(name)
    (shown,) = await _shown(call, lambda c: [triggers.existing(c, call.tenant.id, name)])
    return answer(shown)


@routes.put("/api/triggers/{name}", Trigger, (200, 201))
async def put_trigger(call: ApiCall, name: str, body: TriggerBody) -> Response:
    _check_name(name)
    check_name(body.pipeline, "pipeline")
    trigger, is_new = await triggers.put(call, name, body)
    (shown,) = await _shown(call, lambda _: [trigger])
    return answer(shown, 201 if is_new else 200)


@routes.delete("/api/triggers/{name}")
async def delete_trigger(call: ApiCall, name: str) -> Response:
    _check_name(name)
    await call.write(partial(triggers.delete, tenant=call.tenant.id, name=name))
    return Response(status_code=204)


@routes.get("/api/triggers/{name}/firings", Firings)
async def list_firings(
    call: ApiCall,
    name: str,
    limit: PageSize = 50,
    cursor: Annotated[int | None, Meta(ge=1, le=2**53)] = None,
) -> Response:
    _check_name(name)
    tenant = call.tenant.id
    await call.query(partial(triggers.existing, tenant=tenant, name=name))
    rows = await call.query(lambda c: stored.list_firings(c, tenant, name, cursor, limit + 1))
    return answer(page("firings", rows, limit, "id"))


@routes.get("/api/schedule", Ticks)
async def preview_schedule(call: ApiCall, cron: Line, timezone: Line = "UTC") -> Response:
    now = time.time()
    schedules.check(cron, timezone, call.tenant.plan.min_trigger_seconds, now)
    return answer({"next": schedules.coming(cron, timezone, now)})


@routes.get("/api/automations", Automations)
async def list_automations(call: ApiCall, limit: PageSize = 50, cursor: Line = "") -> Response:
    tenant = call.tenant.id

    def with_last_runs(connection: sa.Connection) -> list[dict[str, Any]]:
        saved = pipelines.listing(connection, tenant, cursor, limit + 1)
        for each in saved:
            last = runs.listing(connection, runs.Filters(tenant, name=each["name"]), 1)
            each["last_run"] = {k: v for k, v in last[0].items() if k != "tenant"} if last else None
        return saved

    found = {each["name"]: {**each, "triggers": []} for each in await call.query(with_last_runs)}
    for trigger in await _shown(call, lambda c: stored.listing(c, tenant, list(found)[:limit])):
        found[trigger["pipeline"]]["triggers"].append(trigger)
    return answer(page("automations", list(found.values()), limit, "name"))


@routes.get("/api/events", DeclaredEvents)
async def list_event_types(call: ApiCall) -> Response:
    return answer({"events": list(map(asdict, call.host.config.events))})


@routes.post("/api/events", RunIds)
async def post_event(
    call: ApiCall,
    body: EventBody,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    triggers.check_event_type(body.type, "type")
    return answer({"runs": await receiving.event(call, body.type, body.data, idempotency_key)})


@routes.post("/hooks/{token}", RunId, (202,))
async def receive_webhook(call: ApiCall, token: str, body: Raw) -> Response:
    hook, headers = call.host.links.read("hooks", token).key, Request(call.scope).headers
    parse = partial(contents.parse, body.content, headers.get("content-type"))
    return answer({"id": await receiving.webhook(call, hook, headers, body.content, parse)}, 202)


def _check_name(name: str) -> None:
    check_name(name, of="trigger")


async def _shown(
    call: ApiCall, find: Callable[[sa.Connection], Sequence[StoredTrigger]]
) -> list[dict[str, Any]]:
    def read(connection: sa.Connection) -> list[dict[str, Any]]:
        found = find(connection)
        shown = zip(found, triggers.shown(connection, call.tenant.id, found), strict=True)
        return [{**row, "url": _url(call, trigger)} for trigger, row in shown]

    return await call.query(read)


def _url(call: ApiCall, trigger: StoredTrigger) -> str | None:
    if trigger.hook is None or call.caller.role == "viewer":  # with it one can start runs
        return None
    scope = call.scope
    asked_at = Request(scope).url.replace(path=scope.get("root_path", "").rstrip("/"), query="")
    path = call.host.links.path("hooks", Link(trigger.tenant, trigger.hook))
    return f"{call.host.config.public_url or asked_at}{path}"
