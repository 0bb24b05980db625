"""A tenant's month, as the API and the command line show it."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Final, Literal, TypedDict

import sqlalchemy as sa

from stageflow.metering.meters import COST, plain_number
from stageflow.metering.prices import EXACTLY, money_text, scaled_text, shown
from stageflow.server.db import credits, ledger, loads, sums
from stageflow.server.db.sums import Line
from stageflow.server.plans import ServedPlan

By = Literal["pipeline", "day"]

OTHERS: Final = "(others)"
"""No pipeline can have this name."""


class MeterCost(TypedDict):
    meter: str
    spent: float
    price: str | None
    cost: str | None


class MeterUsage(MeterCost):
    held: float
    quota: float | None


class Group(TypedDict):
    key: str | None
    total: str
    meters: list[MeterCost]


class Adjustment(TypedDict):
    id: int
    amount: str
    note: str | None
    time: float


class Balance(TypedDict):
    balance: str
    held: str


class Usage(TypedDict):
    tenant: str
    plan: str
    month: str
    currency: str
    resets: float
    meters: list[MeterUsage]
    lines: list[MeterCost]
    adjustments: list[Adjustment]
    total: str
    credit: Balance | None
    groups: list[Group] | None


class Month:
    """What is stored of it. Past `most_groups` pipelines, the rest are shown as one."""

    def __init__(
        self,
        connection: sa.Connection,
        tenant: str,
        month: str,
        by: By | None = None,
        most_groups: int | None = None,
    ) -> None:
        self.tenant, self.month = tenant, month
        self.lines = sums.of_month(connection, tenant, month)
        self.groups = by and sums.grouped(connection, tenant, month, by, most_groups)
        if self.groups and len(self.groups) == most_groups:
            self.groups |= _others(self.lines, self.groups.values())
        self.adjustments = [
            Adjustment(id=row.id, amount=_negated(row.amount), note=row.note, time=row.time)
            for row in credits.adjustments(connection, tenant, month)
        ]
        self._load = loads.read(connection, tenant)

    @property
    def total(self) -> str:
        total = sums.cost_of(self.lines)
        for adjustment in self.adjustments:
            total = EXACTLY.add(total, Decimal(adjustment["amount"]))
        return money_text(total)

    @property
    def spent(self) -> dict[str, float]:
        return {meter: shown(meter, n) for meter, n in sums.counts_of(self.lines).items()}

    def credit(self, plan: ServedPlan) -> Balance | None:
        held = scaled_text(loads.total_of(self._load.held, COST))
        return Balance(balance=self._load.credit, held=held) if plan.prepaid else None

    def report(self, plan: ServedPlan, currency: str) -> Usage:
        held = self._load.held if self.month == ledger.month_of() else {}
        prices, spent = plan.policy.limits.price_list.texts, self.spent
        rows = {
            meter: MeterCost(meter=meter, spent=0, price=price, cost=price and "0")
            for meter, price in ((meter, prices.get(meter)) for meter in plan.monthly)
        } | {row["meter"]: row for row in _by_meter(self.lines)}
        meters = [
            MeterUsage(
                meter=meter,
                spent=spent.get(meter, 0),
                held=shown(meter, loads.total_of(held, meter)),
                quota=plan.monthly.get(meter),
                price=row["price"],
                cost=row["cost"],
            )
            for meter, row in sorted(rows.items())
        ]
        return Usage(
            tenant=self.tenant,
            plan=plan.name,
            month=self.month,
            currency=currency,
            resets=ledger.month_ends(self.month),
            meters=meters,
            lines=_invoice(self.lines),
            adjustments=self.adjustments,
            total=self.total,
            credit=self.credit(plan),
            groups=None if self.groups is None else _groups(self.groups),
        )


def _negated(amount: str) -> str:
    return money_text(Decimal(amount).copy_negate())


def _others(whole: list[Line], groups: Iterable[list[Line]]) -> dict[str, list[Line]]:
    rest = sums.Sum()
    rest.add(whole)
    rest.add(
        Line(
            line.meter, line.price, line.amount.copy_negate(), line.cost and line.cost.copy_negate()
        )
        for lines in groups
        for line in lines
    )
    left = [line for line in rest.lines if line.amount > 0]
    return {OTHERS: left} if left else {}


def _groups(groups: Mapping[str, list[Line]]) -> list[Group]:
    return [
        Group(key=key or None, total=money_text(sums.cost_of(lines)), meters=_by_meter(lines))
        for key, lines in sorted(groups.items())
    ]


def _by_meter(lines: Iterable[Line]) -> list[MeterCost]:
    """A meter that was spent at several prices has none to show."""
    merged: dict[str, Line] = {}
    for line in lines:
        one = merged.setdefault(line.meter, Line(line.meter, line.price))
        one.price = one.price if one.price == line.price else None
        one.add(line.amount, line.cost)
    return [_row(line) for _, line in sorted(merged.items())]


def _invoice(lines: Iterable[Line]) -> list[MeterCost]:
    """What had a cost, at each price that it had."""
    billed = (line for line in lines if line.cost is not None and line.amount)
    return [_row(line) for line in sorted(billed, key=lambda line: line.meter)]


def _row(line: Line) -> MeterCost:
    cost = None if line.cost is None else money_text(line.cost)
    return MeterCost(meter=line.meter, spent=plain_number(line.amount), price=line.price, cost=cost)
