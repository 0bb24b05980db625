"""Queueing again the runs of a worker whose heartbeat has stopped."""

import asyncio
from collections import defaultdict
from functools import partial

import sqlalchemy as sa

from stageflow.server import lifecycle
from stageflow.server.db import commands, loads, pages, runs, workers
from stageflow.server.db.changes import Changes
from stageflow.server.db.database import Records, logger
from stageflow.server.stalls import StallDetector

SILENCE_SECONDS = 15.0
"""How long a worker's heartbeat may stand still before the others take its runs."""


class Lookout:
    """Times the workers' silence from one look to the next."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._stalls = StallDetector(SILENCE_SECONDS)

    async def replace_the_dead(
        self, own: str | None = None, may_judge: bool = True
    ) -> dict[str, list[str]]:
        """Those that have left, and if it `may_judge`, the silent. Gives their runs' tenants."""
        beats = await self._records.query(workers.beats)
        beats.pop(own or "", None)
        left = [worker for worker, beat in beats.items() if beat is None]
        gone = list({*left, *self._stalls.stalled(beats if may_judge else {})})
        tenants = await asyncio.gather(*(self._replace(name, beats[name]) for name in gone))
        return dict(zip(gone, tenants, strict=True))

    async def _replace(self, worker: str, beat: int | None) -> list[str]:
        tenants = await self._records.transaction(partial(take_back, worker=worker, beat=beat))
        if tenants:
            logger.info("queued %d runs of worker %s again", len(tenants), worker)
        return tenants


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
