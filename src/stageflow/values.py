"""The values that frames hold: frozen on the way in, sized on demand, copied on the way out.

A frozen container can be shared by any number of frames, and remembers its depth and its size.
That one idea gives isolation, constant-time passing and an incremental `frame_bytes`.
"""

from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice
from json.encoder import encode_basestring
from math import inf, isfinite, log10
from typing import Any, Final, NoReturn, TypeVar

from stageflow.exceptions import BudgetExceeded, NestingError

_T = TypeVar("_T")

MAX_DEPTH: Final = 200

MISSING: Final[Any] = object()
"""Stands for "no value", where `None` is a value."""


def _refuse(self: object, *args: object, **kwargs: object) -> NoReturn:
    raise TypeError("this value is read-only; change a copy, such as get_arguments() returns")


class ReadOnlyDict(dict[Any, Any]):
    """A dict that cannot be changed. Its copies are plain dicts."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenDict(ReadOnlyDict):
    """A dict of frozen values. Only this module builds one."""

    __slots__ = ("depth", "passed", "size")
    depth: int
    size: int
    """Bytes as JSON, or 0 until someone asks."""
    passed: tuple[object, int]
    """The last declared type that it fitted, and its length then. Unset until one has."""


class FrozenList(list[Any]):
    """A list of frozen values. Only this module builds one. Its copies are plain lists."""

    __slots__ = ("depth", "passed", "size")
    depth: int
    size: int
    passed: tuple[object, int]
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


SCALARS: Final = frozenset({str, int, float, bool, type(None), bytes, datetime, timedelta})
FROZEN: Final = SCALARS | {FrozenList, FrozenDict}
"""The types that `freeze` has nothing to do for."""


def freeze(value: Any, limit: float = inf) -> Any:
    """A read-only copy of `value`. Host objects pass through untouched.

    A value with more members than `limit` has bytes is refused before the rest is copied.
    """
    return value if type(value) in FROZEN else _Freezer(limit).freeze(value, 1)


class _Freezer:
    __slots__ = ("done", "limit", "members")

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.members = 0
        # By identity, so that a chain of [x, x] costs its length and not its expansion.
        self.done: dict[int, Any] = {}

    def freeze(self, value: Any, level: int) -> Any:
        if not isinstance(value, (dict, list, tuple)):
            return bytes(value) if isinstance(value, bytearray) else value
        frozen: Any = self.done.get(id(value))
        if frozen is not None:
            return frozen
        self.members += len(value)
        if self.members > self.limit:
            raise BudgetExceeded("frame_bytes", self.limit, self.members)
        if level > MAX_DEPTH:
            raise _too_deep()

        is_dict = isinstance(value, dict)
        frozen = FrozenDict(value) if is_dict else FrozenList(value)
        depth = 0
        if not SCALARS.issuperset(map(type, frozen.values() if is_dict else frozen)):
            put: Any = dict.__setitem__ if is_dict else list.__setitem__
            for key, member in frozen.items() if is_dict else enumerate(frozen):
                if type(member) not in FROZEN:
                    member = self.freeze(member, level + 1)
                    put(frozen, key, member)
                if type(member) in _CONTAINERS and member.depth > depth:
                    depth = member.depth
            if depth >= MAX_DEPTH:
                raise _too_deep()
        frozen.depth = depth + 1
        frozen.size = 0
        self.done[id(value)] = frozen
        return frozen


_CONTAINERS: Final = frozenset({FrozenList, FrozenDict})


def _too_deep() -> NestingError:
    return NestingError(f"a value nests more than {MAX_DEPTH} levels deep, or contains itself")


def concat(head: FrozenList, tail: FrozenList) -> FrozenList:
    """`head + tail`, frozen, without looking at the members of `head` again."""
    joined = FrozenList(head)
    list.extend(joined, tail)
    joined.depth = max(head.depth, tail.depth)
    joined.size = head.size + json_size(tail) - 1 if head.size and head and tail else 0
    if hasattr(head, "passed"):
        joined.passed = head.passed
    return joined


def assemble(members: list[Any] | dict[Any, Any], depth: int, size: int) -> Any:
    """Freeze a container of frozen values unread. The caller knows its depth, and its size or 0."""
    frozen = FrozenDict(members) if isinstance(members, dict) else FrozenList(members)
    frozen.depth, frozen.size = depth, size
    return frozen


def thaw(value: Any) -> Any:
    """A plain copy of a frozen value, free to change."""
    if isinstance(value, dict):
        fields = {**value}
        if type(value) is FrozenDict and value.depth == 1:
            return fields
        for key, member in value.items():
            if type(member) not in SCALARS:
                fields[key] = thaw(member)
        return fields
    if not isinstance(value, list):
        return value
    is_flat = type(value) is FrozenList and value.depth == 1
    return [*value] if is_flat else list(map(thaw, value))


def collected(values: list[Any], size: int) -> FrozenList:
    """`values`, frozen, when their size as JSON is already known or else 0."""
    frozen: FrozenList = freeze(values)
    frozen.size = size
    return frozen


def to_json(value: Any) -> Any:
    """`value` in JSON's own types, as clients see it and as `json_size` measures it.

    Bytes become base64, timestamps ISO 8601, durations `"1.5s"`, NaN and the infinities null,
    and a host object its class name in angle brackets.
    """
    if isinstance(value, Mapping):
        return dict(zip(map(_key_text, value), map(to_json, value.values()), strict=True))
    if isinstance(value, (list, tuple)):
        return list(map(to_json, value))
    if isinstance(value, float):
        return value if isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    return f"<{type(value).__name__}>"


def _key_text(key: Any) -> str:
    if isinstance(key, bool):
        return "true" if key else "false"
    return key if isinstance(key, str) else str(to_json(key))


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
    if kind in _CONTAINERS:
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
    if isinstance(value, int):
        return json_size(int(value))
    return json_size(str.__str__(value) if isinstance(value, str) else _opaque(value), limit)


_LONG_TEXT: Final = 2_000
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
        entry = known.pop(id(text), None) or (text, json_size(text))
        if len(known) >= 16:
            del known[next(iter(known))]
        known[id(text)] = entry
        return entry[1]


def _opaque(value: Any) -> Any:
    known = isinstance(value, (datetime, timedelta))
    return to_json(value) if known else f"<{type(value).__name__}>"


def _container_size(value: FrozenList | FrozenDict, limit: float, sizer: Sizer | None) -> int:
    size = 1 + (len(value) or 1)  # the brackets and the commas
    if isinstance(value, dict):
        size += len(value)
        for key, member in value.items() if sizer is None else sizer.over(value.items()):
            size += json_size(key if type(key) is str else _key_text(key), limit)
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


def type_name(value: Any) -> str:
    """What messages call the type of `value`."""
    if isinstance(value, (list, dict)):
        return "list" if isinstance(value, list) else "dict"
    return "null" if value is None else type(value).__name__
