"""Reading variables, fields, keys and indexes, and putting keys into a new map."""

from collections.abc import Callable, Mapping
from typing import Any, Final

from msgspec import Struct

from stageflow.cel.cost import NOW, Code, Evaluation, comparing
from stageflow.cel.datatypes import (
    BIT_KEYS,
    BOOL_KEYS,
    DICTS,
    INTEGERS,
    KINDS,
    LISTS,
    NONE,
    NUMBERS,
    TYPES,
    Optional,
    View,
    kind_of,
    native,
    reader,
)
from stageflow.cel.errors import ErrorValue, MissingKey, UnknownName
from stageflow.cel.holders import Dotted, Where
from stageflow.values import MISSING, GrownList

_RECENT: Final = 16
"""The last members of a grown list, which are read without putting it together."""


class Operation(Struct, gc=False):
    """Its one method is `Code`. A closure is several objects, and much slower to make."""


class Constant(Operation):
    value: Any

    def read(self, run: Evaluation) -> Any:
        return self.value


class Binding(Operation):
    """A name with no field."""

    path: list[str]

    def read(self, run: Evaluation) -> Any:
        return _resolve(run, self.path)


class Variable(Operation):
    """`name.field.field`, the commonest thing that an expression does."""

    path: list[str]
    seen: tuple[type, Callable[[Any, Any], Any]] = (dict, reader(dict))
    """The last class seen, and how to read it: asking `Mapping` costs more than the read."""

    def read(self, run: Evaluation) -> Any:
        path = self.path
        try:
            root = run.bindings[path[0]]
        except KeyError:
            root = None
        mapping_class, read_key = self.seen
        if type(root) is not mapping_class:
            if not issubclass(type(root), Mapping):
                return _resolve(run, path)
            self.seen = _, read_key = type(root), reader(type(root))
        try:
            value = read_key(root, path[1])
        except KeyError:
            raise MissingKey(path[1], root, Dotted(path, 1)) from None
        return value if len(path) == 2 else _select(run, value, path, 2)


def now(run: Evaluation) -> Any:
    """`now()`. The caller reads the clock, so that it can give a resumed run the same time."""
    if NOW not in run.bindings:
        raise ErrorValue("now() is not available here")
    return native(run, run.bindings[NOW])


class Path(Operation):
    """`target.field.field`, where the target is anything but a binding."""

    target: Code
    path: list[Any]
    """What messages call the target, and then the fields."""

    def read(self, run: Evaluation) -> Any:
        return _select(run, self.target(run), self.path, 1)


class Indexing(Operation):
    look_up: Callable[[Evaluation, Any, Any, Where], Any]
    target: Code
    key: Code
    where: Where

    def read(self, run: Evaluation) -> Any:
        return self.look_up(run, self.target(run), self.key(run), self.where)


class Presence(Operation):
    """`has(target.field)`."""

    target: Code
    field: str
    where: Where

    def test(self, run: Evaluation) -> bool:
        return index_optional(run, self.target(run), self.field, self.where).value is not MISSING


def _resolve(run: Evaluation, path: list[str]) -> Any:
    value, used = run.bindings.get(path[0], MISSING), 1
    if value is MISSING:
        value, used = _qualified(run, path)
    if type(value) not in KINDS and issubclass(type(value), Mapping):
        value = View(value)
    return _select(run, value, path, used)


def _qualified(run: Evaluation, path: list[str]) -> tuple[Any, int]:
    """The binding or type with the longest dotted name that fits, and the parts in that name."""
    run.charge(len(path) * (20 + sum(map(len, path)) // 4))
    for used in range(len(path), 0, -1):
        dotted = ".".join(path[:used])
        value = run.bindings.get(dotted, TYPES.get(dotted, MISSING))
        if value is not MISSING:
            return value, used
    raise UnknownName("variable", path[0], run.bindings)


def _select(run: Evaluation, value: Any, path: list[Any], place: int) -> Any:
    """Read the fields of `path` in turn, from the one at `place` on."""
    while place < len(path):
        field = path[place]
        if type(value) in DICTS and field in value:
            value = value[field]
        else:
            value = index(run, value, field, Dotted(path, place))
        place += 1
    return value


def index(run: Evaluation, container: Any, key: Any, where: Where) -> Any:
    """`container[key]`."""
    if type(container) is Optional:
        return index_optional(run, container, key, where)
    value = find(run, container, key, where)
    if value is not MISSING:
        return value
    key = native(run, key)
    container = container.mapping if type(container) is View else native(run, container)
    if type(container) in LISTS:
        raise ErrorValue("no index {} in {}, whose size is {}", key, where, len(container))
    raise MissingKey(key, container, where)


def index_optional(run: Evaluation, container: Any, key: Any, where: Where) -> Optional:
    """`container[?key]` and `container.?field`."""
    run.charge(5)
    if type(container) is Optional:
        container = container.value
        if container is MISSING:
            return NONE
    return Optional(find(run, container, key, where))


def find(run: Evaluation, container: Any, key: Any, where: Where) -> Any:
    """The member of a list or a map, or `MISSING`."""
    if (
        type(container) is GrownList
        and type(key) is int
        and 0 <= key < len(container) <= key + _RECENT
    ):
        return container.since(key)[0]
    if type(container) is not View:
        container = native(run, container)
    key = native(run, key)
    if type(container) in LISTS:
        if type(key) in INTEGERS or (type(key) is float and key.is_integer()):
            return container[int(key)] if 0 <= key < len(container) else MISSING
    elif type(container) not in DICTS and type(container) is not View:
        if type(key) is str:
            raise ErrorValue(f"cannot read {{}} of {{}}, {_a(container)}", key, where)
        raise ErrorValue(f"cannot index {{}}, {_a(container)}", where)
    elif type(key) is str or type(key) is bool or type(key) in NUMBERS:
        return get(run, container, key)
    raise ErrorValue(f"cannot index {{}} with {_a(key)}", where)


def get(run: Evaluation, container: Any, key: Any) -> Any:
    """What a map or a view holds under a native key, or `MISSING`."""
    if type(key) is str:
        run.charge(comparing(key))
    elif type(key) is bool or type(key) in NUMBERS:
        run.charge(6 if type(container) is View else _probing(container))
        if key in (0, 1):
            key = (BOOL_KEYS if type(key) is bool else BIT_KEYS)[int(key)]
    else:
        return MISSING
    if type(container) is not View:
        return container.get(key, MISSING)
    try:
        return container.read(container.mapping, key)
    except KeyError:
        return MISSING


def put(run: Evaluation, built: dict[Any, Any], key: Any, value: Any) -> None:
    """Add an entry to a map that the expression is building."""
    key = native(run, key)
    if type(key) is not str and type(key) is not bool and type(key) not in INTEGERS:
        raise ErrorValue(
            f"a map key must be a string, an int, a uint or a bool, not {kind_of(key)}"
        )
    if type(key) is int and key.bit_length() > 64:
        raise ErrorValue("integer overflow")
    if get(run, built, key) is not MISSING:
        raise ErrorValue("the key {} is repeated in a map", key)
    built[BOOL_KEYS[key] if type(key) is bool else key] = value


def _probing(container: dict[Any, Any]) -> int:
    # Python does not salt the hash of a number, so keys can be chosen to collide.
    return 6 + len(container) // 64


def _a(value: Any) -> str:
    kind = kind_of(value)
    return "null" if value is None else f"an {kind}" if kind[0] in "io" else f"a {kind}"
