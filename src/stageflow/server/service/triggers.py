"""Putting, showing and deleting a tenant's triggers."""

import json
import secrets
import time
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import Annotated, Any, Final, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Meta, Struct

from stageflow import cel
from stageflow.config.automations import EVENT_TYPE
from stageflow.phrases import Phrase
from stageflow.server.db import loads, pipelines, triggers
from stageflow.server.db.database import lock_tenant
from stageflow.server.db.triggers import Trigger
from stageflow.server.errors import Refusal, about, not_found
from stageflow.server.jsontext import dump
from stageflow.server.service import schedules, starting
from stageflow.server.service.directory import TenantRecord
from stageflow.server.service.runs import ForTenant
from stageflow.server.service.starting import LARGEST_INT, RunBody
from stageflow.storage.statements import insert

VARIABLE: Final = "trigger"
MAX_VARS_BYTES: Final = 64_000

Line = Annotated[str, Meta(max_length=200)]
_Ignored = Annotated[Any, Meta(extra_json_schema={"readOnly": True})]


class Webhook(Struct, forbid_unknown_fields=True, omit_defaults=True):
    secret: Line | None = None


class On(Struct, forbid_unknown_fields=True, omit_defaults=True):
    cron: Line | None = None
    timezone: Line | None = None
    webhook: Webhook | None = None
    event: str | None = None
    when: Annotated[str, Meta(max_length=2000)] | None = None


class TriggerBody(Struct, forbid_unknown_fields=True):
    """The keys that only an answer has are ignored, so that one can be changed and put back."""

    pipeline: str
    on: On
    version: Annotated[int, Meta(ge=1, le=LARGEST_INT)] | Literal["latest"] | None = None
    vars: dict[str, Any] | None = None
    enabled: bool = True
    name: _Ignored = None
    latest_version: _Ignored = None
    next: _Ignored = None
    url: _Ignored = None
    paused: _Ignored = None
    last_firing: _Ignored = None
    created: _Ignored = None
    updated: _Ignored = None


async def put(call: ForTenant, name: str, body: TriggerBody) -> tuple[Trigger, bool]:
    """Returns the trigger, and whether it is new.

    The plan judges only one that is enabled, so that what it has come to refuse can be turned off.
    """
    on, now = body.on, time.time()
    variables = await call.compute(partial(_variables, body.vars or {}))
    version = body.version if isinstance(body.version, int) else None
    trigger = Trigger(call.tenant.id, name, body.pipeline, version, variables, "", now, now)
    trigger.enabled = body.enabled
    await call.compute(partial(_set_cause, call, trigger, on))
    saved = await call.host.pipelines.read(call.account, body.pipeline, version)
    trigger.version = None if body.version == "latest" else saved.version
    if body.enabled:
        asked = RunBody(name=body.pipeline, version=saved.version, vars=body.vars)
        await starting.applicant(call, asked)
    return await call.write(partial(_store, tenant=call.tenant, asked=trigger))


def delete(connection: sa.Connection, tenant: str, name: str) -> None:
    loads.lock(connection, [tenant])
    if not triggers.delete(connection, tenant, name):
        raise not_found("trigger")


def existing(connection: sa.Connection, tenant: str, name: str) -> Trigger:
    if found := triggers.named(connection, tenant, [name]):
        return found[name]
    raise not_found("trigger")


def shown(connection: sa.Connection, tenant: str, some: Sequence[Trigger]) -> list[dict[str, Any]]:
    """The triggers as a client sees them, but for `url`."""
    last = triggers.last_firings(connection, tenant, [trigger.name for trigger in some])
    names = {trigger.pipeline for trigger in some}
    latest = {name: pipelines.latest(connection, tenant, name) or (None,) for name in names}
    return [
        {
            "name": trigger.name,
            "pipeline": trigger.pipeline,
            "version": trigger.version or "latest",
            "latest_version": latest[trigger.pipeline][0],
            "vars": json.loads(trigger.vars),
            "enabled": trigger.enabled,
            "on": trigger.on,
            "next": _coming(trigger),
            "paused": trigger.paused and json.loads(trigger.paused),
            "last_firing": last.get(trigger.name),
            "created": trigger.created,
            "updated": trigger.updated,
        }
        for trigger in some
    ]


def check_event_type(type: str, place: str) -> None:
    if not EVENT_TYPE.fullmatch(type):
        raise Refusal(400, about(place, Phrase("refusal.event_type")))


def _coming(trigger: Trigger) -> list[float]:
    if trigger.due is None:
        return []
    on = trigger.on
    return schedules.coming(on["cron"], on["timezone"], max(time.time(), trigger.due - 1))


def _variables(values: dict[str, Any]) -> str:
    if VARIABLE in values:
        raise Refusal(400, f"vars: {VARIABLE!r} is set by each firing")
    starting.check_variables(values)
    if len(text := dump(values)) > MAX_VARS_BYTES:
        raise Refusal(413, about("vars", Phrase("refusal.trigger_vars", most=MAX_VARS_BYTES)))
    return text


def _set_cause(call: ForTenant, trigger: Trigger, on: On) -> None:
    if [on.cron, on.webhook, on.event].count(None) != 2:
        raise Refusal(400, "on: give one of cron, webhook and event")
    for key, partner in (("timezone", "cron"), ("when", "event")):
        if getattr(on, key) is not None and getattr(on, partner) is None:
            raise Refusal(400, f"on.{key}: it goes only with {partner}")
    if on.cron is not None:
        on.timezone, now = "UTC" if on.timezone is None else on.timezone, trigger.updated
        plan = call.tenant.plan
        least = plan.min_trigger_seconds if trigger.enabled else 0
        trigger.spacing = schedules.check(on.cron, on.timezone, least, now, "on.")
        trigger.due = next(schedules.ticks(on.cron, on.timezone, now)) if trigger.enabled else None
    elif on.webhook is not None:
        _check_secret(on.webhook.secret, call.host.tenant_secrets.names)
        trigger.hook = secrets.token_hex(16)
    elif on.event is not None:
        check_event_type(on.event, "on.event")
        if on.when is not None:
            _check_condition(on.when)
    trigger.event, trigger.cause = on.event, dump(msgspec.to_builtins(on))


def _check_secret(name: str | None, known: Sequence[str]) -> None:
    if name is not None and name not in known:
        # It is not echoed: it may be the key itself.
        names = ", ".join(known) or "the host declares none"
        raise Refusal(400, f"on.webhook.secret: expected the name of a tenant's secret ({names})")


def _check_condition(source: str) -> None:
    try:
        mistakes = cel.compile(source).mistakes({"data"})
    except cel.CompileError as error:
        raise Refusal(400, about("on.when", error.phrase)) from None
    if mistakes:
        kind, cause, _ = mistakes[0]
        if kind == "function":
            cause = Phrase("unknown_function", name=cause)
        elif kind == "name":
            cause = Phrase("unknown_name", name=cause)
        raise Refusal(400, about("on.when", Phrase("refusal.filter", cause=cause)))


def _store(connection: sa.Connection, tenant: TenantRecord, asked: Trigger) -> tuple[Trigger, bool]:
    lock_tenant(connection, tenant.id)  # so that its pipeline is not deleted meanwhile
    loads.lock(connection, [tenant.id])
    triggers.require_active(connection, tenant.id)
    pipelines.read(connection, tenant.id, asked.pipeline, asked.version)
    trigger, most = msgspec.structs.replace(asked), tenant.plan.max_triggers
    if before := triggers.named(connection, tenant.id, [asked.name]).get(asked.name):
        trigger.created, trigger.firings = before.created, before.firings
        trigger.last_run = before.last_run
        trigger.hook = trigger.hook and (before.hook or trigger.hook)
        if trigger.due and before.due and trigger.cause == before.cause:
            trigger.due = before.due  # it may have just come, or just been fired
    elif not most or triggers.first_past(connection, tenant.id, most - 1) < inf:
        raise Refusal(403, Phrase("refusal.triggers", most=most))
    insert(connection, {triggers.PUT: [trigger.to_row()]})
    return trigger, before is None
