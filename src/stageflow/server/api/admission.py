"""Starting a run: checking what was asked, then queueing it if the tenant has room."""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa

from stageflow import Context, TypeCheckError
from stageflow.server import graphs
from stageflow.server.api import views
from stageflow.server.api.exchange import Call
from stageflow.server.api.shapes import RunBody
from stageflow.server.db import runs
from stageflow.server.db.database import lock_tenant
from stageflow.server.db.runs import Idempotency, Run, Source, State
from stageflow.server.errors import RETRY_SOON, Refusal, describe
from stageflow.server.jsontext import dump
from stageflow.server.plans import ServedPlan
from stageflow.server.queue import Queue
from stageflow.server.service.directory import TenantRecord

MAX_VARIABLES: Final = 20_000
"""Each is stored and shown by itself, which nothing can interrupt."""


class _Applicant(NamedTuple):
    run: Run
    source: Source
    once: Idempotency | None


async def start(call: Call, body: RunBody, key: str | None) -> dict[str, Any]:
    """Returns the state of the new run, or of the one that was started under `key` before."""
    host, tenant, plan = call.host, call.tenant.id, call.tenant.plan
    _check(body, plan.name)
    once = None if key is None else await call.compute(lambda: _idempotency(tenant, key, body))
    # Asked before the graph is read, which may have changed or gone since the first time.
    if once and (earlier := await call.query(lambda c: _started_before(c, once))):
        return await views.current_state(call, earlier)

    state = State(plan.flat_limits, body.mode or "run", body.delay or 0, body.breakpoints)
    run = Run(runs.new_id(), tenant, plan.name, state)
    source = await _source(call, body, run)
    applicant, size = _Applicant(run, source, once), sum(map(len, source))
    run_id = await host.records.batched_writes.do(
        _admit, (host.queue, call.tenant), applicant, size
    )
    if run_id is None:
        raise queue_full(plan)
    if run_id != run.id:
        return await views.current_state(call, run_id)
    host.queue.wake(plan.name)
    return views.state(run, body.vars or {})


def lock_room(connection: sa.Connection, caller: TenantRecord) -> int:
    """How many more runs a tenant may queue. That stays true until the transaction ends."""
    tenant, plan = caller.id, caller.plan
    lock_tenant(connection, tenant)
    return plan.max_running + plan.max_queued - runs.count_running(connection, tenant)


def queue_full(plan: ServedPlan) -> Refusal:
    room = f"{plan.max_running} running and {plan.max_queued} queued"
    return Refusal(429, f"the queue is full: plan {plan.name!r} allows {room}", (), RETRY_SOON)


def _check(body: RunBody, plan: str) -> None:
    if body.plan not in (None, plan):
        raise Refusal(403, f"plan: this caller's runs are on the plan {plan!r}, and no other")
    if len(body.vars or ()) > MAX_VARIABLES:
        raise Refusal(400, f"vars: a run starts with at most {MAX_VARIABLES:,} variables")
    for name in body.secrets.names if body.secrets else ():
        if name in (body.vars or ()):
            raise Refusal(400, f"vars: {name[:100]!r} is a secret, and variables are stored")
    if (body.pipeline is None) == (body.name is None):
        raise Refusal(400, "the body needs either a pipeline or the name of a saved one")


def _idempotency(tenant: str, key: str, body: RunBody) -> Idempotency:
    canonical = json.dumps(msgspec.to_builtins(body), sort_keys=True)
    return Idempotency(dump([tenant, key]), sha256(canonical.encode()).hexdigest())


async def _source(call: Call, body: RunBody, run: Run) -> Source:
    saved = ""
    if name := body.name:
        row = await call.host.pipelines.read(call.account, name, body.version)
        run.name, run.version, saved = name, row.version, row.document

    document = saved or await call.compute(lambda: dump(body.pipeline))
    pipeline = await graphs.valid(call.account, document, call.tenant.plan)

    def check() -> Source:
        check_variables(body.vars or {})
        try:
            graphs.check_types(pipeline, body.vars or {})
        except TypeCheckError as error:
            raise Refusal(400, describe(error)) from None
        return Source(document, dump(body.vars or {}))

    return await call.compute(check)


def check_variables(values: dict[str, Any]) -> None:
    try:
        Context(vars=values)
    except ValueError as error:
        raise Refusal(400, f"vars: {error}") from None


def _started_before(
    connection: sa.Connection, once: Idempotency, unstored: Iterable[_Applicant] = ()
) -> str | None:
    twins = ((a.run.id, a.once.request_hash) for a in unstored if a.once and a.once.key == once.key)
    earlier = next(twins, None) or runs.started_with(connection, once.key)
    run_id, request_hash = earlier or (None, once.request_hash)
    if request_hash != once.request_hash:
        raise Refusal(409, "this Idempotency-Key was used with another body")
    return run_id


def _admit(
    connection: sa.Connection, line: tuple[Queue, TenantRecord], applicants: list[_Applicant]
) -> list[str | None]:
    """For each, the id of its run or of an earlier one with its key. `None` if there is no room."""
    queue, caller = line
    room = lock_room(connection, caller)
    admitted: list[_Applicant] = []
    run_ids: list[str | None] = []
    for applicant in applicants:
        once = applicant.once
        run_id = once and _started_before(connection, once, admitted)
        if not run_id and len(admitted) < room:
            admitted.append(applicant)
            run_id = applicant.run.id
        run_ids.append(run_id)
    if admitted:
        runs.insert(connection, admitted)
        queue.put(connection, *(applicant.run for applicant in admitted))
    return run_ids
