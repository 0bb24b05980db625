"""Erasing what a deleted tenant stored, once all that it spent is in the ledger."""

import asyncio
from decimal import Decimal
from functools import partial
from typing import Final

import sqlalchemy as sa

from stageflow.exceptions import CheckpointError
from stageflow.metering.prices import money_text
from stageflow.runtime.replay.reading import read_run
from stageflow.runtime.replay.records import StoredRun
from stageflow.server import entries
from stageflow.server.db import (
    audit,
    credits,
    notices,
    pipelines,
    runs,
    stored_bytes,
    tenants,
    triggers,
)
from stageflow.server.db.changes import Changes
from stageflow.server.db.database import Records, is_outage, logger
from stageflow.server.db.runs import RunRecord
from stageflow.server.liveness import Lookout

_AT_ONCE: Final = 100


async def erase_runs(records: Records, tenant: str) -> None:
    """Those that have a worker are stopped by it, and billed, first."""
    lookout = Lookout(records)  # a command may be the only process there is
    while True:
        is_done, crashed = await records.transaction(partial(_erase_some, tenant))
        if is_done:
            return
        for run in crashed:
            stored = await _journal_of(records, run)
            await records.transaction(partial(_bill_and_erase, run, stored))
        await lookout.replace_the_dead()
        await asyncio.sleep(0.01)  # leaves the database to others between batches


def _erase_some(tenant: str, connection: sa.Connection) -> tuple[bool, list[RunRecord]]:
    """Gives whether no run is left, and some that a crash has left unbilled."""
    changes = Changes(connection, [tenant])
    row = tenants.read(connection, tenant)
    if row is None or row.status != "deleting":  # another call has finished, and its id is free
        return True, []
    idle = runs.without_a_worker(connection, tenant, _AT_ONCE)
    changes.delete([run for run in idle if not run.state.crashes])
    changes.write()
    crashed = [run for run in idle if run.state.crashes]
    return not (idle or changes.loads[tenant].working), crashed


async def _journal_of(records: Records, run: RunRecord) -> StoredRun | None:
    try:
        return await read_run(records, run.id) if run.state.journal_bytes else None
    except CheckpointError as error:
        if is_outage(error):
            raise
        logger.error("run %s of tenant %r cannot be billed in full: %s", run.id, run.tenant, error)
        return None


def _bill_and_erase(seen: RunRecord, stored: StoredRun | None, connection: sa.Connection) -> None:
    changes = Changes(connection, [seen.tenant])
    if (run := changes.read(seen.id)) and run.revision == seen.revision:
        if stored:
            changes.bill.add(entries.of_crash(run, stored), changes.loads[run.tenant])
        changes.delete([run])
        changes.write()


def erase_the_rest(connection: sa.Connection, tenant: str, actor: str) -> None:
    """A later tenant of the same id is another customer, who starts with no credit and no debt."""
    changes = Changes(connection, [tenant])
    load = changes.loads[tenant]
    if balance := Decimal(load.credit):
        audit.record(connection, actor, "credit.closed", tenant, balance=money_text(balance))
    load.credit = load.last_top_up = "0"
    changes.write()
    for table in (credits, triggers, notices, pipelines, stored_bytes):
        table.erase_tenant(connection, tenant)
