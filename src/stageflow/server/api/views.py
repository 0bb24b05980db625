"""A run as its tenant sees it."""

import json
from functools import partial
from typing import Any, Final

import sqlalchemy as sa

from stageflow.exceptions import PipelineDefinitionError, PipelineValidationError
from stageflow.server import graphs
from stageflow.server.api.exchange import Call
from stageflow.server.db import events, ledger, runs
from stageflow.server.db.runs import Run
from stageflow.server.errors import not_found
from stageflow.server.plans import JOURNAL_BYTES
from stageflow.server.service.directory import TenantRecord

_MOST_VERDICTS: Final = 10_000


def own_run(
    connection: sa.Connection, caller: TenantRecord, run_id: str, *, lock: bool = False
) -> Run:
    run = runs.read(connection, run_id, lock=lock) if run_id.isalnum() else None
    if run is None or run.tenant != caller.id:
        raise not_found("run")
    return run


def own_source(connection: sa.Connection, caller: TenantRecord, run_id: str) -> runs.Source:
    return runs.read_source(connection, own_run(connection, caller, run_id).id)


def frame_of(connection: sa.Connection, run: Run) -> dict[str, Any]:
    if run.state.frame is None:
        text = runs.read_source(connection, run.id).vars
    else:
        slots = {k: slot for k, slot in (_base(connection, run) | run.state.frame).items() if slot}
        text = events.frame_json(slots, events.read_values(connection, run.id, slots.values()))
    frame: dict[str, Any] = json.loads(text)
    return frame


def _base(connection: sa.Connection, run: Run) -> dict[str, str]:
    slot = run.state.frame_base or "{}"
    slots: dict[str, str] = json.loads(
        events.read_values(connection, run.id, [slot]).get(slot, slot)
    )
    return slots


async def check_graph(call: Call, run_id: str) -> None:
    """On a plan that refuses one of its nodes, a run would pay its way there and then fail."""
    source = await call.query(partial(own_source, caller=call.tenant, run_id=run_id))
    await graphs.valid(call.account, source.pipeline, call.tenant.plan)


async def current_state(call: Call, run_id: str) -> dict[str, Any]:
    found = await call.query(partial(_read_state, caller=call.tenant, run_id=run_id))
    found["can_continue"] = found["can_continue"] and await _is_allowed(call, run_id)
    return found


async def _is_allowed(call: Call, run_id: str) -> bool:
    """Clients poll a run's state, and neither its graph nor a plan ever changes."""
    known, key = call.host.allowed_graphs, (run_id, call.tenant.plan)
    if key not in known:
        try:
            await check_graph(call, run_id)
            known[key] = True
        except (PipelineDefinitionError, PipelineValidationError):
            known[key] = False
        if len(known) > _MOST_VERDICTS:
            known.popitem(last=False)
    return known[key]


def _read_state(connection: sa.Connection, caller: TenantRecord, run_id: str) -> dict[str, Any]:
    run = own_run(connection, caller, run_id)
    return state(run, frame_of(connection, run), _has_room(connection, caller, run))


def state(run: Run, frame: dict[str, Any], can_continue: bool = False) -> dict[str, Any]:
    kept = run.state
    asked = kept.requests[0] if run.status == "waiting" else None
    return {
        "id": run.id,
        "status": run.status,
        "queued": run.status == "running" and run.worker is None,
        **vars(run.brief),
        "result": kept.result,
        "artifacts": kept.artifacts,
        "vars": {k: v for k, v in {**frame, **kept.edits}.items() if k not in kept.drops},
        "path": kept.path,
        "mode": kept.mode,
        "delay": kept.delay,
        "breakpoints": kept.breakpoints,
        "waiting": kept.held,
        "waiting_for": asked and {key: asked[key] for key in ("node", "input", "deadline")},
        "requests": kept.requests,
        "events": run.events,
        "limits": kept.limits,
        "can_continue": can_continue,
        "plan": run.plan,
        "name": run.name,
        "version": run.version,
        "created": run.created,
        "updated": run.updated,
    }


def _has_room(connection: sa.Connection, caller: TenantRecord, run: Run) -> bool:
    if run.brief.outcome != "budget_exceeded":
        return False
    stop, plan = run.state.result, caller.plan
    if ledger.used_up(plan.monthly, ledger.balance(connection, run.tenant).spent):
        return False
    if stop.get("scope") != "month":
        limits = {**plan.policy.limits.counters, **plan.policy.limits.gauges}
        limits[JOURNAL_BYTES] = plan.max_journal_bytes
    elif ledger.month_of(run.updated) == ledger.month_of():
        limits = dict(plan.monthly)
    else:
        return True
    limit = limits.get(stop["meter"])
    return limit is None or (limit > stop["limit"] and limit >= stop["spent"])
