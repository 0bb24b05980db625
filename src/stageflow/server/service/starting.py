"""Starting a run: checking what was asked, then storing it if the tenant has room."""

import json
from functools import partial
from hashlib import sha256
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from stageflow import Context, Pipeline, TypeCheckError
from stageflow.phrases import Phrase
from stageflow.runtime.observe import tracing
from stageflow.server import graphs
from stageflow.server.commits.batch import Applicant, same_run
from stageflow.server.db import runs
from stageflow.server.db.runs import Idempotency, RunRecord, Source, State
from stageflow.server.errors import Refusal, about, describe
from stageflow.server.jsontext import dump
from stageflow.server.plans import ServedPlan
from stageflow.server.service.pipelines import check_name
from stageflow.server.service.runs import ForTenant, current_state, state_json, state_within
from stageflow.values import json_size

MAX_VARIABLES: Final = 20_000
"""Each is stored and shown by itself, which nothing can interrupt."""
LARGEST_INT: Final = 2**31 - 1

_HELLO = {"nodes": [{"id": "start", "type": "entry", "variables": {"greeting": "Hello"}}]}
Document = Annotated[Any, Meta(description="A pipeline: see /api/schema", examples=[_HELLO])]
Delay = Annotated[float, Meta(ge=0, le=10)]
NodeIds = Annotated[list[Annotated[str, Meta(max_length=1000)]], Meta(max_length=1000)]


class SecretNames(Struct):
    names: list[str] = []


class RunBody(Struct):
    pipeline: Document = None
    name: str | None = None
    version: Annotated[int, Meta(ge=1, le=LARGEST_INT)] | None = None
    vars: dict[str, Any] | None = None
    mode: Literal["run", "step"] | None = None
    delay: Delay | None = None
    breakpoints: NodeIds = []
    plan: str | None = None
    secrets: SecretNames | None = None
    wait: Annotated[float, Meta(ge=0, le=60)] | None = None


async def start(
    call: ForTenant, body: RunBody, key: str | None = None, traceparent: str | None = None
) -> tuple[str, str]:
    """The id and state of the new run, or of the one that was started under `key` before."""
    tenant, plan = call.tenant.id, call.tenant.plan
    _check(body, plan.name)
    once = None if key is None else await call.compute(lambda: _idempotency(tenant, key, body))
    # Asked before the graph is read, which may have changed or gone since the first time.
    if once and (earlier := await call.query(partial(runs.started_with, key=once.key))):
        if isinstance(run_id := same_run(once, *earlier), Refusal):
            raise run_id
    else:
        run, source, *_ = asking = await applicant(call, body, once)
        if tracing.current:
            run.state.traceparent = tracing.current.traceparent(traceparent)
        # A saved graph is not in the body, and so is not on the account yet.
        async with call.account.holding(2 * len(source.pipeline) if run.version else 0):
            size = sum(map(len, source))
            run_id = await call.account.store(partial(call.host.commits.start, asking), size)
        if run_id == run.id and not body.wait:
            return run_id, state_json(run, variables=source.vars)
        del source, asking  # the wait can be long
    if body.wait:
        return run_id, await state_within(call, run_id, body.wait)
    return run_id, await current_state(call, run_id)


async def applicant(call: ForTenant, body: RunBody, once: Idempotency | None = None) -> Applicant:
    """A new run that the tenant's plan allows, not yet stored."""
    plan = call.tenant.plan
    state = State(plan.flat_limits, body.mode or "run", body.delay or 0, body.breakpoints)
    state.prices, state.prepaid = plan.built_in_prices, plan.prepaid
    run = RunRecord(runs.new_id(), call.tenant.id, plan.name, state)
    source = await _source(call, body, run)
    signs = '"type":"wait"', '"type":"sleep"', '"approval":true'
    return Applicant(run, source, once, any(sign in source.pipeline for sign in signs))


def check_variables(values: dict[str, Any]) -> Context:
    try:
        return Context(vars=values)
    except ValueError as error:
        raise Refusal(400, f"vars: {error}") from None


def _check(body: RunBody, plan: str) -> None:
    if body.plan not in (None, plan):
        raise Refusal(403, f"plan: this caller's runs are on the plan {plan!r}, and no other")
    if len(body.vars or ()) > MAX_VARIABLES:
        raise Refusal(400, f"vars: a run starts with at most {MAX_VARIABLES:,} variables")
    for name in body.secrets.names if body.secrets else ():
        if name in (body.vars or ()):
            raise Refusal(400, f"vars: {name[:100]!r} is a secret, and variables are stored")
    if body.pipeline is None and body.name is None:
        raise Refusal(400, "the body needs either a pipeline or the name of a saved one")
    if body.pipeline is not None and body.version is not None:
        raise Refusal(400, "version: it picks a saved pipeline, and the body has its own")
    if body.name is not None:
        check_name(body.name)


def _idempotency(tenant: str, key: str, body: RunBody) -> Idempotency:
    asked = msgspec.to_builtins(body)
    del asked["wait"]  # a caller who asks again may wait for longer
    canonical = json.dumps(asked, sort_keys=True)
    return Idempotency(dump([tenant, key]), sha256(canonical.encode()).hexdigest())


async def _source(call: ForTenant, body: RunBody, run: RunRecord) -> Source:
    plan = call.tenant.plan
    if body.name is None or body.pipeline is not None:
        run.name = body.name
        document = await call.compute(partial(dump, body.pipeline))
        body.pipeline = None  # building the graph makes copies enough
    else:
        saved = await call.host.pipelines.read(call.account, body.name, body.version)
        run.name, run.version, document = body.name, saved.version, saved.document
    pipeline = await graphs.valid(call.account, document, plan)
    return Source(
        document, await call.compute(partial(_variables, pipeline, plan, body.vars or {}))
    )


def _variables(pipeline: Pipeline, plan: ServedPlan, values: dict[str, Any]) -> str:
    context, text = check_variables(values), dump(values)
    # Such a run would be stored, for nothing, only to stop before its first node.
    most = plan.policy.limits.gauges["frame_bytes"]
    if len(text) > most and sum(json_size(value, most) for value in context.vars.values()) > most:
        raise Refusal(413, about("vars", Phrase("refusal.frame", most=most)))
    try:
        graphs.check_types(pipeline, values)
    except TypeCheckError as error:
        raise Refusal(400, describe(error)) from None
    return text
