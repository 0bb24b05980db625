"""The ledger's sums, written with it, so that a month is read in constant time.

They are added up here and not in SQL, because SQLite has no exact decimals.
"""

from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any, Final, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.metering.meters import COST, Exact, exact
from stageflow.metering.prices import EXACTLY, scaled
from stageflow.server.db.ledger import month_of
from stageflow.server.db.tables import sums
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
_READ_AT_ONCE: Final = 256
_decode: Final = msgspec.json.Decoder(Sum).decode


def row(place: SumKey, total: Sum) -> dict[str, Any]:
    return place._asdict() | {"id": place.id, "data": msgspec.json.encode(total).decode()}


def read(connection: sa.Connection, places: Collection[SumKey]) -> dict[SumKey, Sum]:
    ids, found = [place.id for place in places], {}
    for start in range(0, len(ids), _READ_AT_ONCE):
        found.update(_READ.execute(connection, ids[start : start + _READ_AT_ONCE]).fetchall())
    return {
        p: _decode(found[id]) if id in found else Sum() for p, id in zip(places, ids, strict=True)
    }


def of_month(connection: sa.Connection, tenant: str, month: str | None = None) -> list[Line]:
    place = SumKey(month or month_of(), tenant)
    return read(connection, [place])[place].lines


def spent(connection: sa.Connection, tenant: str) -> dict[str, Exact]:
    """This month."""
    return counts_of(of_month(connection, tenant))


def by_tenant(connection: sa.Connection, month: str) -> dict[str, list[Line]]:
    query = sums.select().where(sums.c.month == month, sums.c.kind == "month")
    return {row.tenant: _decode(row.data).lines for row in connection.execute(query)}


def grouped(
    connection: sa.Connection, tenant: str, month: str, by: Grouping, limit: int | None
) -> dict[str, list[Line]]:
    query = sums.select().where(sums.c.month == month, sums.c.kind == by, sums.c.tenant == tenant)
    rows = connection.execute(query.order_by(sums.c.name).limit(limit))
    return {row.name: _decode(row.data).lines for row in rows}
