"""Ending the runs of a plan that has been removed from every process's configuration."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import sqlalchemy as sa

from stageflow.server.db import offers, runs, workers
from stageflow.server.db.database import logger, patiently
from stageflow.server.db.runs import Run
from stageflow.server.host import Host
from stageflow.server.worker.chores import time_out
from stageflow.server.worker.silence import Silence

ABSENCE_SECONDS = 60.0
"""How long a plan may be offered by nobody: enough for a restart, or to undo a slip."""

Perform = Callable[[str, str, int], Awaitable[None]]


async def end_stranded_runs(host: Host, perform: Perform) -> None:
    """No queue delivers these runs. Performing one settles its bill, and fails it."""
    silence = Silence(ABSENCE_SECONDS)
    while True:
        marks = await patiently(host.records.query, offers.marks)
        gone = silence.among({plan: marks[plan] for plan in marks.keys() - host.plans.keys()})
        ids = (
            await patiently(host.records.query, partial(runs.stranded, plans=gone)) if gone else []
        )
        ended = await asyncio.gather(*(_end(host, perform, run_id, gone) for run_id in ids))
        await asyncio.sleep(0 if any(ended) else offers.RENEW_SECONDS)


async def _end(host: Host, perform: Perform, run_id: str, gone: list[str]) -> bool:
    if run := await patiently(host.records.write, partial(_queued, host, run_id, gone)):
        await perform(run.tenant, run.id, run.stretch)
        try:
            await asyncio.to_thread(host.queue.forget, run)
        except sa.exc.SQLAlchemyError:  # harmless: were it ever taken, it would be found over
            logger.warning("run %s has ended, and is still in its plan's queue", run.id)
    return run is not None


def _queued(host: Host, run_id: str, gone: list[str], connection: sa.Connection) -> Run | None:
    run = runs.read(connection, run_id, lock=True)
    if run is None or run.plan not in gone or run.worker in workers.beats(connection):
        return None
    if run.is_due:
        time_out(connection, host, run)
    return run if run.status == "running" and run.plan in gone else None
