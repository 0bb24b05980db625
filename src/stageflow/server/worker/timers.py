"""What happens to runs because time has passed. Every worker does it, and none minds a race."""

import asyncio
import time
from functools import partial
from typing import Final

import sqlalchemy as sa

from stageflow.server import lifecycle
from stageflow.server.db import notices, offers, runs
from stageflow.server.db.changes import Changes
from stageflow.server.db.database import logger, retry_on_outage
from stageflow.server.host import Host
from stageflow.server.stalls import StallDetector

SWEEP_SECONDS = 60.0
ABSENCE_SECONDS = 60.0
"""How long a plan may be offered by nobody: enough for a restart, or to undo a slip."""
_DUE_SECONDS: Final = 0.25
_BATCH: Final = 100
_NOTICE_SECONDS: Final = 3 * 86_400


async def wake_due_runs(host: Host) -> None:
    """Queue each waiting run that is past a deadline. Walking it ends the sleep or the wait."""
    while True:
        left = await retry_on_outage(host.records.query, runs.next_due) - time.time()
        if left <= 0 and (due := await retry_on_outage(host.records.query, runs.due)):
            await retry_on_outage(host.records.write, partial(_wake, due=due))
            for tenant, run_id in due:
                host.commits.visit(tenant)
                host.watch.ring(run_id)
        await asyncio.sleep(min(max(left, 0.01), _DUE_SECONDS))


def _wake(connection: sa.Connection, due: list[tuple[str, str]]) -> None:
    changes = Changes(connection, {tenant for tenant, _ in due})
    for _, run_id in due:
        if (run := changes.read(run_id)) and run.is_due:
            lifecycle.requeue(run)
            changes.save(run)
    changes.write()


async def find_removed_plans(host: Host) -> None:
    """No worker is called for their runs. Any may take one, to settle its bill and fail it."""
    stalls = StallDetector(ABSENCE_SECONDS)
    while True:
        marks = await retry_on_outage(host.records.query, offers.marks)
        lacked = {tenant.plan.name for tenant in host.directory.all()} - host.plans.keys()
        host.removed_plans = set(stalls.stalled({plan: marks.get(plan) for plan in lacked}))
        await asyncio.sleep(offers.RENEW_SECONDS)


async def delete_old_runs(host: Host) -> None:
    while True:
        before = time.time() - host.config.retention_days * 86_400
        expired = partial(runs.expired, before=before, limit=_BATCH)
        while old := await retry_on_outage(host.records.query, expired):
            await retry_on_outage(
                host.records.transaction, partial(_delete, old=old, before=before)
            )
            await asyncio.sleep(0.05)
        while await asyncio.to_thread(host.queue.forget_old, _BATCH) == _BATCH:
            await asyncio.sleep(0.05)
        await asyncio.sleep(SWEEP_SECONDS)


def _delete(connection: sa.Connection, old: list[tuple[str, str]], before: float) -> None:
    changes = Changes(connection, {tenant for tenant, _ in old})
    found = (changes.read(run_id) for _, run_id in old)
    changes.delete([run for run in found if run and run.has_ended and run.updated < before])
    changes.write()


async def give_up_notices(host: Host) -> None:
    while True:
        delete = partial(notices.give_up, before=time.time() - _NOTICE_SECONDS, limit=10 * _BATCH)
        while count := await retry_on_outage(host.records.write, delete):
            logger.error("gave up %d notices that were not taken in three days", count)
            await asyncio.sleep(0.05)
        await asyncio.sleep(SWEEP_SECONDS)
