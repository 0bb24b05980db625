"""The meters that the engine keeps itself, and what counts as an amount."""

import reprlib
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from stageflow.exceptions import StageContractError

if TYPE_CHECKING:
    from fractions import Fraction

Amount: TypeAlias = int | float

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


def plain_number(number: "float | Fraction") -> Amount:
    """A finite number as an int if it is whole, and otherwise as a float."""
    whole = int(number)
    return whole if whole == number else float(number)


def _echo(amount: Any) -> str:
    if isinstance(amount, int) and abs(amount) >= LARGEST:
        return f"an int of {amount.bit_length()} bits"
    if isinstance(amount, (list, dict)):
        return "a list" if isinstance(amount, list) else "a dict"
    return reprlib.repr(amount)
