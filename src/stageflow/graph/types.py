"""Declared types: whether a value fits one, and whether two can agree."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any, Final, NamedTuple, TypeVar

from stageflow.graph.ceilings import MAX_CHOICES
from stageflow.graph.problems import clip, dotted, quote
from stageflow.graph.walks import depth_first
from stageflow.values import MAX_DEPTH, FrozenDict, FrozenList, type_name

_T = TypeVar("_T")

_COMPARISONS: Final = 100
_CONTAINERS_PER_PAUSE: Final = 512
_MEMBERS_PER_PAUSE: Final = 8192
_MEMBERS_PER_RETRY: Final = _MEMBERS_PER_PAUSE // _CONTAINERS_PER_PAUSE
"""A union's next choice costs as much as another container, however small the value."""


@dataclass(frozen=True, slots=True, eq=False)
class Structure:
    fields: dict[str, "Type"]
    required: dict[str, None]
    """An ordered set, so that the field that a message names is always the same."""
    strict: bool


class Choices(NamedTuple):
    """All that a type admits, with its names and unions opened out."""

    anything: bool
    scalars: frozenset[type]
    lists: list["Type"]
    dicts: list["Type | Structure"]


class Fault(NamedTuple):
    """Why a value does not fit: `text`, or the fault `inner` of its member `key`."""

    text: str
    depth: int = 0
    key: Any = None
    inner: "Fault | None" = None


_TOO_MANY_TRIES: Final = Fault(
    f"the unions in its type offer more than {MAX_CHOICES} ways to read it"
)

# A check asks for each container inside its value to be checked, and is sent the outcome. That
# keeps deep values off Python's stack, which a deeply nested run has mostly used up.
# It asks for `None` to let its caller pause.
_Check = Generator[tuple["Type", Any] | None, Fault | None, Fault | None]


class Type:
    """One type as written. A name or a union has `parts`; the rest have one of the other fields."""

    def __init__(
        self,
        text: str,
        *,
        parts: Iterable["Type"] = (),
        named: bool = False,
        anything: bool = False,
        scalars: Iterable[type] = (),
        items: "Type | None" = None,
        members: "Type | Structure | None" = None,
    ) -> None:
        self.text = clip(text)
        self.parts = list(parts)
        self.named = named
        self.anything = anything
        self.scalars = scalars
        self.items = items
        self.members = members

    def __str__(self) -> str:
        return self.text

    @cached_property
    def choices(self) -> Choices:
        # From the innermost out, so that a long chain of names is opened once and not recursively.
        unopened: dict[Type, list[Type]] = {}
        pending = [self]
        for known in pending:
            if known not in unopened and "choices" not in vars(known):
                unopened[known] = known.parts
                pending += known.parts
        for known in depth_first([self], unopened).order:
            known.choices = known._own_and_parts()
        return self.choices

    def _own_and_parts(self) -> Choices:
        # A part that is still unopened leads back here, which validation refuses.
        parts = [part.choices for part in self.parts if "choices" in vars(part)]
        return Choices(
            self.anything or any(part.anything for part in parts),
            frozenset(self.scalars).union(*(part.scalars for part in parts)),
            _distinct([self.items], *(part.lists for part in parts)),
            _distinct([self.members], *(part.dicts for part in parts)),
        )

    def inner(self) -> list["Type"]:
        """The types written inside this one."""
        held = [self.items, self.members]
        fields = self.members.fields.values() if isinstance(self.members, Structure) else ()
        return [*self.parts, *fields, *(one for one in held if isinstance(one, Type))]

    def mismatch(self, value: Any, turns: Iterable[object] = repeat(None)) -> str | None:
        """None if `value` fits; else what follows its name, as `.qty: expected int, got str`.

        Each step uses up one of `turns`. If they run out, the value is taken to fit.
        """
        if self.plainly_fits(value):
            return None
        steps = self.examine(value)
        try:
            for _ in turns:
                next(steps)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        return None

    def plainly_fits(self, value: Any) -> bool:
        choices = self.choices
        return type(value) in choices.scalars or choices.anything

    def examine(self, value: Any) -> Generator[None, None, str | None]:
        """`mismatch` in steps of about a millisecond, since a graph chooses how long it takes."""
        fault = None if self.plainly_fits(value) else (yield from self._fault(value))
        if fault is None:
            return None
        path = []
        while fault.inner is not None:
            path.append(fault.key if isinstance(fault.key, (str, int)) else quote(fault.key))
            fault = fault.inner
        return f"{dotted(path, '$')[1:]}: {fault.text}"

    def _fault(self, value: Any) -> Generator[None, None, Fault | None]:
        """Reads only what a frozen value has gained since it last fitted this type."""
        if type(value) not in (FrozenList, FrozenDict):
            return (yield from _Checker().run(self, value))
        fitted, length = getattr(value, "passed", (None, 0))
        if fitted is self and length == len(value):
            return None
        # Under a union, the old items and the new could each fit a different kind of list.
        has_grown = fitted is self and len(self.choices.lists) == 1
        if not has_grown or (yield from _Checker().run(self, value[length:])):
            fault = yield from _Checker().run(self, value)
            if fault is not None:
                return fault
        value.passed = self, len(value)
        return None

    def conflicts_with(self, other: "Type") -> bool:
        """Whether no value, but for an empty list or map, can have both types."""
        pairs = [(self, other)]
        budget = iter(range(_COMPARISONS))  # recursive types would go on for ever
        for (left, right), _ in zip(pairs, budget, strict=False):
            inner = _must_agree(left.choices, right.choices, budget)
            if inner is None:
                return True
            pairs += inner
        return False


def _distinct(*groups: Iterable[_T | None]) -> list[_T]:
    """Up to one past the ceiling, which is enough for validation to refuse it."""
    shapes = (shape for shape in dict.fromkeys(chain(*groups)) if shape is not None)
    return list(islice(shapes, MAX_CHOICES + 1))


class _Checker:
    """Checks one value."""

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.unpaused = 0
        self.credit = 0
        """The members that may yet be looked at. Only unions, which look again, can run out."""

    def run(self, expected: Type, value: Any) -> Generator[None, None, Fault | None]:
        # By identity, so that neither a shared value nor a union's next choice is walked again.
        known: dict[tuple[Type, int], Fault | None] = {}
        stack = [(self.check(expected, value), (expected, id(value)))]
        fault, requests = None, 0
        while stack:
            check, key = stack[-1]
            try:
                asked = check.send(fault)
            except StopIteration as done:
                fault = known[key] = done.value
                if fault is _TOO_MANY_TRIES:
                    break
                stack.pop()
                continue
            requests += 1
            if asked is None or requests % _CONTAINERS_PER_PAUSE == 0:
                yield
            if asked is None:
                continue
            expected, value = asked
            key = (expected, id(value))
            fault = known.get(key)
            if key not in known:
                if len(stack) > MAX_DEPTH:
                    return Fault(f"nests more than {MAX_DEPTH} levels deep")
                stack.append((self.check(expected, value), key))
        return fault

    def check(self, expected: Type, value: Any) -> _Check:
        choices = expected.choices
        shapes: Sequence[Type | Structure] = ()
        if isinstance(value, (list, tuple)):
            shapes = choices.lists
        elif isinstance(value, dict):
            shapes = choices.dicts
        elif not isinstance(value, bool) and isinstance(value, tuple(choices.scalars)):
            return None
        if shapes and id(value) not in self.seen:
            self.seen.add(id(value))
            self.credit += MAX_CHOICES * (len(value) + 1)
        nearest = None
        for shape in shapes:
            if nearest is not None and self.credit < 0:
                return _TOO_MANY_TRIES
            self.credit -= len(value) + 1
            self.unpaused += len(value) + (1 if nearest is None else _MEMBERS_PER_RETRY)
            if self.unpaused > _MEMBERS_PER_PAUSE:
                self.unpaused = 0
                yield None
            fault = yield from _check_members(shape, value)
            if fault is None:
                return None
            if nearest is None or fault.depth > nearest.depth:
                nearest = fault
        return nearest or Fault(f"expected {expected}, got {type_name(value)}")


def _check_members(shape: Type | Structure, value: Any) -> _Check:
    members: Iterable[tuple[Any, Any]]
    types: Iterable[Type | None]
    if isinstance(shape, Structure):
        if fault := _check_keys(shape, value):
            return fault
        members, types = value.items(), map(shape.fields.get, value)
    else:
        is_dict = isinstance(value, dict)
        kinds = map(type, value.values() if is_dict else value)
        if shape.choices.anything or shape.choices.scalars.issuperset(kinds):
            return None
        members, types = value.items() if is_dict else enumerate(value), repeat(shape)
    for count, (key, member), expected in zip(range(len(value)), members, types, strict=False):
        if count and not count % _MEMBERS_PER_PAUSE:
            yield None
        if expected is None:
            continue
        choices = expected.choices
        if type(member) not in choices.scalars and not choices.anything:
            fault = yield expected, member
            if fault is not None:
                return Fault("", fault.depth + 1, key, fault)
    return None


def _check_keys(structure: Structure, value: dict[Any, Any]) -> Fault | None:
    if not structure.required.keys() <= value.keys():
        missing = next(name for name in structure.required if name not in value)
        return Fault(f"missing field {quote(missing)}")
    if structure.strict and not value.keys() <= structure.fields.keys():
        extra = next(key for key in value if key not in structure.fields)
        return Fault(f"unexpected field {quote(extra)}")
    return None


def _must_agree(
    left: Choices, right: Choices, budget: Iterator[int]
) -> list[tuple[Type, Type]] | None:
    """The inner types that must agree if these are to, or None if they cannot."""
    if left.anything or right.anything or left.scalars & right.scalars:
        return []
    lists, dicts = len(left.lists) * len(right.lists), len(left.dicts) * len(right.dicts)
    if lists + dicts != 1:
        return [] if lists + dicts else None
    if lists:
        return [(left.lists[0], right.lists[0])]
    one, other = left.dicts[0], right.dicts[0]
    if isinstance(one, Type) and isinstance(other, Type):
        return [(one, other)]
    pairs = []
    for giver, taker in ((one, other), (other, one)):
        if isinstance(giver, Structure):
            for name, _ in zip(giver.required, budget, strict=False):
                held = taker if isinstance(taker, Type) else taker.fields.get(name)
                if held is not None:
                    pairs.append((giver.fields[name], held))
                elif isinstance(taker, Structure) and taker.strict:
                    return None
    return pairs
