"""What an evaluation may spend, and the count of what it has spent.

A unit is about 50 ns of work or 16 bytes built. Charges depend only on the expression and the
values that it reads, never on a clock or on what some cache holds.
"""

from collections.abc import Callable, Mapping
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded

DEFAULT_LIMIT: Final = 10_000_000
BYTES_PER_UNIT: Final = 16
INTERRUPT_EVERY: Final = 50_000

NOW: Final = "now()"
"""The key of the binding that `now()` gives. No name in an expression can spell it."""

ABSORBED_ERROR: Final = 60
"""Raising and catching an error, which `||`, `&&`, `all` and `exists` may do many times."""


class Allowance:
    """The cost that each of any number of evaluations may reach."""

    __slots__ = ("checkpoint", "interrupt", "limit", "peak", "total")

    def __init__(
        self, limit: float = DEFAULT_LIMIT, interrupt: Callable[[], object] | None = None
    ) -> None:
        self.limit: Final = limit
        self.interrupt = interrupt
        """Called every few milliseconds of a long evaluation. It may raise to end it."""
        self.peak = 0
        """The cost of the dearest evaluation so far. Refused work is not counted."""
        self.total = 0
        """The cost of all its evaluations so far, those that failed included."""
        self.checkpoint: Final = min(limit, INTERRUPT_EVERY)


class Evaluation:
    """The state of one evaluation. `Program.evaluate` fills it in: `__init__` would cost a call."""

    __slots__ = ("allowance", "bindings", "checkpoint", "copies", "locals", "patterns", "spent")
    allowance: Allowance
    bindings: Mapping[str, Any]
    spent: int
    checkpoint: float
    """The total past which `charge` next looks at the limit and calls the interrupt."""
    locals: list[Any]
    """The variables of macros. Set only if the program has any."""
    patterns: dict[str, Any]
    """The regular expressions that this evaluation has paid to compile. Set at the first."""
    copies: dict[int, tuple[object, dict[Any, Any]]]
    """By identity, each binding that was used whole, and its copy. Set at the first."""

    def charge(self, units: int) -> None:
        """Pay for work that is about to be done."""
        total = self.spent + units
        if total > self.checkpoint:
            self._check(total)
        self.spent = total

    def _check(self, total: int) -> None:
        allowance = self.allowance
        if total > allowance.limit:
            raise BudgetExceeded("expression_cost", allowance.limit, total)
        if allowance.interrupt is not None:
            allowance.interrupt()
        self.checkpoint = min(allowance.limit, total + INTERRUPT_EVERY)


Code = Callable[[Evaluation], Any]
"""A compiled expression."""


def copying(text: str | bytes) -> int:
    """The cost of building text as long and as wide as `text`."""
    return len(text) * width(text) // BYTES_PER_UNIT


def width(text: str | bytes) -> int:
    """The most bytes that Python may use for each character of `text`."""
    return 1 if isinstance(text, bytes) or text.isascii() else 4


def comparing(text: str | bytes) -> int:
    """The cost of comparing `text` for equality, which runs at the speed of memory."""
    return len(text) >> 7
