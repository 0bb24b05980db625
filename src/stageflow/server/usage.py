"""Units into money. Prices apply when a month is read, so the ledger never holds any."""

from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import NamedTuple

_EXACT = Context(prec=MAX_PREC)


class Line(NamedTuple):
    meter: str
    spent: float
    price: Decimal | None
    cost: Decimal | None


def priced(spent: Mapping[str, float], prices: Mapping[str, Decimal]) -> list[Line]:
    lines = []
    for meter, amount in sorted(spent.items()):
        price = prices.get(meter)
        cost = None if price is None else _EXACT.multiply(Decimal(str(amount)), price)
        lines.append(Line(meter, amount, price, cost))
    return lines


def total(lines: Iterable[Line]) -> Decimal:
    return reduce(_EXACT.add, (line.cost or 0 for line in lines), Decimal(0))


def money(amount: Decimal | None, least_decimals: int = 0) -> str | None:
    if amount is None:
        return None
    decimals = len(f"{amount.normalize(_EXACT):f}".partition(".")[2])
    return f"{amount:.{max(decimals, least_decimals)}f}"
