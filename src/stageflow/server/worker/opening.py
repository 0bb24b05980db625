"""Making the session of a segment: a new one, or one that is restored from the run's journal."""

import json
from contextlib import ExitStack
from functools import partial
from typing import Any

from stageflow import Context, Pipeline, Policy, Session
from stageflow.exceptions import PipelineValidationError
from stageflow.server import graphs
from stageflow.server.db import runs
from stageflow.server.db.database import retry_on_outage
from stageflow.server.db.runs import RunRecord, Source, State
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
    is_doomed: bool,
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
        context = await account.compute(partial(_context, source.vars), len(source.vars))
        return Session(context=context, **options)
    if not is_doomed:
        _require_stages(pipeline, plan.policy, state)
    async with account.holding(state.journal_bytes, may_refuse=False):
        return await Session.restore(takeover=True, retry=True, **options)


def _require_stages(pipeline: Pipeline, policy: Policy, state: State) -> None:
    """Only of a run that waits is it known which stages lie behind it.

    Any other would pay its way to the missing one, on every worker that lacks it.
    """
    if state.journal_status == "waiting" or endings.is_stuck_for_good(state):
        return
    try:
        pipeline.require_runnable(policy)
    except PipelineValidationError as error:
        if endings.lacks_stage(error):
            raise


def _context(variables: str) -> Context:
    return Context(json.loads(variables))
