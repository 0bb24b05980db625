"""The `math.` functions, and the sum of a list."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from stageflow.cel.cost import Evaluation
from stageflow.cel.datatypes import (
    INT_MAX,
    NUMBERS,
    UINT_MAX,
    UInt,
    checked_int,
    checked_uint,
    kind_of,
    native,
    to_double,
)
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.table import FLAT, METERED, define, overload


def _extreme(name: str, choose: Any, run: Evaluation, members: Sequence[Any]) -> Any:
    run.charge(16 + 6 * len(members))
    numbers = [native(run, member) for member in members]
    if not numbers:
        raise ErrorValue(f"{name} needs at least one number")
    for number in numbers:
        if type(number) not in NUMBERS:
            raise ErrorValue(f"{name} needs numbers, not {kind_of(number)}")
    return math.nan if any(number != number for number in numbers) else choose(numbers)


for _name, _choose in {"math.least": min, "math.greatest": max}.items():
    define(f"{_name}(list)", METERED, partial(_extreme, _name, _choose))
    define(f"{_name}(int|uint|double)", FLAT, lambda number: number)


@overload("<list>.sum()", METERED)
def _sum(run: Evaluation, members: Sequence[Any]) -> int | float:
    run.charge(16 + 8 * len(members))
    total: int | float = 0
    for member in members:
        number = native(run, member)
        if type(number) not in (int, float):
            raise ErrorValue(f"sum needs ints and doubles, not {kind_of(number)}")
        total += checked_int(number) if type(number) is int else number
    return checked_int(total) if type(total) is int else total


def _round_half_away(number: float) -> int:
    whole = math.trunc(number)
    return whole + (1 if number > 0 else -1) if abs(number - whole) >= 0.5 else whole


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    # From 2**52 on every double is whole. NaN fails the comparison too.
    return lambda x: math.copysign(rounding(x), x) if abs(x) < 2.0**52 else x


define("math.ceil(double)", 6, _whole(math.ceil))
define("math.floor(double)", 6, _whole(math.floor))
define("math.trunc(double)", 6, _whole(math.trunc))
define("math.round(double)", 10, _whole(_round_half_away))
define("math.isNaN(double)", FLAT, math.isnan)
define("math.isInf(double)", FLAT, math.isinf)
define("math.isFinite(double)", FLAT, math.isfinite)
define("math.abs(int)", FLAT, lambda number: checked_int(abs(number)))
define("math.abs(uint)", FLAT, lambda number: number)
define("math.abs(double)", FLAT, abs)


@overload("math.sign(int|uint|double)", 8)
def _sign(number: Any) -> Any:
    return number if number != number else type(number)((number > 0) - (number < 0))


@overload("math.sqrt(int|uint|double)", 6)
def _sqrt(number: float) -> float:
    return math.nan if number < 0 else math.sqrt(to_double(number))


def _like(model: int, bits: int) -> int:
    """The low 64 of `bits`, as the kind of integer that `model` is."""
    bits &= UINT_MAX
    if type(model) is UInt:
        return UInt(bits)
    return bits if bits <= INT_MAX else bits - 2**64


def _bits(number: int) -> int:
    return (checked_uint if type(number) is UInt else checked_int)(number) & UINT_MAX


def _bitwise(apply: Callable[[int, int], int], a: int, b: int) -> int:
    return _like(a, apply(_bits(a), _bits(b)))


def _shift(apply: Callable[[int, int], int], number: int, places: int) -> int:
    if places < 0:
        raise ErrorValue("cannot shift by {} bits", places)
    return _like(number, apply(_bits(number), min(places, 64)))


for _name, _apply in {"And": operator.and_, "Or": operator.or_, "Xor": operator.xor}.items():
    define(f"math.bit{_name}(int, int)", 20, partial(_bitwise, _apply))
    define(f"math.bit{_name}(uint, uint)", 20, partial(_bitwise, _apply))
define("math.bitNot(int|uint)", 16, lambda number: _like(number, ~_bits(number)))
define("math.bitShiftLeft(int|uint, int)", 20, partial(_shift, operator.lshift))
define("math.bitShiftRight(int|uint, int)", 20, partial(_shift, operator.rshift))
