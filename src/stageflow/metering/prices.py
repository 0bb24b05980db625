"""Money: how it is written, how it is counted, and what units come to.

It is counted in `10**-18` of the currency, so that whole units at any price need only ints.
"""

import re
import reprlib
from collections.abc import Mapping
from decimal import MAX_PREC, Context, Decimal
from fractions import Fraction
from typing import Any, Final

from stageflow.metering.meters import COST, Amount, Exact, exact, plain_number

_PLACES: Final = 18
_WHOLE_DIGITS: Final = 15
_SCALE: Final[int] = 10**_PLACES
EXACTLY: Final = Context(prec=MAX_PREC)
"""For sums of decimals, which the thread's own context would round."""
_INPUT, _CACHED, _OUTPUT = "_input_tokens", "_cached_tokens", "_output_tokens"


def read_money(place: str, value: Any, *, signed: bool = False) -> Decimal:
    """A price or an amount as a person gave it. Raises `TypeError` or `ValueError`."""
    got = "a larger number" if type(value) is int and value >> 999 > 0 else reprlib.repr(value)
    expected = f'{place}: expected a decimal in quotes, such as "0.002", got {got}'
    if type(value) not in (str, int, Decimal):
        raise TypeError(expected)
    if isinstance(value, str) and not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
        raise ValueError(expected)
    amount = Decimal(value)
    if not amount.is_finite():
        raise ValueError(expected)
    if amount < 0 and not signed:
        raise ValueError(f"{place}: must not be negative, got {got}")
    if amount and amount.adjusted() >= _WHOLE_DIGITS:
        raise ValueError(f"{place}: at most {_WHOLE_DIGITS} digits before the point, got {got}")
    if amount != EXACTLY.quantize(amount, Decimal(f"1e-{_PLACES}")):
        raise ValueError(f"{place}: at most {_PLACES} decimal places, got {got}")
    return Decimal(money_text(amount))


def read_ceiling(place: str, value: Any) -> Amount:
    """A ceiling in money, as the number that limits and meters show."""
    amount = read_money(place, value)
    if exact(number := plain_number(amount)) != exact(amount):
        raise ValueError(f"{place}: at most 15 significant digits, got {reprlib.repr(value)}")
    return number


def money_text(amount: Decimal) -> str:
    """With no exponent and no trailing zeros."""
    return f"{amount.normalize(EXACTLY):f}" if amount else "0"


def scaled(money: Amount | Decimal | Fraction | str) -> Exact:
    """Money as it is counted."""
    if isinstance(money, (str, Decimal)):
        count, denominator = Decimal(money).as_integer_ratio()
    else:
        count, denominator = exact(money).as_integer_ratio()
    whole, rest = divmod(count * _SCALE, denominator)
    return Fraction(count * _SCALE, denominator) if rest else whole


def unscaled(count: Exact) -> Decimal:
    """The exact opposite of `scaled`. It may have trailing zeros."""
    # The denominator is made of twos and fives, so it divides this power of ten.
    more = count.denominator.bit_length() - 1
    digits = count.numerator * 10**more // count.denominator
    return EXACTLY.scaleb(digits, -_PLACES - more)


def scaled_text(count: Exact) -> str:
    return money_text(unscaled(count))


def counted(meter: str, amount: Any) -> Exact:
    """An amount of any meter as it is counted."""
    return scaled(amount) if meter == COST else exact(amount)


def shown(meter: str, count: Exact) -> Amount:
    """A count of any meter as an int or a float."""
    if meter != COST:
        return plain_number(count)
    whole, rest = divmod(count, _SCALE)
    return float(count / _SCALE) if rest else whole


def written(counts: Mapping[str, Exact]) -> dict[str, Amount | str]:
    """Counts as JSON, with money as text. `counted` reads each back."""
    return {m: scaled_text(n) if m == COST else plain_number(n) for m, n in counts.items()}


def read_counts(amounts: Mapping[str, Any]) -> dict[str, Exact]:
    return {meter: counted(meter, amount) for meter, amount in amounts.items()}


def reserved_twice(reserved: Mapping[str, Exact]) -> dict[str, str]:
    """Each model's meter of cached input that reserves the same tokens as its other, and that one.

    Equal amounts are not enough: a stage may spend both, unless its `tokens` leave no room to.
    """
    pairs = {m: _input_of(m) for m, n in reserved.items() if n == reserved.get(_input_of(m))}
    parts = sum(n for m, n in reserved.items() if pairs and m.endswith((_INPUT, _CACHED, _OUTPUT)))
    return pairs if reserved.get("tokens", parts) < parts else {}


def uncached(reserved: Mapping[str, Exact], charged: Mapping[str, Exact]) -> dict[str, Exact]:
    """A reservation in which a model's input stands once, less what was charged as cached."""
    rest = dict(reserved)
    for cached, input in reserved_twice(reserved).items():
        rest[input] = max(rest.pop(cached) - charged.get(cached, 0), 0)
    return rest


def _input_of(meter: str) -> str:
    """For a model's meter of cached input, that of its other input; otherwise empty."""
    return meter.removesuffix(_CACHED) + _INPUT if meter.endswith(_CACHED) else ""


def price_list(prices: Mapping[str, Decimal]) -> "PriceList":
    """A host's prices. A model's cached tokens cost as its input, unless they have their own."""
    inputs = {meter: price for meter, price in prices.items() if meter.endswith(_INPUT)}
    cached = {meter.removesuffix(_INPUT) + _CACHED: price for meter, price in inputs.items()}
    return PriceList({**cached, **prices}) if prices else NO_PRICES


class PriceList(dict[str, Exact]):
    """What one unit of each meter costs, as money is counted."""

    def __init__(self, prices: Mapping[str, Decimal] | Mapping[str, str]) -> None:
        self.decimals = {meter: Decimal(price) for meter, price in prices.items()}
        self.texts = {meter: money_text(price) for meter, price in self.decimals.items()}
        super().__init__({meter: scaled(price) for meter, price in self.decimals.items()})
        self._has_cached = any(meter.endswith(_CACHED) for meter in self)

    def with_cost(self, counts: Mapping[str, Exact]) -> Mapping[str, Exact]:
        """`counts`, with their price added to any `cost` that is among them."""
        cost: Exact = 0
        for meter, count in counts.items():
            if meter in self:
                cost += count * self[meter]
        return {**counts, COST: cost + counts.get(COST, 0)} if cost else counts

    def as_held(self, reserved: Mapping[str, Exact]) -> dict[str, Exact]:
        """`with_cost` for a reservation, in which a model's input counts once, at the most."""
        held = {**self.with_cost(reserved)}
        if self._has_cached and (twice := self.counted_twice(reserved)):
            held[COST] -= twice
        return held

    def counted_twice(self, reserved: Mapping[str, Exact]) -> Exact:
        """What `with_cost` adds for input that can be spent on only one of its two meters."""
        pairs = reserved_twice(reserved).items()
        return sum(reserved[a] * min(self.get(a, 0), self.get(b, 0)) for a, b in pairs)


NO_PRICES: Final = PriceList({})
