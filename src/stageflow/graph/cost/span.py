"""The least and the most that something can cost."""

from math import inf
from typing import Final, NamedTuple

from stageflow.metering.meters import LARGEST, Amount


class Cause(NamedTuple):
    """Why a cost has no upper bound."""

    node: str
    reason: str


class Span(NamedTuple):
    least: Amount
    most: Amount
    cause: Cause | None = None
    """Set if `most` is infinite."""

    def plus(self, other: "Span") -> "Span":
        return Span(self.least + other.least, self.most + other.most, self.cause or other.cause)

    def either(self, other: "Span") -> "Span":
        least, most = min(self.least, other.least), max(self.most, other.most)
        return Span(least, most, self.cause or other.cause)

    def at_least(self, least: Amount) -> "Span":
        return Span(least, self.most, self.cause)

    def times(self, fewest: Amount, most: Amount, node: str) -> "Span":
        """Repeated between `fewest` and `most` times by `node`. Past `LARGEST` it has no bound."""
        least = min(self.least * fewest, LARGEST)
        if not most or not self.most:
            return Span(least, 0)
        if self.most < LARGEST // max(int(most), 1):
            return Span(least, self.most * most)
        return Span(least, inf, self.cause or Cause(node, "the bound is too large to count"))


FREE: Final = Span(0, 0)


def unbounded(node: str, reason: str) -> Span:
    return Span(0, inf, Cause(node, reason))
