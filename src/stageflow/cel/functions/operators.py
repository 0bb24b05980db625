"""Arithmetic, comparison, concatenation, `in` and `size`."""

import operator
from collections.abc import Callable, Sequence
from math import copysign, inf, isnan, nan
from typing import Any, Final

from stageflow.cel.access import get
from stageflow.cel.cost import BYTES_PER_UNIT, Evaluation, comparing, width
from stageflow.cel.datatypes import (
    INT_MAX,
    Joined,
    checked_int,
    checked_uint,
    divide,
    native,
    to_double,
)
from stageflow.cel.equality import equal
from stageflow.cel.errors import ErrorValue
from stageflow.cel.functions.table import FLAT, METERED, define, overload
from stageflow.values import MISSING, SCALARS, FrozenList, GrownList

Binary = Callable[[Any, Any], Any]

ORDERINGS: Final = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@overload("+(int, int)", FLAT)
def _add(a: int, b: int) -> int:
    total = a + b
    return total if total.bit_length() < 64 else checked_int(total)


@overload("-(int, int)", FLAT)
def _subtract(a: int, b: int) -> int:
    difference = a - b
    return difference if difference.bit_length() < 64 else checked_int(difference)


# A host's int may have any length, and these take quadratic time, so operands are checked too.
@overload("*(int, int)", FLAT)
def _multiply(a: int, b: int) -> int:
    if a.bit_length() + b.bit_length() < 64:
        return a * b
    return checked_int(checked_int(a) * checked_int(b))


@overload("/(int, int)", FLAT)
def _quotient(a: int, b: int) -> int:
    if 0 <= a <= INT_MAX and b > 0:
        return a // b
    return checked_int(divide(checked_int(a), _divisor(b)))


@overload("%(int, int)", FLAT)
def _remainder(a: int, b: int) -> int:
    if 0 <= a <= INT_MAX and b > 0:
        return a % b
    return a - b * _quotient(a, b)


def _divisor(number: int) -> int:
    if not number:
        raise ErrorValue("division by zero")
    return number


def _divide_doubles(a: float, b: float) -> float:
    if b:
        return a / b
    return nan if not a or isnan(a) else copysign(inf, a) * copysign(1, b)


def _as_doubles(apply: Binary) -> Binary:
    return lambda a, b: apply(to_double(a), to_double(b))


def _unsigned(apply: Binary) -> Binary:
    return lambda a, b: checked_uint(apply(checked_uint(a), checked_uint(b)))


define("!(bool)", FLAT, operator.not_)
define("-(int)", FLAT, lambda a: checked_int(-a))
define("-(double)", FLAT, operator.neg)
define("/(uint, uint)", 20, _unsigned(lambda a, b: a // _divisor(b)))
define("%(uint, uint)", 20, _unsigned(lambda a, b: a % _divisor(b)))

_ARITHMETIC: Final[dict[str, Binary]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
for _symbol, _apply in _ARITHMETIC.items():
    define(f"{_symbol}(uint, uint)", 20, _unsigned(_apply))
for _symbol, _apply in {**_ARITHMETIC, "/": _divide_doubles}.items():
    define(f"{_symbol}(double, double)", FLAT, _apply)
    # Not in CEL. JSON does not tell 10 from 10.0, so a graph's author cannot either.
    define(f"{_symbol}(int, double)", FLAT, _as_doubles(_apply))
    define(f"{_symbol}(double, int)", FLAT, _as_doubles(_apply))

for _symbol, _apply in {**ORDERINGS, "==": operator.eq, "!=": operator.ne}.items():
    define(f"{_symbol}(int|uint, int|uint)", FLAT, _apply)
    define(f"{_symbol}(double, double)", FLAT, _apply)
    define(f"{_symbol}(bool, bool)", FLAT, _apply)
    define(f"{_symbol}(int|uint, double)", FLAT, _as_doubles(_apply))
    define(f"{_symbol}(double, int|uint)", FLAT, _as_doubles(_apply))

for _symbol, _apply in ORDERINGS.items():
    define(f"{_symbol}(string, string)", lambda a, b: min(len(a), len(b)) // 32, _apply)
    define(f"{_symbol}(bytes, bytes)", lambda a, b: min(comparing(a), comparing(b)), _apply)


@overload("==(string, string)", METERED)
def _same_text(run: Evaluation, a: str, b: str) -> bool:
    if len(b) > 127 and len(a) == len(b):
        run.charge(comparing(b))
    return a == b


define("!=(string, string)", METERED, lambda run, a, b: not _same_text(run, a, b))
define("==(any, null_type)", FLAT, operator.is_)
define("!=(any, null_type)", FLAT, operator.is_not)
define("==(any, any)", METERED, equal)
define("!=(any, any)", METERED, lambda run, a, b: not equal(run, a, b))


@overload("in(any, list)", METERED)
def _in_list(run: Evaluation, wanted: Any, members: Sequence[Any]) -> bool:
    run.charge(8 + len(members))
    wanted = native(run, wanted)
    # Python's own search is right only where it can meet no host object, and no 1 == True.
    if type(wanted) is str and SCALARS.issuperset(map(type, members)):
        run.charge(len(members) * comparing(wanted))
        return wanted in members
    for member in members:
        run.charge(8)
        if equal(run, wanted, member):
            return True
    return False


@overload("in(any, map|view)", METERED)
def _in_map(run: Evaluation, key: Any, container: Any) -> bool:
    run.charge(4)
    return get(run, container, native(run, key)) is not MISSING


def _joining_text(a: str | bytes, b: str | bytes) -> int:
    return 4 + (len(a) + len(b)) * max(width(a), width(b)) // BYTES_PER_UNIT


define("+(string, string)", _joining_text, operator.add)
define("+(bytes, bytes)", _joining_text, operator.add)


@overload("+(list|grown, list)", lambda a, b: 4 + (len(a) + len(b)) // 2)
def _join_lists(a: Any, b: list[Any]) -> list[Any] | Joined:
    return Joined(a, b) if type(a) in (FrozenList, GrownList) else [*a, *b]


@overload("+(joined, list)", lambda a, b: 8 + len(a.head) // 2 + len(a.tail) + len(b))
def _join_more(a: Joined, b: Sequence[Any]) -> Joined:
    return Joined(a.head, [*a.tail, *b])


define("size(string|bytes|list|map)", FLAT, len)
define("<string|bytes|list|map>.size()", FLAT, len)
define("size(grown)", FLAT, len)
define("<grown>.size()", FLAT, len)
