"""The ledger: what tenants have spent, and what their stages in flight hold."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final, NamedTuple

import sqlalchemy as sa

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.meters import plain_number
from stageflow.server.db.database import lock_tenant
from stageflow.server.db.tables import holds, ledger, totals
from stageflow.storage.statements import Additions, Insert, Statement, insert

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


_ADD_ENTRIES = Insert(ledger)
_ADD_TO_TOTALS = Insert(
    totals,
    "ON CONFLICT (month, tenant, meter)"
    " DO UPDATE SET amount = stageflow_totals.amount + excluded.amount",
)
# One statement, so that an amount on its way from held to spent is seen exactly once.
_BALANCE = Statement(
    "SELECT 0, meter, amount FROM stageflow_totals WHERE month = :month AND tenant = :tenant"
    " UNION ALL"
    " SELECT 1, meter, sum(amount) FROM stageflow_holds WHERE tenant = :tenant GROUP BY meter"
)
_ADD_HOLDS = Insert(holds)
_RELEASE_EARLIER = Statement(
    "DELETE FROM stageflow_holds WHERE run_id = :run_id AND claim < :claim"
)
_RELEASE = Statement(
    "DELETE FROM stageflow_holds WHERE run_id = :run_id AND claim = :claim AND number = :number"
)


def month_of(moment: float | None = None) -> str:
    return time.strftime("%Y-%m", time.gmtime(moment))


def tidy(amount: float) -> float:
    """A sum without the dust that adding floats leaves: three times 0.1 fits a quota of 0.3."""
    return plain_number(round(amount, 9))


def additions(tenant: str, entries: Iterable[tuple[str, Entry]]) -> Additions:
    """The rows that record entries, each of which is given with the id of its run."""
    now = time.time()
    shared = {"tenant": tenant, "time": now}
    rows, sums = [], defaultdict[str, float](float)
    for run_id, entry in entries:
        meter, amount = _storable(entry.meter), float(entry.amount)
        named = {"run_id": run_id, "path": entry.path and _storable(entry.path), "meter": meter}
        rows.append({**entry._asdict(), **shared, **named, "amount": amount})
        sums[meter] += amount
    month = {"month": month_of(now), "tenant": tenant}
    # Sorted, so that two runs lock their tenant's totals in the same order.
    added = [{**month, "meter": meter, "amount": sums[meter]} for meter in sorted(sums)]
    return {_ADD_ENTRIES: rows, _ADD_TO_TOTALS: added}


def _storable(text: str) -> str:
    """Text that a graph's author chose, cut short and with nothing that a database refuses."""
    return text[:500].encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def balance(connection: sa.Connection, tenant: str, month: str | None = None) -> Balance:
    found = Balance({}, {})
    rows = _BALANCE.execute(connection, month=month or month_of(), tenant=tenant).fetchall()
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
    insert(connection, {_ADD_HOLDS: rows})
    return outcomes


def release(connection: sa.Connection, ended: Collection[Hold]) -> None:
    _RELEASE.for_each(connection, [hold._asdict() for hold in ended])


def release_before(connection: sa.Connection, run_id: str, claim: int) -> None:
    """Drop all that a run's earlier owners held."""
    _RELEASE_EARLIER.execute(connection, run_id=run_id, claim=claim)
