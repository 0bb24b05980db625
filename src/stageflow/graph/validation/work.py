"""Bounds on the work of checking a document. They count, so that a verdict never varies."""

from typing import Any, Final

from stageflow.cel import Program
from stageflow.typesystem import Type
from stageflow.values import footprint, thaw

MAX_WORK: Final = 1_000_000
"""In units of about a microsecond."""

PER_NODE: Final = 4
PER_ENTRY: Final = 2
"""A link, a type, or anything that a node reads, writes or is given."""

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
        """Pay for compiling a text once, whether or not some cache had it."""
        if program.source not in self._compiled:
            self._compiled.add(program.source)
            self.spend(compiling(program))


def compiling(program: Program) -> int:
    return 10 + 5 * program.tokens + len(program.source) // 4


class Literals:
    """Holds a document's literals to their types. What it does not reach, the run checks."""

    def __init__(self) -> None:
        self._left = _LITERALS_WORK

    def mismatch(self, expected: Type, value: Any) -> str | None:
        if expected.plainly_fits(value) or self._left <= 0:
            return None
        self._left -= 5 + footprint(value) // _BYTES_PER_UNIT
        if self._left < 0:
            return None
        # A copy, since a frozen value remembers its checks, and a second trial would get further.
        steps = expected.examine(thaw(value))
        try:
            while self._left > 0:
                next(steps)
                self._left -= _PER_STEP
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        return None
