"""Whether a value fits a type: in short steps, without recursion, and with no part read twice."""

from collections.abc import Generator, Iterable, Sequence
from itertools import islice, repeat
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from stageflow.phrases import Phrase, shown
from stageflow.typesystem.memo import recall, remember
from stageflow.typesystem.structure import Structure
from stageflow.values import MAX_DEPTH, GrownList, type_name
from stageflow.wording import dotted, quote

if TYPE_CHECKING:
    from stageflow.typesystem.model import Type

MAX_CHOICES: Final = 64
"""Kinds of list, or of object, that a union may offer for one value."""

_CONTAINERS_PER_PAUSE: Final = 512
_MEMBERS_PER_PAUSE: Final = 8192
_MEMBERS_PER_CONTAINER: Final = _MEMBERS_PER_PAUSE // _CONTAINERS_PER_PAUSE
"""What a container, or a union's next choice, costs however small the value."""
_WORTH_REMEMBERING: Final = 64
"""Below this much work, reading a container again is better than the memory for its memo."""


class Fault(NamedTuple):
    """Why a value does not fit: `text`, said of it or, with `inner`, of a part of its `key`."""

    text: Phrase
    depth: int = 0
    """How far the check got. A union reports the choice that got furthest."""
    key: Any = None
    inner: "Fault | None" = None


class Misfit(NamedTuple):
    """Where in a value, and why, it does not fit."""

    path: str
    """What follows the value's name, as `[0].qty`."""
    reason: Phrase


_TOO_MANY_TRIES: Final = Fault(Phrase("type.ambiguous", limit=MAX_CHOICES))

# A check asks for each container inside its value to be checked, and is sent the outcome. That
# keeps deep values off Python's stack, which a deeply nested run has mostly used up.
# It asks for `None` to let its caller pause.
_Check = Generator[tuple["Type", Any] | None, Fault | None, Fault | None]


def examine(expected: "Type", value: Any) -> Generator[None, None, str | None]:
    """None if `value` fits; else what follows its name, as `.qty: expected int, got str`."""
    misfit = yield from find_misfit(expected, value)
    return None if misfit is None else f"{misfit.path}: {misfit.reason}"


def find_misfit(expected: "Type", value: Any) -> Generator[None, None, Misfit | None]:
    fault = None if expected.plainly_fits(value) else (yield from _Checker().run(expected, value))
    if fault is None:
        return None
    path = []
    while fault.inner is not None:
        path.append(fault.key if isinstance(fault.key, (str, int)) else quote(fault.key))
        fault = fault.inner
    return Misfit(dotted(path, "$")[1:], fault.text)


class _Checker:
    """Checks one value."""

    __slots__ = ("credit", "pause_at", "seen", "work")

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self.work = 0
        """In members looked at."""
        self.pause_at = _MEMBERS_PER_PAUSE
        self.credit = 0
        """The members that may yet be looked at. Only unions, which look again, can run out."""

    def run(self, expected: "Type", value: Any) -> Generator[None, None, Fault | None]:
        # By identity, so that neither a shared value nor a union's next choice is walked again.
        known: dict[tuple[Type, int], Fault | None] = {}
        stack = [(self.check(expected, value), (expected, id(value)))]
        fault = None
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
            self.work += _MEMBERS_PER_CONTAINER
            if asked is None or self.work > self.pause_at:
                self.pause_at = self.work + _MEMBERS_PER_PAUSE
                yield
            if asked is None:
                continue
            expected, value = asked
            key = (expected, id(value))
            fault = known.get(key)
            if key not in known:
                if len(stack) > MAX_DEPTH:
                    return Fault(Phrase("type.deep", limit=MAX_DEPTH))
                stack.append((self.check(expected, value), key))
        return fault

    def check(self, expected: "Type", value: Any) -> _Check:
        choices = expected.choices
        if choices.bounded:
            return (yield from self.check_bounded(expected, value))
        shapes: Sequence[Type | Structure] = ()
        if isinstance(value, (list, tuple, GrownList)):
            shapes = choices.lists
        elif isinstance(value, dict):
            shapes = choices.dicts
        elif not isinstance(value, bool) and isinstance(value, tuple(choices.scalars)):
            return None
        passed = recall(value)
        if passed and len(shapes) > 1:
            shapes = sorted(shapes, key=lambda shape: -passed.get(shape, 0))
        if shapes and id(value) not in self.seen:
            self.seen.add(id(value))
            self.credit += MAX_CHOICES * (len(value) + 1)
        nearest, began = None, self.work
        for shape in shapes:
            start = passed.get(shape, 0)
            if start and start == len(value):
                return None
            if nearest is not None and self.credit < 0:
                return _TOO_MANY_TRIES
            unread = len(value) - start
            self.credit -= unread + 1
            self.work += unread + (0 if nearest is None else _MEMBERS_PER_CONTAINER)
            if self.work > self.pause_at:
                yield None
            fault = yield from _check_members(shape, value, start)
            if fault is None:
                if start or self.work - began >= _WORTH_REMEMBERING:
                    remember(value, shape)
                return None
            if nearest is None or fault.depth > nearest.depth:
                nearest = fault
        return nearest or _wrong_kind(expected, value)

    def check_bounded(self, expected: "Type", value: Any) -> _Check:
        """Part by part, since each has bounds of its own. Only a host can write such a type."""
        bounds = expected.bounds
        if bounds is not None and _has_kind(expected, value) and (breach := bounds.breach(value)):
            return Fault(breach, 1)
        nearest = None
        for part in expected.parts:
            if part.plainly_fits(value):
                return None
            if _has_kind(part, value):
                fault = yield from self.check(part, value)
                if fault is None or fault is _TOO_MANY_TRIES:
                    return fault
                if nearest is None or fault.depth > nearest.depth:
                    nearest = fault
        return nearest or _wrong_kind(expected, value)


def _wrong_kind(expected: "Type", value: Any) -> Fault:
    return Fault(Phrase("type.kind", expected=expected.text, got=type_name(value)))


def _has_kind(expected: "Type", value: Any) -> bool:
    """Whether `value` would fit, but for bounds and members."""
    choices = expected.choices
    if choices.anything or type(value) in choices.scalars:
        return True
    if isinstance(value, (list, tuple, dict, GrownList)):
        return bool(choices.dicts if isinstance(value, dict) else choices.lists)
    return not isinstance(value, bool) and isinstance(value, tuple(choices.scalars))


def _check_members(shape: "Type | Structure", value: Any, start: int) -> _Check:
    """Checks the members of `value` but for the first `start`."""
    keys: Iterable[Any]
    members: Iterable[Any]
    if isinstance(value, dict):
        value = _last_entries(value, len(value) - start) if start else value
        keys, members = value.keys(), value.values()
    elif type(value) is GrownList:
        keys, members = range(start, len(value)), value.since(start)
    else:
        keys, members = range(start, len(value)), value[start:] if start else value
    types: Iterable[Type | None]
    if isinstance(shape, Structure):
        if fault := _check_names(shape, value, whole=not start):
            return fault
        if shape.keys is not None and (fault := (yield from _check_keys(shape.keys, keys))):
            return fault
        types = map(shape.fields.get, keys, repeat(shape.rest))
    elif shape.admits_anything or shape.plain.issuperset(map(type, members)):
        return None
    else:
        types = repeat(shape)
    for count, (key, member, expected) in enumerate(zip(keys, members, types, strict=False)):
        if count and not count % _MEMBERS_PER_PAUSE:
            yield None
        if expected is None or type(member) in expected.plain or expected.admits_anything:
            continue
        fault = yield expected, member
        if fault is not None:
            return Fault(fault.text, fault.depth + 1, key, fault)
    return None


def _last_entries(value: dict[Any, Any], count: int) -> dict[Any, Any]:
    return dict(reversed(list(islice(reversed(value.items()), count))))


def _check_keys(expected: "Type", keys: Iterable[Any]) -> _Check:
    if not (expected.admits_anything or expected.plain.issuperset(map(type, keys))):
        for key in keys:
            if not expected.plainly_fits(key) and (fault := (yield expected, key)):
                return Fault(Phrase("type.key", key=shown(key), reason=fault.text))
    return None


def _check_names(structure: Structure, value: dict[Any, Any], *, whole: bool) -> Fault | None:
    if whole and not structure.required.keys() <= value.keys():
        missing = next(name for name in structure.required if name not in value)
        return Fault(Phrase("type.missing", field=shown(missing)))
    if structure.strict and not value.keys() <= structure.fields.keys():
        extra = next(key for key in value if key not in structure.fields)
        return Fault(Phrase("type.extra", field=shown(extra)))
    return None
