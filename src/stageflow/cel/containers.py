"""Code that builds lists and maps: literals, and the macros that loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final

from msgspec import Struct

from stageflow.cel.access import put
from stageflow.cel.control import absorb, mismatch, optional
from stageflow.cel.cost import Code, Evaluation
from stageflow.cel.datatypes import DICTS, LISTS, entries, native
from stageflow.cel.errors import ErrorValue
from stageflow.values import MISSING

PUT: Final = 16
"""The cost of one entry of a new map."""


def list_of(members: Sequence[Code], has_optionals: bool) -> Code:
    if has_optionals:
        return lambda run: [value for member in members if (value := member(run)) is not MISSING]
    return lambda run: [member(run) for member in members]


def map_of(keys: Sequence[Code], values: Sequence[Code]) -> Code:
    pairs = list(zip(keys, values, strict=True))

    def build(run: Evaluation) -> dict[Any, Any]:
        built: dict[Any, Any] = {}
        for key_code, value_code in pairs:
            key, value = key_code(run), value_code(run)
            if value is not MISSING:
                put(run, built, key, value)
        return built

    return build


def if_present(member: Code) -> Code:
    """The value of an entry marked `?`, or `MISSING`."""
    return lambda run: optional(run, "an entry marked '?'", member(run)).value


class Loop(Struct):
    """What the looping macros share."""

    name: str
    target: Code
    slot: int
    paired: bool
    """There are two variables: the index or key, and in the next slot the member."""
    cost: int
    """Of one turn."""
    condition: Code | None
    body: Code

    def turns(self, run: Evaluation, source: Any) -> Iterator[Any]:
        """Pays for each turn and sets its variables. Yields the first, if the condition holds."""
        slot, cost, paired, condition = self.slot, self.cost, self.paired, self.condition
        variables = run.locals
        for first in self._members(run, native(run, source)):
            run.charge(cost)
            if paired:
                first, variables[slot + 1] = first
            variables[slot] = first
            if condition is None or self.verdict(run, condition(run)):
                yield first

    def _members(self, run: Evaluation, source: Any) -> Iterable[Any]:
        if type(source) in LISTS:
            return enumerate(source) if self.paired else source
        if type(source) in DICTS:
            return entries(source) if self.paired else (key for key, _ in entries(source))
        raise mismatch(run, self.name, "a list or a map", source)

    def verdict(self, run: Evaluation, value: Any) -> bool:
        if type(value) is not bool:
            raise mismatch(run, self.name, "a bool", value)
        return value


def quantifier(loop: Loop) -> Code:
    """`exists` or `all`. Any member may decide, even if another fails."""
    decisive, body = loop.name == "exists", loop.body
    neutral = not decisive

    def decide(run: Evaluation) -> Any:
        problem: Any = MISSING
        for _ in loop.turns(run, loop.target(run)):
            try:
                value = body(run)
            except ErrorValue as failure:
                value = absorb(run, failure)
            if value is decisive:
                return decisive
            if value is not neutral and problem is MISSING:
                problem = value
        return neutral if problem is MISSING else loop.verdict(run, problem)

    return decide


def exactly_one(loop: Loop) -> Code:
    def count(run: Evaluation) -> bool:
        found = 0
        for _ in loop.turns(run, loop.target(run)):
            found += loop.verdict(run, loop.body(run))
        return found == 1

    return count


def to_list(loop: Loop) -> Code:
    body = loop.body
    return lambda run: [body(run) for _ in loop.turns(run, loop.target(run))]


def to_filtered(loop: Loop) -> Code:
    body, verdict = loop.body, loop.verdict
    return lambda run: [m for m in loop.turns(run, loop.target(run)) if verdict(run, body(run))]


def to_map(loop: Loop) -> Code:
    def build(run: Evaluation) -> dict[Any, Any]:
        built: dict[Any, Any] = {}
        for key in loop.turns(run, loop.target(run)):
            run.charge(PUT)
            put(run, built, key, loop.body(run))
        return built

    return build


def to_merged(loop: Loop) -> Code:
    def build(run: Evaluation) -> dict[Any, Any]:
        built: dict[Any, Any] = {}
        for _ in loop.turns(run, loop.target(run)):
            part = native(run, loop.body(run))
            if type(part) not in DICTS:
                raise mismatch(run, loop.name, "a map from each turn", part)
            run.charge(PUT * (1 + len(part)))
            for key, value in entries(part):
                put(run, built, key, value)
        return built

    return build


class LoopForm(Struct):
    build: Callable[[Loop], Code]
    shapes: dict[int, int]
    """For each number of arguments, how many of them are variables."""
    usage: str


LOOPS: Final = {
    "all": LoopForm(quantifier, {2: 1, 3: 2}, "x, condition"),
    "exists": LoopForm(quantifier, {2: 1, 3: 2}, "x, condition"),
    "exists_one": LoopForm(exactly_one, {2: 1, 3: 2}, "x, condition"),
    "existsOne": LoopForm(exactly_one, {2: 1, 3: 2}, "x, condition"),
    "filter": LoopForm(to_filtered, {2: 1}, "x, condition"),
    "map": LoopForm(to_list, {2: 1, 3: 1}, "x, value"),
    "transformList": LoopForm(to_list, {3: 2, 4: 2}, "i, x, value"),
    "transformMap": LoopForm(to_map, {3: 2, 4: 2}, "k, x, value"),
    "transformMapEntry": LoopForm(to_merged, {3: 2, 4: 2}, "k, x, {key: value}"),
}
