"""Read-only containers, and the way into and out of them."""

from datetime import datetime, timedelta
from math import inf
from typing import Any, Final, NoReturn

from stageflow.exceptions import BudgetExceeded, NestingError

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
    """A dict of frozen values. Only this package builds one."""

    __slots__ = ("depth", "footprint", "passed", "size")
    depth: int
    size: int
    """Bytes as JSON, or 0 until someone asks."""
    footprint: int
    """Bytes in memory, or 0 until someone asks."""
    passed: Any
    """What the type checker remembers of its first members. Unset until it has read them."""


class FrozenList(list[Any]):
    """A list of frozen values. Only this package builds one. Its copies are plain lists."""

    __slots__ = ("depth", "footprint", "passed", "size")
    depth: int
    size: int
    footprint: int
    passed: Any
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class GrownList:
    """A frozen list kept as an earlier list and what was added, so that adding copies neither.

    Only frames, expressions and a few built-in stages hold one, and never inside a frozen value.
    Everything else gets `whole()`, which is also what `freeze` gives.
    """

    __slots__ = ("depth", "footprint", "length", "parts", "passed", "size")
    depth: int
    size: int
    footprint: int
    passed: Any

    def __init__(self, earlier: "FrozenList | GrownList", added: list[Any]) -> None:
        self.parts = earlier, added
        """One pair, since `whole` replaces both, perhaps on a host's thread."""
        self.length = len(earlier) + len(added)

    def __len__(self) -> int:
        return self.length

    def since(self, start: int) -> list[Any]:
        """The members from the position `start` on, in time that follows their number."""
        pieces: list[list[Any]] = []
        rest: FrozenList | GrownList = self
        while isinstance(rest, GrownList) and rest.length > start:
            rest, added = rest.parts
            pieces.append(added[max(start - len(rest), 0) :])
        members = rest[start:] if isinstance(rest, FrozenList) else []
        for piece in reversed(pieces):
            members += piece
        return members

    def whole(self) -> FrozenList:
        """The list itself, which is put together once."""
        whole, added = self.parts
        if added or not isinstance(whole, FrozenList):
            whole = FrozenList(self.since(0))
            whole.depth, whole.size, whole.footprint = self.depth, self.size, self.footprint
            if hasattr(self, "passed"):
                whole.passed = self.passed
            self.parts = whole, []
        return whole


class Holder:
    """A mapping that may hold grown lists. Its ordinary reads give each of them whole."""

    __slots__ = ()

    def held(self, name: str) -> Any:
        """`self[name]`, which may be a `GrownList`."""
        raise NotImplementedError


SCALARS: Final = frozenset({str, int, float, bool, type(None), bytes, datetime, timedelta})
FROZEN: Final = SCALARS | {FrozenList, FrozenDict}
"""The types that `freeze` has nothing to do for."""
HELD: Final = FROZEN | {GrownList}
"""The types that a `Holder` keeps as they are."""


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
            if type(value) is GrownList:
                return value.whole()
            return bytes(value) if isinstance(value, (bytearray, memoryview)) else value
        if not value and level <= MAX_DEPTH:
            return _EMPTY_DICT if isinstance(value, dict) else _EMPTY_LIST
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
                if type(member) in CONTAINERS and member.depth > depth:
                    depth = member.depth
            if depth >= MAX_DEPTH:
                raise _too_deep()
        frozen.depth = depth + 1
        frozen.size = frozen.footprint = 0
        self.done[id(value)] = frozen
        return frozen


CONTAINERS: Final = frozenset({FrozenList, FrozenDict})


def _too_deep() -> NestingError:
    return NestingError(f"a value nests more than {MAX_DEPTH} levels deep, or contains itself")


def assemble(members: list[Any] | dict[Any, Any], depth: int, size: int) -> Any:
    """Freeze a container of frozen values unread. The caller knows its depth, and its size or 0."""
    frozen = FrozenDict(members) if isinstance(members, dict) else FrozenList(members)
    frozen.depth, frozen.size, frozen.footprint = depth, size, 0
    return frozen


_EMPTY_DICT: Final = assemble({}, 1, 0)
_EMPTY_LIST: Final = assemble([], 1, 0)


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
        return thaw(value.whole()) if type(value) is GrownList else value
    is_flat = type(value) is FrozenList and value.depth == 1
    return [*value] if is_flat else list(map(thaw, value))


def collected(values: list[Any], size: int) -> FrozenList:
    """`values`, frozen, when their size as JSON is already known or else 0."""
    frozen: FrozenList = freeze(values)
    frozen.size = size
    return frozen


def type_name(value: Any) -> str:
    """What messages call the type of `value`."""
    if isinstance(value, (list, GrownList, dict)):
        return "dict" if isinstance(value, dict) else "list"
    return "null" if value is None else type(value).__name__
