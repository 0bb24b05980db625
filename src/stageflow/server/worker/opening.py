"""Making the session of a segment: a new one, or one that is restored from the run's journal."""

import json
from contextlib import ExitStack
from functools import partial
from typing import Any

from stageflow import Context, Pipeline, Policy, Session
from stageflow.exceptions import PipelineValidationError
from stageflow.runtime.replay.ahead import those_ahead
from stageflow.runtime.replay.reading import read_run
from stageflow.server import graphs
from stageflow.server.db import runs
from stageflow.server.db.database import retry_on_outage
from stageflow.server.db.runs import RunRecord, Source
from stageflow.server.host import Host
from stageflow.server.plans import ServedPlan
from stageflow.server.service.directory import TenantRecord
from stageflow.server.worker import endings


async def open_session(
    host: Host,
    run: RunRecord,
    source: Source | None,
    tenant: TenantRecord | None,
    plan: ServedPlan,
    held: ExitStack,
    is_to_stop: bool,
    **options: Any,
) -> Session:
    """`held` gets the room that its graph takes. `options` are those of a `Session`."""
    state, account = run.state, host.accounts.of(run.tenant)
    if source is None:
        read = partial(runs.read_sources, run_ids=[run.id])
        source = (await retry_on_outage(account.query, read))[run.id]
    held.callback(await graphs.take_room(account, source.pipeline))
    pipeline = await graphs.compiled(account, source.pipeline, plan)
    options |= {
        "id": run.id,
        "pipeline": pipeline,
        "policy": plan.policy,
        "services": host.services,
        "secrets": host.secrets_of(tenant) if tenant else host.secrets,
        "tenant": tenant and tenant.for_stages,
    }
    if not state.journal_bytes:
        return await account.compute(partial(_new, source.vars, options), len(source.vars))
    async with account.holding(state.journal_bytes, may_refuse=False):
        if not (is_to_stop or endings.is_stuck_for_good(state)):
            await _require_stages(host, run, pipeline, plan.policy)
        return await Session.restore(takeover=True, retry=True, **options)


async def _require_stages(host: Host, run: RunRecord, pipeline: Pipeline, policy: Policy) -> None:
    """Or the run would pay its way to a missing stage, on every worker that lacks it."""
    if missing := endings.missing_stages(pipeline, policy):
        stored = await retry_on_outage(partial(read_run, host.records), run.id)
        if stored.status == "waiting":  # restoring judges it, and knows more
            return
        if ahead := those_ahead(missing, pipeline, stored, run.state.path):
            raise PipelineValidationError(ahead)


def _new(variables: str, options: dict[str, Any]) -> Session:
    session = Session(context=Context(json.loads(variables)), **options)
    session.prepare()
    return session
