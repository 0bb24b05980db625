"""Bounds on the work of checking a document. They count, so that a verdict never varies."""

from typing import Any, Final

from stageflow.cel import Program
from stageflow.graph.graph import Graph
from stageflow.graph.validation.reach import BLOCKS
from stageflow.typesystem import Misfit, Type, find_misfit
from stageflow.values import footprint, thaw

MAX_WORK: Final = 1_000_000
"""In units of about a microsecond."""

_PER_GRAPH: Final = 30
_PER_BLOCK: Final = 80
"""Finding its body, and following the roads through it."""
PER_TYPE: Final = 10
_PER_NODE: Final = 4
PER_ENTRY: Final = 2
"""A link, or anything that a node reads, writes or is given."""

_LITERALS_WORK: Final = 300_000
_PER_STEP: Final = 1_000
_BYTES_PER_UNIT: Final = 200


class OutOfWork(Exception):
    pass


class Work:
    __slots__ = ("_compiled", "left")

    def __init__(self, units: float) -> None:
        self.left = units
        self._compiled: set[str] = set()

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise OutOfWork

    def spend_on(self, program: Program) -> None:
        """Pay for a use of it, and once for compiling it, whether or not some cache had it."""
        self.spend(program.tokens // 4)
        if program.source not in self._compiled:
            self._compiled.add(program.source)
            self.spend(compiling(program))


def compiling(program: Program) -> int:
    return 10 + (5 + program.depth // 32) * program.tokens + len(program.source) // 4


def following(graph: Graph) -> int:
    """The work of following the graph's links and blocks."""
    links = sum(map(len, graph.successors.values()))
    blocks = sum(len(graph.of_type(kind)) for kind in BLOCKS)
    blocks += sum(len(parts.tools) for parts in graph.agents)
    return (
        _PER_GRAPH + _PER_NODE * len(graph.document.nodes) + PER_ENTRY * links + _PER_BLOCK * blocks
    )


class Literals:
    """Holds a document's literals to their types. What it does not reach, the run checks."""

    def __init__(self) -> None:
        self._left = _LITERALS_WORK

    def misfit(self, expected: Type, value: Any) -> Misfit | None:
        if expected.plainly_fits(value) or self._left <= 0:
            return None
        self._left -= 5 + footprint(value) // _BYTES_PER_UNIT
        if self._left < 0:
            return None
        # A copy, since a frozen value remembers its checks, and a second trial would get further.
        steps = find_misfit(expected, thaw(value))
        try:
            while self._left > 0:
                next(steps)
                self._left -= _PER_STEP
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        return None
