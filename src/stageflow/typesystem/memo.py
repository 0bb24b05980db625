"""What a frozen container remembers of its checks, so that it is not walked again.

Its `passed` maps a shape (the type of its members, or a structure) to how many of its first
members are known to fit that shape. A longer container that begins with it can therefore share it.
"""

from collections.abc import Mapping
from typing import Any, Final

from stageflow.typesystem.structure import Structure
from stageflow.values import FrozenDict, FrozenList, GrownList

_MOST_SHAPES: Final = 32
_NOTHING: Final[Mapping[object, int]] = {}
_FROZEN: Final = (FrozenList, FrozenDict, GrownList)


def recall(value: Any) -> Mapping[object, int]:
    return getattr(value, "passed", _NOTHING) if type(value) in _FROZEN else _NOTHING


def remember(value: Any, shape: object) -> None:
    """All the members of `value` fit `shape`."""
    if type(value) in _FROZEN:
        passed = {**recall(value), shape: len(value)}  # a copy, since others may share it
        if len(passed) > _MOST_SHAPES:
            del passed[next(iter(passed))]
        value.passed = passed


def inherit(result: Any, source: Any, count: int) -> None:
    """The first `count` members of `result` are members of `source`, and fit what those do."""
    if passed := recall(source):
        result.passed = {
            shape: count
            for shape, fitted in passed.items()
            if fitted == len(source) and not (isinstance(shape, Structure) and shape.fields)
        }
