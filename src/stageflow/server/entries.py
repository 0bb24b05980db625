"""The ledger's rows for what a run has spent."""

import time
from collections.abc import Iterator

from stageflow.metering.meters import BUILTIN_COUNTERS, exact, plain_number
from stageflow.metering.prices import money_text, scaled, scaled_text
from stageflow.runtime.replay.records import StoredRun
from stageflow.runtime.replay.store import Settlement, settlement
from stageflow.server.db.ledger import LedgerEntry, storable
from stageflow.server.db.runs import RunRecord


def of_stage(run: RunRecord, settled: Settlement, prepaid: bool) -> LedgerEntry:
    path, stage, meter, amount, charged, price, cost = settled
    entry = _new(run, meter, amount, prepaid)
    entry.path, entry.stage, entry.charged = storable(path), stage, charged
    if cost is not None:
        entry.price, entry.cost = None if price is None else money_text(price), money_text(cost)
    return entry


def of_counter(run: RunRecord, meter: str, total: float, prepaid: bool) -> LedgerEntry | None:
    """For what the ledger lacks of a built-in counter, which from now on counts as billed."""
    state = run.state
    if not (count := exact(total) - exact(state.billed.get(meter, 0))):
        return None
    state.billed[meter] = total
    entry = _new(run, meter, plain_number(count), prepaid)
    if (price := state.prices.get(meter)) is not None:
        entry.price, entry.cost = price, scaled_text(count * scaled(price))
    return entry


def of_crash(run: RunRecord, stored: StoredRun) -> Iterator[LedgerEntry]:
    """For all that a crash left unbilled, in a run that no session will restore."""
    prepaid = run.state.prepaid
    for visit, stage, reserved, _, prices in stored.unsettled.values():
        for meter, count in reserved.items():
            if count:
                settled = settlement(visit.path, stage, meter, count, False, prices)
                yield of_stage(run, settled, prepaid)
    for meter in sorted(BUILTIN_COUNTERS & stored.meters.keys()):
        if entry := of_counter(run, meter, stored.meters[meter], prepaid):
            yield entry


def _new(run: RunRecord, meter: str, amount: float, prepaid: bool) -> LedgerEntry:
    amount = amount if amount < 2**53 else float(amount)  # as the ledger has it
    named = run.tenant, run.id, run.name, None, None, storable(meter)
    return LedgerEntry(*named, amount, True, time.time(), prepaid=prepaid)
