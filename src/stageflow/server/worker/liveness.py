"""Queueing again the runs of a worker whose heartbeat has stopped."""

import asyncio
from collections import defaultdict
from functools import partial
from typing import Final

import sqlalchemy as sa

from stageflow.server import lifecycle
from stageflow.server.db import commands, loads, pages, runs, workers
from stageflow.server.db.changes import Changes
from stageflow.server.db.database import is_outage, logger
from stageflow.server.host import Host
from stageflow.server.worker.silence import Silence

SILENCE_SECONDS = 15.0
"""How long a worker's heartbeat may stand still before the others take its runs."""
_LOOK_SECONDS: Final = 0.5


async def replace_the_dead(host: Host) -> None:
    silence = Silence(SILENCE_SECONDS)
    while True:
        try:
            beats = await host.records.query(workers.beats)
            beats.pop(host.commits.worker, None)
            # While this one cannot write, the others' silence says nothing of them.
            silent = silence.among({} if host.heartbeat.failure else beats)
            left = [worker for worker, beat in beats.items() if beat is None]
            await asyncio.gather(*(_replace(host, name, beats[name]) for name in {*left, *silent}))
        except Exception as error:
            if not is_outage(error):
                raise
            logger.warning("cannot check on other workers: %s", error)
            silence = Silence(SILENCE_SECONDS)
        await asyncio.sleep(_LOOK_SECONDS)


async def _replace(host: Host, worker: str, beat: int | None) -> None:
    tenants = await host.records.transaction(partial(take_back, worker=worker, beat=beat))
    if tenants:
        logger.info("queued %d runs of worker %s again", len(tenants), worker)
    for tenant in tenants:
        host.commits.visit(tenant)
    await asyncio.to_thread(host.queue.recover, worker)


def take_back(connection: sa.Connection, worker: str, beat: int | None) -> list[str]:
    """Post a worker's log, end its leases and queue its runs. Returns the tenant of each run."""
    if (log := workers.give_up(connection, worker, beat)) is None:
        return []
    logged = defaultdict[str, list[pages.Page]](list)
    for row in log:
        for page in _decode(worker, row):
            logged[page.run_id].append(page)
    orphans = runs.owned_by(connection, worker)
    tenants = [run.tenant for run in orphans]
    changes = Changes(connection, {*tenants, *loads.leased_to(connection, worker)})
    for load in changes.loads.values():
        load.set_aside(worker, {}, {})
    has_culprit = any(run.state.is_on_trial for run in orphans)
    for run in map(changes.track, orphans):
        unposted = [page for page in logged[run.id] if page.revision > run.revision]
        for page in unposted:
            pages.catch_up(run, page)
        state = run.state
        state.strikes += state.is_on_trial
        state.crashes = max(state.crashes + (state.is_on_trial or not has_culprit), 1)
        lifecycle.requeue(run)
        run.deadline = run.created  # it has stood in line once
        changes.save(run, unposted)
        commands.withdraw_open(connection, [run.id], keep_accepted=True)
    changes.write()
    return tenants


def _decode(worker: str, row: bytes) -> list[pages.Page]:
    try:
        return pages.decode(row)
    except ValueError:  # its runs will find their journals broken, and the others go on
        logger.error("a row in the commit log of worker %s is damaged", worker)
        return []
