"""The ledger: what tenants have spent, and what their stages in flight hold."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final, NamedTuple

import sqlalchemy as sa

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import plain_number
from stageflow.server.records.database import lock_tenant
from stageflow.server.records.tables import TenantText, holds, ledger, totals

MONTH_PATTERN: Final = r"^[0-9]{4}-(0[1-9]|1[0-2])$"


class Entry(NamedTuple):
    """One row of the ledger. A built-in counter's has no path and no stage."""

    path: str | None
    stage: str | None
    meter: str
    amount: float
    charged: bool


class Hold(NamedTuple):
    """Names what one attempt holds of its tenant's month."""

    run_id: str
    claim: int
    number: int


class Bid(NamedTuple):
    """A hold that an attempt asks for, and the quota of each of its meters."""

    hold: Hold
    amounts: Mapping[str, float]
    quotas: Mapping[str, float]


class Balance(NamedTuple):
    spent: dict[str, float]
    held: dict[str, float]


_ADD_ENTRY = ledger.insert()
_ADD_TO_TOTAL = sa.text(
    "INSERT INTO stageflow_totals (month, tenant, meter, amount)"
    " VALUES (:month, :tenant, :meter, :amount) ON CONFLICT (month, tenant, meter)"
    " DO UPDATE SET amount = stageflow_totals.amount + excluded.amount"
).bindparams(sa.bindparam("meter", type_=TenantText))
# One statement, so that an amount on its way from held to spent is seen exactly once.
_BALANCE = sa.text(
    "SELECT 0, meter, amount FROM stageflow_totals WHERE month = :month AND tenant = :tenant"
    " UNION ALL"
    " SELECT 1, meter, sum(amount) FROM stageflow_holds WHERE tenant = :tenant GROUP BY meter"
)
_ADD_HOLD = holds.insert()
_RELEASE_RUN = holds.delete().where(holds.c.run_id == sa.bindparam("run_id"))
_RELEASE_EARLIER = _RELEASE_RUN.where(holds.c.claim < sa.bindparam("claim"))
_RELEASE = _RELEASE_RUN.where(
    holds.c.claim == sa.bindparam("claim"), holds.c.number == sa.bindparam("number")
)


def month_of(moment: float | None = None) -> str:
    return time.strftime("%Y-%m", time.gmtime(moment))


def tidy(amount: float) -> float:
    """A sum without the dust that adding floats leaves: three times 0.1 fits a quota of 0.3."""
    return plain_number(round(amount, 9))


def record(connection: sa.Connection, tenant: str, entries: Iterable[tuple[str, Entry]]) -> None:
    """Add entries, each given with the id of its run."""
    now = time.time()
    shared = {"tenant": tenant, "time": now}
    rows, sums = [], defaultdict[str, float](float)
    for run_id, entry in entries:
        rows.append({**entry._asdict(), **shared, "run_id": run_id, "amount": float(entry.amount)})
        sums[entry.meter] += entry.amount
    if rows:
        connection.execute(_ADD_ENTRY, rows)
        month = {"month": month_of(now), "tenant": tenant}
        # Sorted, so that two runs lock their tenant's totals in the same order.
        added = [{**month, "meter": meter, "amount": sums[meter]} for meter in sorted(sums)]
        connection.execute(_ADD_TO_TOTAL, added)


def balance(connection: sa.Connection, tenant: str, month: str | None = None) -> Balance:
    found = Balance({}, {})
    rows = connection.execute(_BALANCE, {"month": month or month_of(), "tenant": tenant})
    for is_held, meter, amount in rows:
        (found.held if is_held else found.spent)[meter] = tidy(amount)
    return found


def spend_by_tenant(connection: sa.Connection, month: str) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for row in connection.execute(totals.select().where(totals.c.month == month)):
        found.setdefault(row.tenant, {})[row.meter] = tidy(row.amount)
    return found


def used_up(quotas: Mapping[str, float], spent: Mapping[str, float]) -> BudgetExceeded | None:
    """The stop for a run that would start or continue, if a quota has nothing left."""
    for meter, quota in quotas.items():
        # A quota of 0 bars the stages that spend it, and not every run of the plan.
        if spent.get(meter) and spent[meter] >= quota:
            return BudgetExceeded(meter, quota, spent[meter], "month")
    return None


def overrun(quotas: Mapping[str, float], *amounts: Mapping[str, float]) -> BudgetExceeded | None:
    """The stop for the first quota that `amounts` together pass."""
    for meter, quota in quotas.items():
        total = tidy(sum(amount.get(meter, 0) for amount in amounts))
        if total > quota:
            return BudgetExceeded(meter, quota, total, "month")
    return None


def try_to_hold(
    connection: sa.Connection, tenant: str, bids: Sequence[Bid]
) -> list[tuple[bool, dict[str, float]]]:
    """Hold all of each bid or none of it. Returns which, and what the tenant has spent."""
    lock_tenant(connection, tenant)
    release(connection, [bid.hold for bid in bids])  # in case of a repeat whose reply was lost
    spent, held = balance(connection, tenant)
    rows, outcomes = [], []
    for hold, amounts, quotas in bids:
        fits = not overrun(quotas, spent, held, amounts)
        outcomes.append((fits, spent))
        for meter, n in amounts.items() if fits else ():
            held[meter] = held.get(meter, 0) + n
            rows.append({**hold._asdict(), "tenant": tenant, "meter": meter, "amount": float(n)})
    if rows:
        connection.execute(_ADD_HOLD, rows)
    return outcomes


def release(connection: sa.Connection, ended: Collection[Hold]) -> None:
    if ended:
        connection.execute(_RELEASE, [hold._asdict() for hold in ended])


def release_before(connection: sa.Connection, run_id: str, claim: int) -> None:
    """Drop all that a run's earlier owners held."""
    connection.execute(_RELEASE_EARLIER, {"run_id": run_id, "claim": claim})
