"""The meters that the engine keeps itself, and what counts as an amount."""

import reprlib
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final, TypeAlias

from stageflow.exceptions import StageContractError

Amount: TypeAlias = int | float
Exact: TypeAlias = int | Fraction
"""A float counts as the decimal that it prints as, so 0.1 three times fits 0.3 in any order.

Not `Decimal` itself: its sums round, and by a context that the host may have set for its own use.
"""

COST: Final = "cost"
BUILTIN_COUNTERS: Final = frozenset({"steps", "iterations", "seconds"})
GAUGES: Final = frozenset({"concurrency", "depth", "frame_bytes", "expression_cost"})

ENGINE_NAMES: Final = frozenset(
    {*BUILTIN_COUNTERS, *GAUGES, *(f"peak_{gauge}" for gauge in GAUGES)}
    # Meters share the payload of `stage_charged` with these two keys.
    | {"stage", "subpipeline_node"}
)
"""The names that no stage may reserve or charge."""

# Far enough below the largest float that no sum of amounts overflows.
LARGEST: Final = 10**290


def check_amount(meter: str, amount: Any) -> Amount:
    """`amount` as a stage may reserve or charge it: a plain number, and an int if it is whole."""
    if meter in ENGINE_NAMES:
        raise StageContractError(f"'{meter}' belongs to the engine; no stage may spend it")
    if is_number(amount) and 0 <= amount < LARGEST:
        return plain_number(amount)
    raise StageContractError(
        f"an amount of '{meter}' must be a finite, non-negative number, not {_echo(amount)}"
    )


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def exact(amount: Amount | Fraction | Decimal) -> Exact:
    if isinstance(amount, float):
        amount = Decimal(repr(amount))
    if not isinstance(amount, Decimal):
        return amount
    numerator, denominator = amount.as_integer_ratio()
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def plain_number(number: float | Fraction | Decimal) -> Amount:
    """A finite number as an int if it is whole, and otherwise as a float."""
    whole = int(number)
    return whole if whole == number else float(number)


def _echo(amount: Any) -> str:
    if isinstance(amount, int) and abs(amount) >= LARGEST:
        return f"an int of {amount.bit_length()} bits"
    if isinstance(amount, (list, dict)):
        return "a list" if isinstance(amount, list) else "a dict"
    return reprlib.repr(amount)
