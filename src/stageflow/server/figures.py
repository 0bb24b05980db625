"""What one process says of itself, to `/metrics` and to the server's other processes."""

from heapq import nlargest
from operator import itemgetter
from typing import Final, Self

from msgspec import Struct

_MOST_TENANTS: Final = 200


class Figures(Struct, frozen=True):
    refusals: dict[int, int] = {}
    """By status."""
    stalled_seconds: float = 0
    lag_seconds: float = 0
    memory_bytes: dict[str, int] = {}
    """By tenant."""

    def in_brief(self) -> Self:
        """Small enough for one message."""
        largest = nlargest(_MOST_TENANTS, self.memory_bytes.items(), key=itemgetter(1))
        return type(self)(self.refusals, self.stalled_seconds, self.lag_seconds, dict(largest))

    def counters(self) -> Self:
        """What still holds once the process has ended."""
        return type(self)(self.refusals, self.stalled_seconds)
