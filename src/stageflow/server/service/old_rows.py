"""Pricing the ledger's rows from before it held prices, at those that are now in force."""

from collections import defaultdict
from functools import cache, partial
from typing import Final

import sqlalchemy as sa

from stageflow.config import Config
from stageflow.metering.meters import COST, Exact
from stageflow.metering.prices import PriceList, counted, price_list, scaled, scaled_text
from stageflow.server.db import runs, tables
from stageflow.server.db.billing import Bill
from stageflow.server.db.database import Records
from stageflow.server.db.ledger import LedgerEntry
from stageflow.server.db.tables import ledger, unpriced
from stageflow.server.service.directory import Directory
from stageflow.storage.statements import insert

_AT_ONCE: Final = 10_000


def price_old_rows(config: Config, directory: Directory, records: Records) -> None:
    """Blocks until none is left. Processes share the work, and may die in the middle of it."""
    while records.database.read(lambda connection: connection.scalar(unpriced.select())):
        records.database.write(partial(_price_some, config, directory))


def _price_some(config: Config, directory: Directory, connection: sa.Connection) -> None:
    @cache
    def prices_of(tenant: str) -> PriceList:
        plan = directory.stored_plan(connection, tenant)
        return plan.policy.limits.price_list if plan.is_offered else price_list(config.prices)

    last_id = connection.scalar(unpriced.select().with_for_update()) or 0
    query = sa.select(ledger.c.id, *(ledger.c[name] for name in LedgerEntry.__struct_fields__))
    query = query.where(ledger.c.id <= last_id).order_by(ledger.c.id.desc()).limit(_AT_ONCE)
    entries = {id: LedgerEntry(*fields) for id, *fields in connection.execute(query)}
    priced, by_run = [], defaultdict[str, Exact](int)
    for id, entry in entries.items():
        prices = prices_of(entry.tenant)
        if entry.meter == COST or entry.meter in prices:
            cost = prices.with_cost({entry.meter: counted(entry.meter, entry.amount)}).get(COST, 0)
            entry.price, entry.cost = prices.texts.get(entry.meter), scaled_text(cost)
            priced.append({"row": id, "price": entry.price, "cost": entry.cost})
            by_run[entry.run_id] += 0 if entry.meter == COST else cost  # its journal has that
    if priced:
        connection.execute(ledger.update().where(ledger.c.id == sa.bindparam("row")), priced)
    for run_id, cost in by_run.items():
        _add_to_run(connection, run_id, cost)
    bill = Bill()
    bill.add(entries.values())
    insert(connection, bill.new_sums(connection))
    connection.execute(unpriced.update().values(last_id=min(entries, default=1) - 1))


def _add_to_run(connection: sa.Connection, run_id: str, cost: Exact) -> None:
    if (run := runs.read(connection, run_id)) is None or run.state.damage:
        return
    run.state.earlier_cost = scaled_text(scaled(run.state.earlier_cost) + cost)
    run.brief.cost = scaled_text(
        scaled(run.state.earlier_cost) + scaled(run.brief.meters.get(COST, 0))
    )
    row, table = run.next_row(), tables.runs
    changed = {"state": row["state"], "brief": row["brief"]}
    connection.execute(table.update().where(table.c.id == run_id), changed)
