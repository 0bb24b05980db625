"""Depth-first search, without recursion."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Final, Generic, NamedTuple, TypeVar

from stageflow.graph.ceilings import MAX_PROBLEMS
from stageflow.phrases import Phrase

T = TypeVar("T", bound=Hashable)

_SHOWN: Final = 12
_DONE: Final = -1


class Cycle(NamedTuple, Generic[T]):
    head: list[T]
    """Its first few members."""
    last: T
    """The member that leads back to the first."""
    length: int

    def spell(self, names: Iterable[str]) -> Phrase:
        """`a -> b -> a`, given the names of the members in `head`."""
        shown = list(names)
        if more := self.length - len(shown):
            return Phrase("word.long_cycle", names=shown, more=more, first=shown[0])
        return Phrase("word.cycle", names=shown, first=shown[0])


class Walk(NamedTuple, Generic[T]):
    order: list[T]
    """Everything reached, each after all that it leads to, cycles aside."""
    cycles: list[Cycle[T]]
    """One for each link that closes a cycle, up to the most that a report holds."""


def depth_first(roots: Iterable[T], successors: Mapping[T, Iterable[T]]) -> Walk[T]:
    """Walk from each root in turn. Whatever `successors` has no key for is passed over."""
    order: list[T] = []
    cycles: list[Cycle[T]] = []
    level: dict[T, int] = {}
    path: list[T] = []
    pending = [iter(roots)]
    while True:
        for target in pending[-1]:
            if target not in level:
                if target in successors:
                    level[target] = len(path)
                    path.append(target)
                    pending.append(iter(successors[target]))
                    break
            elif (at := level[target]) != _DONE and len(cycles) < MAX_PROBLEMS:
                cycles.append(Cycle(path[at : at + _SHOWN], path[-1], len(path) - at))
        else:
            if not path:
                return Walk(order, cycles)
            pending.pop()
            finished = path.pop()
            level[finished] = _DONE
            order.append(finished)


def reverse(successors: Mapping[T, Iterable[T]]) -> dict[T, list[T]]:
    predecessors: dict[T, list[T]] = {node: [] for node in successors}
    for source, targets in successors.items():
        for target in targets:
            if target in predecessors:
                predecessors[target].append(source)
    return predecessors


def components(roots: Iterable[T], successors: Mapping[T, Iterable[T]]) -> list[list[T]]:
    """The groups whose members all lead to each other, each before those that it leads to."""
    order, cycles = depth_first(roots, successors)
    if not cycles:
        return [[node] for node in reversed(order)]
    predecessors, unplaced = reverse(successors), set(order)
    groups = []
    for first in reversed(order):
        if first in unplaced:
            unplaced.remove(first)
            groups.append(group := [first])
            for member in group:
                fresh = [n for n in dict.fromkeys(predecessors[member]) if n in unplaced]
                unplaced.difference_update(fresh)
                group += fresh
    return groups
