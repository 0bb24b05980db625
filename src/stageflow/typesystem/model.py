"""A declared type: what it admits, and whether two can agree."""

from collections.abc import Generator, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any, Final, NamedTuple, TypeVar

from stageflow.typesystem import checker
from stageflow.typesystem.bounds import Bounds
from stageflow.typesystem.checker import MAX_CHOICES
from stageflow.typesystem.structure import Structure
from stageflow.values import FrozenDict, FrozenList, GrownList
from stageflow.values.lazy import cached_property
from stageflow.wording import clip

_T = TypeVar("_T")

_COMPARISONS: Final = 100


class Choices(NamedTuple):
    """All that a type admits, bounds aside, with its names and unions opened out."""

    anything: bool
    scalars: frozenset[type]
    lists: list["Type"]
    dicts: list["Type | Structure"]
    bounded: bool
    """Whether bounds narrow any of these."""


class Type:
    """One type as written. A name or a union has `parts`; the rest have one of the other fields.

    `bounds` narrow whatever the type would admit without them.
    """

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
        bounds: Bounds | None = None,
    ) -> None:
        self.text = clip(text)
        self.parts = list(parts)
        self.named = named
        self.anything = anything
        self.scalars = scalars
        self.items = items
        self.members = members
        self.bounds = bounds

    def __str__(self) -> str:
        return self.text

    def within(self, bounds: Bounds) -> "Type":
        """This type, narrowed. If it names null as a choice, that stays one."""
        narrowed = Type(self.text, parts=[self], bounds=bounds)
        return narrowed.or_null() if type(None) in self.choices.scalars else narrowed

    def or_null(self) -> "Type":
        """This type or null, under the same name."""
        return Type(self.text, parts=[self, NULL])

    @cached_property
    def choices(self) -> Choices:
        # From the innermost out, so that a long chain of names is opened once and not recursively.
        seen, stack = {self}, [(self, iter(self.parts))]
        while stack:
            known, parts = stack[-1]
            part = next((p for p in parts if p not in seen and "choices" not in vars(p)), None)
            if part is None:
                known.choices = known._own_and_parts()
                stack.pop()
            else:
                seen.add(part)
                stack.append((part, iter(part.parts)))
        return self.choices

    def _own_and_parts(self) -> Choices:
        # A part that is still unopened leads back here, which validation refuses.
        parts = [part.choices for part in self.parts if "choices" in vars(part)]
        return Choices(
            self.anything or any(part.anything for part in parts),
            frozenset(self.scalars).union(*(part.scalars for part in parts)),
            _distinct([self.items], *(part.lists for part in parts)),
            _distinct([self.members], *(part.dicts for part in parts)),
            self.bounds is not None or any(part.bounded for part in parts),
        )

    @cached_property
    def admits_anything(self) -> bool:
        if self.choices.bounded:
            return self.bounds is None and any(part.admits_anything for part in self.parts)
        return self.choices.anything

    @cached_property
    def plain(self) -> frozenset[type]:
        """The classes of which every instance fits."""
        choices = self.choices
        if choices.bounded:
            parts = self.parts if self.bounds is None else ()
            return frozenset().union(*(part.plain for part in parts))
        lists = (list, FrozenList, GrownList) if ANY in choices.lists else ()
        dicts = (dict, FrozenDict) if ANY in choices.dicts else ()
        return choices.scalars.union(lists, dicts)

    def inner(self) -> list["Type"]:
        """The types written inside this one."""
        held: list[Any] = [self.items, self.members]
        if isinstance(self.members, Structure):
            held += [*self.members.fields.values(), self.members.rest, self.members.keys]
        return [*self.parts, *(one for one in held if isinstance(one, Type))]

    def plainly_fits(self, value: Any) -> bool:
        """Whether a glance, at its class and at its bounds, tells that `value` fits."""
        if type(value) in self.plain or self.admits_anything:
            return True
        for classes, bounds in self._narrowed:
            if type(value) in classes and bounds.breach(value) is None:
                return True
        return False

    @cached_property
    def _narrowed(self) -> list[tuple[frozenset[type], Bounds]]:
        """The classes of which an instance fits if it is within the bounds beside them."""
        if self.bounds is not None:
            return [(part.plain, self.bounds) for part in self.parts]
        return (
            [each for part in self.parts for each in part._narrowed] if self.choices.bounded else []
        )

    def examine(self, value: Any) -> Generator[None, None, str | None]:
        """`mismatch` in steps of about a millisecond, since a graph chooses how long it takes."""
        return checker.examine(self, value)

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


ANY: Final = Type("any", anything=True)
NULL: Final = Type("null", scalars=[type(None)])


def union(parts: list[Type]) -> Type:
    return parts[0] if len(parts) == 1 else Type(" | ".join(map(str, parts)), parts=parts)


def _distinct(*groups: Iterable[_T | None]) -> list[_T]:
    """Up to one past the ceiling, which is enough for validation to refuse it."""
    shapes = (shape for shape in dict.fromkeys(chain(*groups)) if shape is not None)
    return list(islice(shapes, MAX_CHOICES + 1))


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
