"""The ledger's sums, written with it, so that a month is read in constant time.

They are added up here and not in SQL, because SQLite has no exact decimals.
"""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Final, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.metering.meters import COST, Exact, exact, plain_number
from stageflow.metering.prices import EXACTLY, scaled
from stageflow.server.db.ledger import month_ends, month_of
from stageflow.server.db.tables import ledger, sums
from stageflow.storage.statements import Statement, among_ids, replacing

Grouping = Literal["month", "pipeline", "day"]


class SumKey(NamedTuple):
    """Which sum. `name` is the day or the pipeline, and empty for the month or for no name."""

    month: str
    tenant: str
    kind: Grouping = "month"
    name: str = ""

    @property
    def id(self) -> str:
        return "\n".join(self)


class Line(Struct, array_like=True, gc=False):
    """What was spent of one meter at one price."""

    meter: str
    price: str | None
    amount: Decimal = Decimal(0)
    cost: Decimal | None = None

    def add(self, amount: Decimal, cost: Decimal | None) -> None:
        self.amount = EXACTLY.add(self.amount, amount)
        if cost is not None:
            self.cost = EXACTLY.add(self.cost or 0, cost)


class Sum(Struct, array_like=True):
    lines: list[Line] = []
    noticed: dict[str, int] = {}
    """The highest percentage of each quota that the host has been told of."""

    def add(self, lines: Iterable[Line]) -> None:
        known = {(line.meter, line.price): line for line in self.lines}
        for line in lines:
            if (key := (line.meter, line.price)) not in known:
                self.lines.append(known.setdefault(key, Line(*key)))
            known[key].add(line.amount, line.cost)


def cost_of(lines: Iterable[Line]) -> Decimal:
    total = Decimal(0)
    for line in lines:
        total = EXACTLY.add(total, line.cost or 0)
    return total


def counts_of(lines: Collection[Line]) -> dict[str, Exact]:
    """As quotas count them: `cost` is that of all the meters."""
    counts: dict[str, Exact] = {}
    for line in lines:
        if line.meter != COST:
            counts[line.meter] = counts.get(line.meter, 0) + exact(line.amount)
    if cost := cost_of(lines):
        counts[COST] = scaled(cost)
    return counts


PUT: Final = replacing(sums, but=SumKey._fields)
_READ: Final = Statement(sa.select(sums.c.id, sums.c.data).where(among_ids(sums.c.id)))
_decode: Final = msgspec.json.Decoder(Sum).decode


def row(place: SumKey, total: Sum) -> dict[str, Any]:
    return place._asdict() | {"id": place.id, "data": msgspec.json.encode(total).decode()}


def read(connection: sa.Connection, places: Collection[SumKey]) -> dict[SumKey, Sum]:
    ids = [place.id for place in places]
    found = dict(_READ.rows_for(connection, ids))
    return {
        place: _parse(connection, place, found[id]) if id in found else Sum()
        for place, id in zip(places, ids, strict=True)
    }


def _parse(connection: sa.Connection, place: SumKey, data: str) -> Sum:
    """One that is damaged is added up again, or no bill of its tenant's could be stored."""
    with suppress(msgspec.DecodeError):
        return _decode(data)
    begins = datetime.strptime(place.month, "%Y-%m").replace(tzinfo=UTC).timestamp()
    rows = ledger.select().where(
        ledger.c.tenant == place.tenant,
        ledger.c.time >= begins,
        ledger.c.time < month_ends(place.month),
        ledger.c.run_id != "",  # adjustments are in no sum
    )
    total = Sum()
    total.add(
        Line(
            row.meter,
            row.price,
            Decimal(repr(plain_number(row.amount))),
            row.cost and Decimal(row.cost),
        )
        for row in connection.execute(rows)
        if place in places_of(row.tenant, row.time, row.pipeline)
    )
    return total


def places_of(tenant: str, moment: float, pipeline: str | None) -> tuple[SumKey, ...]:
    """The sums that a row of the ledger is in."""
    day = time.strftime("%Y-%m-%d", time.gmtime(moment))
    month = day[:7]
    return (
        SumKey(month, tenant),
        SumKey(month, tenant, "day", day),
        SumKey(month, tenant, "pipeline", pipeline or ""),
    )


def of_month(connection: sa.Connection, tenant: str, month: str | None = None) -> list[Line]:
    place = SumKey(month or month_of(), tenant)
    return read(connection, [place])[place].lines


def spent(connection: sa.Connection, tenant: str) -> dict[str, Exact]:
    """This month."""
    return counts_of(of_month(connection, tenant))


def by_tenant(connection: sa.Connection, month: str) -> dict[str, list[Line]]:
    query = sums.select().where(sums.c.month == month, sums.c.kind == "month")
    return {row.tenant: _lines(connection, row) for row in connection.execute(query).all()}


def grouped(
    connection: sa.Connection, tenant: str, month: str, by: Grouping, limit: int | None
) -> dict[str, list[Line]]:
    query = sums.select().where(sums.c.month == month, sums.c.kind == by, sums.c.tenant == tenant)
    rows = connection.execute(query.order_by(sums.c.name).limit(limit)).all()
    return {row.name: _lines(connection, row) for row in rows}


def _lines(connection: sa.Connection, row: sa.Row[Any]) -> list[Line]:
    return _parse(connection, SumKey(row.month, row.tenant, row.kind, row.name), row.data).lines
