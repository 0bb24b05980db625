"""Deep equality, charged as it goes and without recursion."""

from collections.abc import Iterator
from typing import Any, Final

from stageflow.cel.access import get
from stageflow.cel.cost import Evaluation, comparing
from stageflow.cel.datatypes import (
    DICTS,
    KINDS,
    LISTS,
    NUMBERS,
    Duration,
    Optional,
    Timestamp,
    entries,
    native,
    to_double,
)
from stageflow.cel.errors import ErrorValue
from stageflow.values import MISSING

Pairs = Iterator[tuple[Any, Any]]

_SIMPLE: Final = frozenset({int, float, bool, type(None)})


def equal(run: Evaluation, left: Any, right: Any) -> bool:
    """CEL's `==`. The same list on both sides is walked all the same: it may hold a NaN."""
    verdict = _compare(run, left, right)
    if isinstance(verdict, bool):
        return verdict
    stack = [verdict]
    while stack:
        for a, b in stack[-1]:
            verdict = _compare(run, a, b)
            if verdict is False:
                return False
            if verdict is not True:
                stack.append(verdict)
                break
        else:
            stack.pop()
    return True


def _compare(run: Evaluation, a: Any, b: Any) -> bool | Pairs:
    """The answer, or the pairs of members on which it depends."""
    if type(a) is type(b) and type(a) in _SIMPLE:
        return a == b  # type: ignore[no-any-return]
    if type(a) not in KINDS or type(b) not in KINDS:
        if a is MISSING or b is MISSING:
            return a is b
        a, b = native(run, a), native(run, b)
    cls, other = type(a), type(b)
    if cls in LISTS:
        return other in LISTS and len(a) == len(b) and _members(run, a, b)
    if cls in DICTS:
        return other in DICTS and len(a) == len(b) and _values(run, a, b)
    if cls is not other:
        return cls in NUMBERS and other in NUMBERS and _same_number(a, b)
    if cls is Optional:
        return _members(run, [a.value], [b.value])
    if cls is Timestamp or cls is Duration:
        a, b = a.nanos, b.nanos
    elif cls is str or cls is bytes:
        run.charge(comparing(a) if len(a) == len(b) else 0)
    elif cls not in KINDS:
        # Calling its `__eq__` has no bound, and "false" might not be the truth.
        if a is not b and any("__eq__" in vars(base) for base in cls.__mro__[:-1]):
            raise ErrorValue("cannot compare two host objects of the class {}", cls.__name__)
        return a is b
    return a == b  # type: ignore[no-any-return]


def _members(run: Evaluation, a: Any, b: Any) -> Pairs:
    run.charge(20 + 6 * len(a))
    return zip(a, b, strict=True)


def _values(run: Evaluation, a: dict[Any, Any], b: dict[Any, Any]) -> Pairs:
    run.charge(40 + 16 * len(a))
    return ((value, get(run, b, native(run, key))) for key, value in entries(a))


def _same_number(a: float, b: float) -> bool:
    if type(a) is float or type(b) is float:
        return to_double(a) == to_double(b)
    return a == b
