"""The ledger: a row for all that a tenant has spent, at the price of its day."""

import time
from calendar import monthrange
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.metering.meters import plain_number
from stageflow.server.db.tables import ledger, unreserved
from stageflow.storage.statements import Additions, Insert, Statement

MONTH_PATTERN: Final = r"^[1-9][0-9]{3}-(0[1-9]|1[0-2])$"


class LedgerEntry(Struct, array_like=True, gc=False):
    """One row. A built-in counter's has no path and no stage, and an adjustment's no run."""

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
    prepaid: bool = False
    """Whether the cost came out of the tenant's credit."""
    note: str | None = None


class Horizon(NamedTuple):
    """No row up to `last_id` can still appear, once the transactions in `writers` have ended."""

    last_id: int
    writers: frozenset[str]


_ADD_ENTRIES = Insert(ledger)
_ADD_UNRESERVED = Insert(unreserved, "ON CONFLICT DO NOTHING")
_UNRESERVED = Statement(unreserved.select())
_WRITERS = Statement(
    "SELECT virtualtransaction FROM pg_locks"
    " WHERE relation = to_regclass('stageflow_ledger') AND mode = 'RowExclusiveLock'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


def month_of(moment: float | None = None) -> str:
    return time.strftime("%Y-%m", time.gmtime(moment))


def month_ends(month: str) -> float:
    first = datetime.strptime(month, "%Y-%m").replace(tzinfo=UTC)
    days = monthrange(first.year, first.month)[1]
    return first.timestamp() + timedelta(days).total_seconds()


def storable(text: str) -> str:
    """Text that a graph's author chose, cut short and with nothing that a database refuses."""
    return text[:500].encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def additions(
    entries: Iterable[LedgerEntry], surprises: Iterable[tuple[str, str]] = ()
) -> Additions:
    """The rows that record entries, and the stages that charged a meter without reserving it."""
    return {
        _ADD_ENTRIES: list(map(msgspec.structs.asdict, entries)),
        _ADD_UNRESERVED: [{"stage": stage, "meter": meter} for stage, meter in sorted(surprises)],
    }


def charged_unreserved(connection: sa.Connection) -> list[tuple[str, str]]:
    """Each stage and meter that it has ever charged without reserving."""
    return [(stage, meter) for stage, meter in _UNRESERVED.execute(connection).fetchall()]


def horizon(connection: sa.Connection) -> Horizon:
    last_id = connection.scalar(sa.select(sa.func.max(ledger.c.id))) or 0
    return Horizon(last_id, writers(connection))


def writers(connection: sa.Connection) -> frozenset[str]:
    """The open transactions that have added rows. Postgres numbers a row before it commits."""
    if connection.dialect.name != "postgresql":
        return frozenset()
    return frozenset(name for (name,) in _WRITERS.execute(connection).fetchall())


def rows_between(
    connection: sa.Connection, after: int, last: int, limit: int
) -> list[dict[str, Any]]:
    query = ledger.select().where(ledger.c.id > after, ledger.c.id <= last).order_by(ledger.c.id)
    return [
        row._asdict() | {"run_id": row.run_id or None, "amount": plain_number(row.amount)}
        for row in connection.execute(query.limit(limit))
    ]
