"""CEL's values, and how Python's are read as them.

Everything here goes by `type(value)`. Even `isinstance` would read an attribute of a host object.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from numbers import Number
from operator import getitem
from typing import Any, Final

from stageflow.cel.cost import Evaluation, copying
from stageflow.cel.errors import ErrorValue
from stageflow.values import (
    MISSING,
    FrozenDict,
    FrozenList,
    GrownList,
    Holder,
    ReadOnlyDict,
    freeze,
    is_textual,
)

INT_MIN: Final = -(2**63)
INT_MAX: Final = 2**63 - 1
UINT_MAX: Final = 2**64 - 1

EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND: Final = timedelta(microseconds=1)


class UInt(int):
    """An unsigned integer, as `1u` gives."""

    __slots__ = ()


class Type:
    """A type as a value, as `type(1)` gives. `str()` is its name."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name: Final = name

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Type({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is Type and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)


# The classes below live only inside an evaluation: `results.export` converts or refuses them.


class Duration:
    """CEL counts nanoseconds, which `timedelta` cannot."""

    __slots__ = ("nanos",)

    def __init__(self, nanos: int) -> None:
        self.nanos = nanos

    def to_python(self) -> timedelta:
        return _MICROSECOND * divide(self.nanos, 1000)


class Timestamp:
    """Nanoseconds since 1970."""

    __slots__ = ("nanos",)

    def __init__(self, nanos: int) -> None:
        self.nanos = nanos

    def to_python(self) -> datetime:
        return EPOCH + _MICROSECOND * (self.nanos // 1000)


class Optional:
    """A value, or `MISSING`."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


NONE: Final = Optional(MISSING)


class View:
    """A binding that is a `Mapping`. Keys are read through it; any other use copies it."""

    __slots__ = ("mapping", "read")

    def __init__(self, mapping: Mapping[Any, Any]) -> None:
        self.mapping = mapping
        self.read = reader(type(mapping))


def reader(mapping_class: Any) -> Callable[[Any, Any], Any]:
    """What reads a key from such a mapping, and leaves a grown list as it is."""
    return mapping_class.held if issubclass(mapping_class, Holder) else getitem


class Joined:
    """`head + tail`, not yet copied, so that as a result it can keep what `head` remembers."""

    __slots__ = ("head", "members", "tail")

    def __init__(self, head: FrozenList | GrownList, tail: list[Any] | tuple[Any, ...]) -> None:
        self.head = head
        self.tail = tail
        self.members: list[Any] | None = None


class ExactKey:
    """Stands for `true`, `false`, `1` or `0` as a key, since a dict takes `True` for `1`."""

    __slots__ = ("value",)

    def __init__(self, value: int) -> None:
        self.value = value

    def __hash__(self) -> int:
        return int(self.value)

    def __eq__(self, other: object) -> bool:
        kinds = (bool,) if type(self.value) is bool else (int, UInt, float)
        return other is self or (type(other) in kinds and other == self.value)


BOOL_KEYS: Final = (ExactKey(False), ExactKey(True))
BIT_KEYS: Final = (ExactKey(0), ExactKey(1))

DICTS: Final = frozenset({dict, FrozenDict, ReadOnlyDict})
LISTS: Final = frozenset({list, FrozenList, tuple})
INTEGERS: Final = frozenset({int, UInt})
NUMBERS: Final = INTEGERS | {float}

KINDS: Final[dict[type, str]] = {
    type(None): "null_type",
    bool: "bool",
    int: "int",
    UInt: "uint",
    float: "double",
    str: "string",
    bytes: "bytes",
    Timestamp: "timestamp",
    Duration: "duration",
    Type: "type",
    Optional: "optional_type",
    **dict.fromkeys(LISTS, "list"),
    **dict.fromkeys(DICTS, "map"),
}
"""The classes that functions work on, and what signatures call them."""

_FULL_NAMES: Final = {
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
}
TYPE_OF_KIND: Final = {kind: Type(_FULL_NAMES.get(kind, kind)) for kind in KINDS.values()}
TYPES: Final = {value.name: value for value in TYPE_OF_KIND.values()}


def entries(container: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    for key, value in container.items():
        yield key.value if type(key) is ExactKey else key, value


def kind_of(value: Any) -> str:
    """What messages call the type of a value that has been through `native`."""
    return KINDS.get(type(value), "host object")


def native(run: Evaluation, value: Any) -> Any:
    """`value` as one of the classes in `KINDS`. A host object comes back as it is."""
    cls = type(value)
    if cls in KINDS:
        return value
    if cls is GrownList:  # free, since how a list is kept must not show in the cost
        return value.whole()
    run.charge(30)
    if cls is Joined:
        if value.members is None:  # `+` has paid for this copy
            value.members = [*freeze(value.head), *value.tail]
        return value.members
    if cls is View:
        return _copy_of(run, value.mapping)
    if issubclass(cls, datetime):
        return _timestamp(value)
    if issubclass(cls, timedelta):
        return Duration(timedelta.__floordiv__(value, _MICROSECOND) * 1000)
    if cls is date:
        return _timestamp(datetime.combine(value, time()))
    if cls is time or is_textual(cls):
        run.charge(60 + len(text := str(value)))
        return float(text.replace("sNaN", "NaN")) if issubclass(cls, Number) else text
    return _as_base_class(run, value)


def _copy_of(run: Evaluation, binding: Mapping[Any, Any]) -> dict[Any, Any]:
    """Made once: a frame with many removed or hidden variables is slower to list than its size."""
    if not hasattr(run, "copies"):
        run.copies = {}
    known = run.copies.get(id(binding))
    run.charge(6 * len(binding if known is None else known[1]))
    if known is None:
        known = run.copies[id(binding)] = binding, dict(binding)
    return known[1]


def _timestamp(moment: datetime) -> Timestamp:
    # A datetime without a zone is UTC, so that a result never depends on the machine.
    epoch = EPOCH.replace(tzinfo=None) if datetime.utcoffset(moment) is None else EPOCH
    return checked_timestamp(datetime.__sub__(moment, epoch) // _MICROSECOND * 1000)


def _as_base_class(run: Evaluation, value: Any) -> Any:
    """An enum member, a named tuple and the like, read without calling a method of its own."""
    base: Any = next((base for base in _COPIES if issubclass(type(value), base)), None)
    if base is None:
        return value
    copy = _COPIES[base](value)
    if base is not int and base is not float:
        run.charge(copying(copy) if isinstance(copy, (str, bytes)) else 3 * len(copy))
    return copy


_COPIES: Final[dict[type, Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    list: list.copy,
    tuple: lambda value: list(tuple.__iter__(value)),
    dict: lambda value: dict(dict.items(value)),
}


def divide(dividend: int, divisor: int) -> int:
    """Integer division that rounds toward zero."""
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def checked_int(number: int) -> int:
    if INT_MIN <= number <= INT_MAX:
        return number
    raise ErrorValue("integer overflow")


def checked_uint(number: int) -> UInt:
    if 0 <= number <= UINT_MAX:
        return UInt(number)
    raise ErrorValue("unsigned integer overflow")


def checked_duration(nanos: int) -> Duration:
    if INT_MIN <= nanos <= INT_MAX:
        return Duration(nanos)
    raise ErrorValue("a duration is at most about 292 years")


def checked_timestamp(nanos: int) -> Timestamp:
    if -62_135_596_800 * 10**9 <= nanos < 253_402_300_800 * 10**9:
        return Timestamp(nanos)
    raise ErrorValue("a timestamp must lie in the years 1 to 9999")


def to_double(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        raise ErrorValue("integer overflow") from None
