"""Telling the host that a tenant nears the end of a quota, or of its credit."""

from collections.abc import Mapping
from typing import Any, Final

import sqlalchemy as sa

from stageflow.metering.meters import Exact
from stageflow.metering.prices import scaled, shown
from stageflow.server.db import notices, sums
from stageflow.server.db.loads import Load
from stageflow.server.db.sums import Sum, SumKey

_TYPE: Final = "usage.threshold"
_PERCENTAGES: Final = (80, 100)
_LOW_PART: Final = 5


def check_month(
    connection: sa.Connection, place: SumKey, month: Sum, quotas: Mapping[str, Exact]
) -> None:
    """`month` keeps what was told, and is yet to be stored."""
    if not notices.is_wanted(connection, _TYPE):
        return
    spent = sums.counts_of(month.lines)
    for meter in sorted(quotas.keys() & spent.keys()):
        for percent in _PERCENTAGES:
            is_reached = spent[meter] * 100 >= quotas[meter] * percent
            if is_reached and month.noticed.get(meter, 0) < percent:
                month.noticed[meter] = percent
                figures = {
                    "spent": shown(meter, spent[meter]),
                    "quota": shown(meter, quotas[meter]),
                }
                _tell(connection, place.tenant, meter, percent, month=place.month, **figures)


def check_credit(connection: sa.Connection, load: Load, before: str) -> None:
    if load.credit == before or not notices.is_wanted(connection, _TYPE):
        return
    was, now = scaled(before), scaled(load.credit)
    if now * _LOW_PART < scaled(load.last_top_up) <= was * _LOW_PART:
        _tell(connection, load.tenant, "credit", "low", balance=load.credit)
    if now <= 0 < was:
        _tell(connection, load.tenant, "credit", "gone", balance=load.credit)


def _tell(
    connection: sa.Connection, tenant: str, meter: str, threshold: int | str, **more: Any
) -> None:
    notices.add(connection, tenant, _TYPE, {"meter": meter, "threshold": threshold, **more})
