"""How large a frozen value is, as JSON and in memory. A container remembers both."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from json.encoder import encode_basestring
from math import inf, isfinite, log10
from typing import Any, Final, TypeVar

from stageflow.values.encoding import key_text, object_text
from stageflow.values.frozen import CONTAINERS, FrozenDict, FrozenList, GrownList

_T = TypeVar("_T")

CONTAINER_BYTES: Final = 200
_MEMBER_BYTES: Final = 40
_OTHER_BYTES: Final = 400
"""What a value that JSON lacks, such as a timestamp, becomes on its way to a store."""


def json_size(value: Any, limit: float = inf, sizer: "Sizer | None" = None) -> int:
    """The UTF-8 length of a frozen value as compact JSON.

    Counting stops once it passes `limit`, so an answer above `limit` is a lower bound.
    """
    kind = type(value)
    if kind is int:
        try:
            return len(f"{value}")
        except ValueError:  # Python refuses to print thousands of digits
            return int(log10(abs(value))) + 1 + int(value < 0)
    if kind is str:
        if len(value) > limit:
            return len(value) + 2
        if sizer is not None and len(value) > _LONG_TEXT:
            return sizer.size_of(value)
        text = encode_basestring(value)
        return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))
    if kind in CONTAINERS:
        size: int = value.size or _container_size(value, limit, sizer)
        return size
    if value is None or value is True:
        return 4
    if value is False:
        return 5
    if isinstance(value, float):
        return len(float.__repr__(value)) if isfinite(value) else 4
    if isinstance(value, bytes):
        return (len(value) + 2) // 3 * 4 + 2
    if kind is GrownList:
        size = value.size or json_size(value.whole(), limit, sizer)
        value.size = size if size <= limit else value.size
        return size
    if isinstance(value, int):
        return json_size(int(value))
    return json_size(str.__str__(value) if isinstance(value, str) else object_text(value), limit)


_LONG_TEXT: Final = 2_000
_KNOWN_BYTES: Final = 1_000_000
"""Beside the newest. Knowing a text keeps it in memory, where nobody counts it."""
_STRIDE: Final = 4_096


class Pulse:
    """Lets a walk over a large value be cut short: it calls `interrupt`, which may raise."""

    __slots__ = ("_interrupt", "_walked")

    def __init__(self, interrupt: Callable[[], object] | None) -> None:
        self._interrupt = interrupt
        self._walked = 0

    def over(self, members: Collection[_T]) -> Iterable[_T]:
        self._walked += len(members)
        if self._walked < _STRIDE or self._interrupt is None:
            return members
        self._walked = 0
        return self._in_strides(iter(members), self._interrupt)

    @staticmethod
    def _in_strides(members: Iterator[_T], interrupt: Callable[[], object]) -> Iterator[_T]:
        while stride := list(islice(members, _STRIDE)):
            interrupt()
            yield from stride


class Sizer(Pulse):
    """Also knows the last few long strings, which cannot remember their sizes as containers do."""

    __slots__ = ("_known",)

    def __init__(self, interrupt: Callable[[], object] | None) -> None:
        super().__init__(interrupt)
        self._known: dict[int, tuple[str, int]] = {}

    def size_of(self, text: str) -> int:
        known = self._known
        if (entry := known.pop(id(text), None)) is None:
            entry = text, self._measure(text)
            while len(known) >= 16 or sum(size for _, size in known.values()) > _KNOWN_BYTES:
                del known[next(iter(known))]
        known[id(text)] = entry
        return entry[1]

    def _measure(self, text: str) -> int:
        """A text that is grown in a loop begins with a known one, and comparing is far quicker."""
        for earlier, size in reversed(self._known.values()):
            if text.startswith(earlier):
                return size + json_size(text[len(earlier) :]) - len('""')
        return json_size(text)


def _container_size(value: FrozenList | FrozenDict, limit: float, sizer: Sizer | None) -> int:
    size = 1 + (len(value) or 1)  # the brackets and the commas
    if isinstance(value, dict):
        size += len(value)
        for key, member in value.items() if sizer is None else sizer.over(value.items()):
            size += json_size(key if type(key) is str else key_text(key), limit)
            size += json_size(member, limit - size, sizer)
            if size > limit:
                return size
    else:
        for member in value if sizer is None else sizer.over(value):
            size += json_size(member, limit - size, sizer)
            if size > limit:
                return size
    value.size = size
    return size


def footprint(value: Any, limit: float = inf, sizer: Pulse | None = None) -> int:
    """About the bytes of memory that a plain copy of a frozen value takes, with nothing shared.

    Counting stops once it passes `limit`, so an answer above `limit` is a lower bound.
    """
    kind = type(value)
    if kind is str:
        return len(value) if value.isascii() else 4 * len(value)  # the widest that it can be
    if kind in CONTAINERS:
        known: int = value.footprint or _container_footprint(value, limit, sizer)
        return known
    if kind is GrownList:
        known = value.footprint or footprint(value.whole(), limit, sizer)
        value.footprint = known if known <= limit else value.footprint
        return known
    if kind is int:
        return int(value.bit_length()) >> 6 << 5  # past 64 bits, about its digits
    if value is None or kind is bool or (kind is float and isfinite(value)):
        return 0
    return _OTHER_BYTES + (len(value) if isinstance(value, (str, bytes)) else 0)


def _container_footprint(value: FrozenList | FrozenDict, limit: float, sizer: Pulse | None) -> int:
    total = CONTAINER_BYTES
    for members in (value.keys(), value.values()) if isinstance(value, dict) else (value,):
        total += _MEMBER_BYTES * len(members)
        for member in members if sizer is None else sizer.over(members):
            if total > limit:
                return total
            total += footprint(member, limit - total, sizer)
    if total <= limit:
        value.footprint = total
    return total
