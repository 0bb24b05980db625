"""Reading, awaiting and deleting a tenant's runs. Values go out as the JSON that is stored."""

import json
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Final, Protocol, TypeVar

import sqlalchemy as sa

from stageflow.exceptions import PipelineDefinitionError, PipelineValidationError
from stageflow.metering.prices import counted, scaled
from stageflow.runtime.replay.ahead import require_way_ahead
from stageflow.runtime.replay.reading import read_run
from stageflow.server import graphs
from stageflow.server.db import events, loads, runs, sums
from stageflow.server.db.changes import Changes
from stageflow.server.db.runs import OpenRequest, RunRecord
from stageflow.server.errors import Refusal, not_found
from stageflow.server.host import Host
from stageflow.server.jsontext import dump
from stageflow.server.plans import JOURNAL_BYTES, STORED_BYTES, ServedPlan
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.directory import TenantRecord
from stageflow.server.watch import heard
from stageflow.storage.database import Work

T = TypeVar("T")

_MOST_VERDICTS: Final = 10_000


class ForTenant(Protocol):
    """Whom a service works for, and on whose account. A request's `ApiCall` is one."""

    @property
    def host(self) -> Host: ...
    @property
    def tenant(self) -> TenantRecord: ...
    @property
    def account(self) -> TenantAccount: ...
    async def compute(self, work: Callable[[], T], size: int = 0) -> T: ...
    async def query(self, work: Work[T]) -> T: ...
    async def write(self, work: Work[T]) -> T: ...


def own_run(connection: sa.Connection, tenant: str, run_id: str) -> RunRecord:
    run = runs.read(connection, run_id) if run_id.isalnum() else None
    if run is None or run.tenant != tenant:
        raise not_found("run")
    return run


def own_source(connection: sa.Connection, tenant: str, run_id: str) -> runs.Source:
    found = runs.read_sources(connection, [own_run(connection, tenant, run_id).id])
    if run_id not in found:
        raise not_found("run")
    return found[run_id]


async def check_graph(call: ForTenant, run_id: str) -> None:
    """On a plan that refuses a node ahead of it, a run would pay its way there and then fail."""
    account, plan = call.account, call.tenant.plan
    source = await call.query(partial(own_source, tenant=call.tenant.id, run_id=run_id))
    try:
        await graphs.valid(account, source.pipeline, plan)
    except (PipelineDefinitionError, PipelineValidationError):
        run = await call.query(partial(own_run, tenant=call.tenant.id, run_id=run_id))
        if not run.state.journal_bytes or run.worker:  # no journal says where it stands
            raise
        pipeline = await graphs.compiled(account, source.pipeline, plan)
        async with account.holding(run.state.journal_bytes):
            stored = await read_run(call.host.records, run_id)
            judge = partial(require_way_ahead, pipeline, plan.policy, stored, plan=True)
            await call.compute(judge, len(source.pipeline))


async def current_state(call: ForTenant, run_id: str) -> str:
    """A run's state as JSON."""
    read = partial(_read_state, tenant=call.tenant, run_id=run_id)
    run, stored, variables, can_continue = await call.query(read)
    if live := call.host.watch.live.get(run_id):
        live.is_wanted = True
    can_continue = can_continue and await _is_allowed(call, run)
    if variables is not None and run.state.edits:
        variables = await call.compute(partial(_edited, variables, run.state.edits), len(variables))
    return state_json(run, stored, variables, can_continue)


async def state_within(call: ForTenant, run_id: str, seconds: float) -> str:
    """A run's state as soon as it has ended or waits, or else after `seconds`."""
    host, give_up = call.host, time.monotonic() + seconds
    with host.watch.bell(run_id) as bell:
        live = host.watch.live.get(run_id)
        while (left := give_up - time.monotonic()) > 0 and not host.is_closing:
            if (
                live is None
                and await call.query(partial(runs.closed_at, run_id=run_id)) is not None
            ):
                break
            await heard(bell, left)
            if live and live.is_closed and live.run.status != "running":
                if not (live.run.state.stop or live.run.state.frame is None or _hashes(live.run)):
                    return state_json(live.run)
                break
            live = host.watch.live.get(run_id)
    return await current_state(call, run_id)


async def delete(call: ForTenant, run_id: str) -> None:
    def work(connection: sa.Connection) -> None:
        changes = Changes(connection, [call.tenant.id])
        run = own_run(connection, call.tenant.id, run_id)
        if not run.has_ended:
            raise Refusal(409, "only a run that has ended can be deleted; stop it first")
        changes.delete([run])
        changes.write()

    await call.write(work)
    call.host.watch.ring(run_id)


def state_json(
    run: RunRecord,
    stored: Mapping[str, str] = {},
    variables: str | None = None,
    can_continue: bool = False,
) -> str:
    """`stored` has the run's long values. `variables` is its frame, if that is not in its state."""
    state, brief = run.state, run.brief
    asked = state.requests[0] if run.status == "waiting" and state.requests else None
    if variables is None:
        slots = (state.frame or {}) | state.edits
        variables = events.frame_json({k: slot for k, slot in slots.items() if slot}, stored)
    plain = {
        "id": run.id,
        "status": run.status,
        "queued": run.status == "running" and run.worker is None,
        "outcome": run.outcome,
        "error": brief.error,
        "node": brief.node,
        "path": state.path,
        "meters": brief.meters,
        "cost": brief.cost,
        "limits": state.limits,
        "mode": state.mode,
        "delay": state.delay,
        "breakpoints": state.breakpoints,
        "waiting": state.held,
        "questions": len(state.requests),
        "waiting_for": asked
        and {"node": asked.node, "input": asked.input, "deadline": asked.deadline},
        "due": run.deadline if run.status == "waiting" else None,
        "events": run.events,
        "can_continue": can_continue,
        "can_retry": state.can_retry,
        "plan": run.plan,
        "name": run.name,
        "version": run.version,
        "trigger": brief.trigger,
        "created": run.created,
        "updated": run.updated,
    }
    requests = ",".join(_request_json(request, stored) for request in state.requests)
    return (
        f'{dump(plain)[:-1]},"result":{stored.get(state.result, state.result)},'
        f'"artifacts":{stored.get(state.artifacts, state.artifacts)},'
        f'"requests":[{requests}],"vars":{variables}}}'
    )


def _request_json(request: OpenRequest, stored: Mapping[str, str]) -> str:
    brief = {key: getattr(request, key) for key in ("id", "node", "path", "input", "deadline")}
    return f"{dump(brief)[:-1]},{stored.get(request.detail, request.detail)[1:]}"


def _hashes(run: RunRecord) -> set[str]:
    state = run.state
    details = (request.detail for request in state.requests)
    slots = [state.result, state.artifacts, *details, *(state.frame or {}).values()]
    return events.hashes_among(slots)


def _edited(variables: str, edits: Mapping[str, str | None]) -> str:
    slots = {name: dump(value) for name, value in json.loads(variables).items()} | dict(edits)
    return events.frame_json({name: slot for name, slot in slots.items() if slot}, {})


def _read_state(
    connection: sa.Connection, tenant: TenantRecord, run_id: str
) -> tuple[RunRecord, dict[str, str], str | None, bool]:
    run = own_run(connection, tenant.id, run_id)
    variables = own_source(connection, tenant.id, run_id).vars if run.state.frame is None else None
    stored = events.read_values(connection, run_id, _hashes(run))
    return run, stored, variables, tenant.is_active and has_room(connection, tenant.plan, run)


async def _is_allowed(call: ForTenant, run: RunRecord) -> bool:
    """Clients poll a run's state, and the verdict stands until the run or its plan moves on."""
    known, key = call.host.allowed_graphs, (f"{run.id} {run.state.journal_bytes}", call.tenant.plan)
    if key not in known:
        try:
            await check_graph(call, run.id)
            known[key] = True
        except (PipelineDefinitionError, PipelineValidationError):
            known[key] = False
        if len(known) > _MOST_VERDICTS:
            known.popitem(last=False)
    return known[key]


def has_room(connection: sa.Connection, plan: ServedPlan, run: RunRecord) -> bool:
    """Whether the run met a limit, and there is now room for what was refused."""
    if (stop := run.state.stop) is None:
        return False
    meter, scope = stop["meter"], stop.get("scope")
    prices = plan.policy.limits.price_list.texts
    if stop.get("prices", prices) != prices:  # what was refused may cost less now
        return True
    if scope in ("month", "credit"):
        if meter not in plan.ceilings.meters:
            return True
        spent = sums.spent(connection, run.tenant).get(meter, 0)
        left = plan.ceilings.left(meter, spent, scaled(loads.read(connection, run.tenant).credit))
        return left > 0 and counted(meter, stop.get("needs", 0)) <= left
    if meter == STORED_BYTES and scope:
        return loads.read(connection, run.tenant).size < plan.max_stored_bytes
    if scope:  # the tenant's other runs were in its way
        return True
    limits = {**plan.policy.limits.counters, **plan.policy.limits.gauges}
    limit = {**limits, JOURNAL_BYTES: plan.max_journal_bytes}.get(meter)
    return limit is None or bool(limit > stop["limit"] and limit >= stop["spent"])
