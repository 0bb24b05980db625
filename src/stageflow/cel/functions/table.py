"""The table of functions. Nothing can be entered in it without a rule for its cost."""

from collections.abc import Callable
from enum import Enum
from itertools import product
from typing import Any, Final, Literal, TypeVar

from msgspec import Struct

from stageflow.cel.cost import Evaluation
from stageflow.cel.datatypes import KINDS, Joined, View, kind_of, native
from stageflow.cel.errors import ErrorValue
from stageflow.values import GrownList

Apply = Callable[..., Any]
_Apply = TypeVar("_Apply", bound=Apply)


class _Rule(Enum):
    FLAT = "no more work than the call itself, which the compiler has counted"
    METERED = "takes the evaluation as its first argument, and charges as it goes"


FLAT: Final = _Rule.FLAT
METERED: Final = _Rule.METERED

Cost = Literal[_Rule.FLAT, _Rule.METERED] | int | Callable[..., int]
"""`FLAT`, `METERED`, a number of units, or a function of the arguments that gives one."""

Entry = tuple[Apply, bool]
"""What to call, with its cost built in, and whether it takes the evaluation."""

# An overload that names one of these gets the value as it is, uncopied.
_KINDS: Final = {**KINDS, View: "view", Joined: "joined", GrownList: "grown"}


class Overload(Struct):
    signature: str
    kinds: tuple[str, ...]
    cost: Cost
    entry: Entry


class Function:
    """The overloads that share a name, a style of call and a number of arguments."""

    __slots__ = ("_by_kinds", "_possible", "by_class", "name", "overloads")

    def __init__(self, name: str) -> None:
        self.name = name
        self.overloads: list[Overload] = []
        self.by_class: dict[type, Any] = {}
        """Entries by the class of the last argument, then of the first. `learn` fills it."""
        self._by_kinds: dict[tuple[str, ...], Entry | None] = {}
        self._possible: dict[tuple[str | None, ...], bool] = {}

    def learn(self, *arguments: Any) -> Entry:
        """The entry for one or two arguments whose classes are not yet in `by_class`."""
        entry = self._match(arguments) or (self._convert_and_call, True)
        classes = [type(argument) for argument in arguments]
        if not all(cls in _KINDS for cls in classes):
            return self._call_with_host_value, True  # there is no end of classes to remember
        table = self.by_class.setdefault(classes[1], {}) if classes[1:] else self.by_class
        table[classes[0]] = entry
        return entry

    def may_take(self, kinds: tuple[str | None, ...]) -> bool:
        """Whether an overload fits these, where `None` stands for a kind that is not yet known."""
        if kinds not in self._possible:
            self._possible[kinds] = any(all(map(_fits, o.kinds, kinds)) for o in self.overloads)
        return self._possible[kinds]

    def call(self, run: Evaluation, *arguments: Any) -> Any:
        apply, metered = self._match(arguments) or (self._convert_and_call, True)
        return apply(run, *arguments) if metered else apply(*arguments)

    def _call_with_host_value(self, run: Evaluation, *arguments: Any) -> Any:
        run.charge(80)
        return self.call(run, *arguments)

    def _convert_and_call(self, run: Evaluation, *arguments: Any) -> Any:
        if GrownList in map(type, arguments):  # at no charge, as in `native`
            return self.call(run, *[a.whole() if type(a) is GrownList else a for a in arguments])
        run.charge(50)
        converted = tuple(native(run, argument) for argument in arguments)
        entry = self._match(converted)
        if entry is None:
            kinds = ", ".join(map(kind_of, converted))
            raise ErrorValue(f"no overload of '{self.name}' takes ({kinds})")
        apply, metered = entry
        return apply(run, *converted) if metered else apply(*converted)

    def _match(self, arguments: tuple[Any, ...]) -> Entry | None:
        kinds = tuple([_KINDS.get(type(argument), "other") for argument in arguments])
        if kinds not in self._by_kinds:
            fitting = (o.entry for o in self.overloads if all(map(_fits, o.kinds, kinds)))
            self._by_kinds[kinds] = next(fitting, None)
        return self._by_kinds[kinds]


def _fits(wanted: str, kind: str | None) -> bool:
    return kind is None or wanted in (kind, "any")


FUNCTIONS: Final[dict[tuple[str, bool, int], Function]] = {}
"""By name, whether it is called on a target, and the number of arguments with that target."""


def define(signature: str, cost: Cost, apply: Apply) -> None:
    """Enter an overload, such as `size(list|map)`, `<string>.trim()` or `+(int, int)`.

    Where several fit, the first that was defined is called.
    """
    head, _, tail = signature.removesuffix(")").partition("(")
    target, _, name = head.rpartition(">.")
    parameters = ([target[1:]] if target else []) + (tail.split(", ") if tail else [])
    function = FUNCTIONS.setdefault((name, bool(target), len(parameters)), Function(name))
    entry = _with_cost(cost, apply)
    for kinds in product(*(parameter.split("|") for parameter in parameters)):
        function.overloads.append(Overload(signature, kinds, cost, entry))


def overload(signature: str, cost: Cost) -> Callable[[_Apply], _Apply]:
    """`define`, as a decorator."""

    def decorate(apply: _Apply) -> _Apply:
        define(signature, cost, apply)
        return apply

    return decorate


def _with_cost(cost: Cost, apply: Apply) -> Entry:
    if isinstance(cost, _Rule):
        return apply, cost is METERED

    def charged(run: Evaluation, *arguments: Any) -> Any:
        run.charge(cost if isinstance(cost, int) else 6 + cost(*arguments))
        return apply(*arguments)

    return charged, True


def usage(name: str) -> list[str]:
    """The ways to call a function, for a message."""
    forms = [f.overloads[0].signature for f in FUNCTIONS.values() if f.name == name]
    return [form.replace("<", "").replace(">", "") for form in forms]
