"""Handing a value out of an evaluation: frozen, and paid for at its expanded size."""

from collections.abc import Iterable
from typing import Any

from stageflow.cel.cost import BYTES_PER_UNIT, Evaluation
from stageflow.cel.datatypes import (
    DICTS,
    Duration,
    Joined,
    Optional,
    Timestamp,
    View,
    entries,
    native,
)
from stageflow.cel.errors import ErrorValue, ResultNestingError
from stageflow.exceptions import NestingError
from stageflow.values import (
    FROZEN,
    MAX_DEPTH,
    FrozenList,
    GrownList,
    Sizer,
    freeze,
    grow,
    json_size,
)

_CONTAINERS = (list, dict, tuple, Joined, View)


def export(run: Evaluation, value: Any, held: bool) -> Any:
    """`value`, which is not yet frozen, as the host gets it; or if `held`, as a frame keeps it."""
    if type(value) is GrownList:
        return value if held else value.whole()
    exporter = _Exporter(run)
    try:
        result = (
            exporter.join(value, 1)
            if held and type(value) is Joined
            else exporter.convert(value, 1)
        )
    except NestingError:
        raise ResultNestingError(f"the result nests more than {MAX_DEPTH} levels deep") from None
    if issubclass(type(value), _CONTAINERS):
        # `[x, x]` doubles a value for no work here, but whoever copies or stores it pays in full.
        room = (run.allowance.limit - run.spent + 1) * BYTES_PER_UNIT
        run.charge(json_size(result, room, exporter.sizer) // BYTES_PER_UNIT)
    return result


class _Exporter:
    __slots__ = ("done", "run", "sizer")

    def __init__(self, run: Evaluation) -> None:
        self.run = run
        self.sizer = Sizer(run.allowance.interrupt)
        # By identity. The original is kept too, so that its id is not used again.
        self.done: dict[int, tuple[Any, Any]] = {}

    def convert(self, value: Any, level: int) -> Any:
        cls = type(value)
        if cls in FROZEN:
            return value
        if not issubclass(cls, _CONTAINERS):
            return value.whole() if cls is GrownList else self.scalar(value)
        if level > MAX_DEPTH:
            raise NestingError
        if id(value) not in self.done:
            self.done[id(value)] = self.container(value, level), value
        return self.done[id(value)][0]

    def scalar(self, value: Any) -> Any:
        self.run.charge(60)
        if type(value) is Optional:
            raise ErrorValue("an optional cannot be a result; end it with .orValue(...)")
        return value.to_python() if type(value) in (Timestamp, Duration) else value

    def join(self, value: Joined, level: int) -> FrozenList | GrownList:
        self.run.charge(30 + (len(value.head) + len(value.tail)) // 2)
        room = self.run.allowance.limit * BYTES_PER_UNIT
        json_size(value.head, room, self.sizer)  # for the result to keep
        return grow(value.head, self.convert(value.tail, level))

    def container(self, value: Any, level: int) -> Any:
        if type(value) is Joined:
            return freeze(self.join(value, level))
        value = native(self.run, value)
        is_map = type(value) in DICTS
        self.run.charge(50 + (20 if is_map else 8) * len(value))
        copy = dict(entries(value)) if is_map else list(value)
        if len(copy) != len(value):
            raise ErrorValue(
                "a result cannot have both true and 1, or false and 0, as keys of a map"
            )
        for key, member in self._members(copy):
            if type(member) not in FROZEN:
                copy[key] = self.convert(member, level + 1)
            elif type(member) is int and member.bit_length() > 64:
                self.run.charge(member.bit_length() ** 2 // 50_000)  # to count its digits
        return freeze(copy)

    def _members(self, copy: list[Any] | dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
        over = self.sizer.over
        return over(copy.items()) if isinstance(copy, dict) else enumerate(over(copy))
