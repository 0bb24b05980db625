"""The least and the most that something can cost."""

from math import inf
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from stageflow.metering.meters import LARGEST

if TYPE_CHECKING:
    from fractions import Fraction

Total: TypeAlias = "Fraction | float"
"""Exact, as on the bill. The only float is infinity."""


TOO_LARGE: Final = "the bound is too large to count"


class Cause(NamedTuple):
    """Why a cost has no upper bound."""

    node: str
    reason: str


class Span(NamedTuple):
    least: Total
    most: Total
    cause: Cause | None = None
    """Set if `most` is infinite."""

    def plus(self, other: "Span") -> "Span":
        cause = self.cause or other.cause  # a large int cannot be added to infinity
        return Span(self.least + other.least, inf if cause else self.most + other.most, cause)

    def either(self, other: "Span") -> "Span":
        least, most = min(self.least, other.least), max(self.most, other.most)
        return Span(least, most, self.cause or other.cause)

    def at_least(self, least: Total) -> "Span":
        return Span(least, self.most, self.cause)

    def up_to(self, most: Total) -> "Span":
        return Span(min(self.least, most), min(self.most, most))

    def times(self, fewest: int, most: int, node: str) -> "Span":
        """Repeated between `fewest` and `most` times by `node`. Past `LARGEST` it has no bound."""
        least = min(self.least * fewest, LARGEST)
        if not most or not self.most:
            return Span(least, 0)
        if self.most < LARGEST // most:
            return Span(least, self.most * most)
        return Span(least, inf, self.cause or Cause(node, TOO_LARGE))


FREE: Final = Span(0, 0)


def unbounded(node: str, reason: str) -> Span:
    return Span(0, inf, Cause(node, reason))
