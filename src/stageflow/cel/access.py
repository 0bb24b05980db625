"""Reading variables, fields, keys and indexes, and putting keys into a new map."""

from collections.abc import Callable, Mapping, Sequence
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
from stageflow.values import MISSING, GrownList

_RECENT: Final = 16
"""The last members of a grown list, which are read without putting it together."""

Step = tuple[str, str]
"""A field, and the source text of what it is read from."""


class Operation(Struct, gc=False):
    """Its one method is `Code`. A closure is several objects, and much slower to make."""


class Constant(Operation):
    value: Any

    def read(self, run: Evaluation) -> Any:
        return self.value


def variable(name: str, steps: list[Step]) -> Code:
    if not steps:
        return lambda run: _resolve(run, name, steps)
    return Variable(name, steps[0], steps[1:]).read


class Variable(Operation):
    """`name.field.field`, the commonest thing that an expression does."""

    name: str
    first: Step
    rest: list[Step]
    seen: tuple[type, Callable[[Any, Any], Any]] = (dict, reader(dict))
    """The last class seen, and how to read it: asking `Mapping` costs more than the read."""

    def read(self, run: Evaluation) -> Any:
        try:
            root = run.bindings[self.name]
        except KeyError:
            root = None
        mapping_class, read_key = self.seen
        if type(root) is not mapping_class:
            if not issubclass(type(root), Mapping):
                return _resolve(run, self.name, [self.first, *self.rest])
            self.seen = _, read_key = type(root), reader(type(root))
        field, where = self.first
        try:
            value = read_key(root, field)
        except KeyError:
            raise MissingKey(field, root, where) from None
        if self.rest:
            for field, where in self.rest:
                value = select(run, value, field, where)
        return value


def now(run: Evaluation) -> Any:
    """`now()`. The caller reads the clock, so that it can give a resumed run the same time."""
    if NOW not in run.bindings:
        raise ErrorValue("now() is not available here")
    return native(run, run.bindings[NOW])


class Path(Operation):
    """`target.field.field`, where the target is anything but a binding."""

    target: Code
    steps: list[Step]

    def read(self, run: Evaluation) -> Any:
        value = self.target(run)
        for field, where in self.steps:
            value = select(run, value, field, where)
        return value


class Indexing(Operation):
    look_up: Callable[[Evaluation, Any, Any, str], Any]
    target: Code
    key: Code
    where: str

    def read(self, run: Evaluation) -> Any:
        return self.look_up(run, self.target(run), self.key(run), self.where)


class Presence(Operation):
    """`has(target.field)`."""

    target: Code
    field: str
    where: str

    def test(self, run: Evaluation) -> bool:
        return index_optional(run, self.target(run), self.field, self.where).value is not MISSING


def _resolve(run: Evaluation, name: str, steps: Sequence[Step]) -> Any:
    value = run.bindings.get(name, MISSING)
    if value is MISSING:
        value, steps = _qualified(run, name, steps)
    if type(value) not in KINDS and issubclass(type(value), Mapping):
        value = View(value)
    for field, where in steps:
        value = select(run, value, field, where)
    return value


def _qualified(run: Evaluation, name: str, steps: Sequence[Step]) -> tuple[Any, Sequence[Step]]:
    """The binding or type with the longest dotted name that fits, and the steps left over."""
    parts = [name, *(field for field, _ in steps)]
    run.charge(len(parts) * (20 + sum(map(len, parts)) // 4))
    for used in range(len(steps), -1, -1):
        dotted = ".".join(parts[: used + 1])
        value = run.bindings.get(dotted, TYPES.get(dotted, MISSING))
        if value is not MISSING:
            return value, steps[used:]
    raise UnknownName("variable", name, run.bindings)


def select(run: Evaluation, container: Any, field: str, where: str) -> Any:
    """`container.field`."""
    if type(container) in DICTS and field in container:
        return container[field]
    return index(run, container, field, where)


def index(run: Evaluation, container: Any, key: Any, where: str) -> Any:
    """`container[key]`."""
    if type(container) is Optional:
        return index_optional(run, container, key, where)
    value = find(run, container, key, where)
    if value is not MISSING:
        return value
    key = native(run, key)
    container = container.mapping if type(container) is View else native(run, container)
    if type(container) in LISTS:
        raise ErrorValue(
            f"no index {{}} in {_literal(where)}, whose size is {{}}", key, len(container)
        )
    raise MissingKey(key, container, where)


def index_optional(run: Evaluation, container: Any, key: Any, where: str) -> Optional:
    """`container[?key]` and `container.?field`."""
    run.charge(5)
    if type(container) is Optional:
        container = container.value
        if container is MISSING:
            return NONE
    return Optional(find(run, container, key, where))


def find(run: Evaluation, container: Any, key: Any, where: str) -> Any:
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
            raise ErrorValue(f"cannot read {{}} of {_literal(where)}, {_a(container)}", key)
        raise ErrorValue(f"cannot index {where}, {_a(container)}")
    elif type(key) is str or type(key) is bool or type(key) in NUMBERS:
        return get(run, container, key)
    raise ErrorValue(f"cannot index {where} with {_a(key)}")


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


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
