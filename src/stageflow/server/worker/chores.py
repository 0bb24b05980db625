"""What happens to runs because time has passed. Every worker does it, and none minds a race."""

import asyncio
import time
from functools import partial
from typing import Final

import sqlalchemy as sa

from stageflow.server import lifecycle
from stageflow.server.db import runs
from stageflow.server.db.database import logger, patiently
from stageflow.server.host import Host

SWEEP_SECONDS = 60.0
_DUE_SECONDS: Final = 0.25
_BATCH: Final = 100


async def time_out_waits(host: Host) -> None:
    """Queue each waiting run that is past a deadline. Walking it takes `on_timeout`."""
    due = partial(runs.due, plans=list(host.plans))
    while True:
        run_ids = await patiently(host.records.query, due)
        if not run_ids:
            await asyncio.sleep(_DUE_SECONDS)
        for run_id in run_ids:
            if plan := await patiently(host.records.write, partial(_wake, host, run_id)):
                host.queue.wake(plan)
                host.watch.ring(run_id)


def _wake(host: Host, run_id: str, connection: sa.Connection) -> str | None:
    run = runs.read(connection, run_id, lock=True)
    if run is None or not run.is_due or run.plan not in host.plans:
        return None
    time_out(connection, host, run)
    return run.plan


def time_out(connection: sa.Connection, host: Host, run: runs.Run) -> None:
    """Queue a run that is due. A tenant that has been moved to another plan takes it along."""
    tenant = host.directory.get(run.tenant)
    plan = tenant.plan if tenant and tenant.plan.is_offered else host.plan_of(run)
    lifecycle.requeue(connection, host.queue, run, plan)


async def delete_old_runs(host: Host) -> None:
    while True:
        before = time.time() - host.config.retention_days * 86_400
        delete = partial(runs.delete_ended, before=before, limit=_BATCH)
        try:
            while await host.records.transaction(delete) == _BATCH:
                await asyncio.sleep(0.05)
            while await asyncio.to_thread(host.queue.forget_finished, _BATCH) == _BATCH:
                await asyncio.sleep(0.05)
        except Exception as error:
            logger.warning("cannot delete old runs: %s", str(error).partition("\n")[0])
        await asyncio.sleep(SWEEP_SECONDS)
