"""The ledger: what tenants have spent."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.metering.meters import plain_number
from stageflow.server.db import loads
from stageflow.server.db.tables import ledger, totals, unreserved
from stageflow.storage.statements import Additions, Insert, Statement

MONTH_PATTERN: Final = r"^[0-9]{4}-(0[1-9]|1[0-2])$"


class Entry(Struct, array_like=True, gc=False):
    """One row of the ledger. A built-in counter's has no path and no stage."""

    tenant: str
    run_id: str
    pipeline: str | None
    path: str | None
    stage: str | None
    meter: str
    amount: float
    charged: bool
    time: float
    price: str | None = None
    cost: str | None = None


class Balance(NamedTuple):
    spent: dict[str, float]
    held: dict[str, float]


_ADD_ENTRIES = Insert(ledger)
_ADD_TO_TOTALS = Insert(
    totals,
    "ON CONFLICT (month, tenant, meter)"
    " DO UPDATE SET amount = stageflow_totals.amount + excluded.amount",
)
_ADD_UNRESERVED = Insert(unreserved, "ON CONFLICT DO NOTHING")
_SPENT = Statement(
    "SELECT meter, amount FROM stageflow_totals WHERE month = :month AND tenant = :tenant"
)
_UNRESERVED = Statement(unreserved.select())


def month_of(moment: float | None = None) -> str:
    return time.strftime("%Y-%m", time.gmtime(moment))


def month_ends(moment: float) -> float:
    first = datetime.strptime(month_of(moment), "%Y-%m").replace(tzinfo=UTC)
    return (first + timedelta(days=31)).replace(day=1).timestamp()


def tidy(amount: float) -> float:
    """A sum without the dust that adding floats leaves: three times 0.1 fits a quota of 0.3."""
    return plain_number(round(amount, 9))


def storable(text: str) -> str:
    """Text that a graph's author chose, cut short and with nothing that a database refuses."""
    return text[:500].encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def additions(entries: Iterable[Entry], surprises: Iterable[tuple[str, str]] = ()) -> Additions:
    """The rows that record entries, and the stages that charged a meter without reserving it."""
    rows, by_day = [], defaultdict[tuple[float, str, str], float](float)
    for entry in entries:
        rows.append(msgspec.structs.asdict(entry))
        by_day[entry.time // 86_400, entry.tenant, entry.meter] += entry.amount
    sums = defaultdict[tuple[str, str, str], float](float)
    for (day, tenant, meter), amount in by_day.items():
        sums[month_of(day * 86_400), tenant, meter] += amount
    return {
        _ADD_ENTRIES: rows,
        _ADD_TO_TOTALS: [
            {"month": month, "tenant": tenant, "meter": meter, "amount": amount}
            for (month, tenant, meter), amount in sums.items()
        ],
        _ADD_UNRESERVED: [{"stage": stage, "meter": meter} for stage, meter in sorted(surprises)],
    }


def spent(connection: sa.Connection, tenant: str, month: str | None = None) -> dict[str, float]:
    rows = _SPENT.execute(connection, month=month or month_of(), tenant=tenant).fetchall()
    return {meter: tidy(amount) for meter, amount in rows}


def balance(connection: sa.Connection, tenant: str, month: str | None = None) -> Balance:
    held: Counter[str] = Counter()
    for amounts in loads.read(connection, tenant).held.values():
        held.update(amounts)
    return Balance(spent(connection, tenant, month), {m: tidy(n) for m, n in held.items()})


def spend_by_tenant(connection: sa.Connection, month: str) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for row in connection.execute(totals.select().where(totals.c.month == month)):
        found.setdefault(row.tenant, {})[row.meter] = tidy(row.amount)
    return found


def charged_unreserved(connection: sa.Connection) -> list[tuple[str, str]]:
    """Each stage and meter that it has ever charged without reserving."""
    return [(stage, meter) for stage, meter in _UNRESERVED.execute(connection).fetchall()]


def last_id(connection: sa.Connection) -> int:
    """An id up to which no more rows can appear. It needs a write transaction, and a brief one."""
    # Postgres numbers a row before it commits. This waits for every transaction that has some.
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE stageflow_ledger IN SHARE MODE")
    return connection.scalar(sa.select(sa.func.max(ledger.c.id))) or 0


def rows_between(
    connection: sa.Connection, after: int, last: int, limit: int
) -> list[dict[str, Any]]:
    """For following the ledger: with `last` from `last_id`, no row is ever passed over."""
    query = ledger.select().where(ledger.c.id > after, ledger.c.id <= last).order_by(ledger.c.id)
    return [row._asdict() for row in connection.execute(query.limit(limit))]
