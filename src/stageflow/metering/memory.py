"""The `frame_bytes` gauge, and the bytes that a run keeps alive."""

from collections.abc import Callable
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.handles import Handle
from stageflow.values import Sizer, json_size

LIVE_FACTOR: Final = 64
"""How many times the limit all live passes and branches may hold together."""
ARGUMENTS_FACTOR: Final = 8
"""How many times the limit one stage's arguments may weigh together. The stage may copy each."""


class NameSizes(dict[str, int]):
    """What each variable's name adds to a frame, with its quotes, colon and comma."""

    def __missing__(self, name: str) -> int:
        size = self[name] = json_size(name) + 2
        return size


class ByteLimiter:
    """Weighs values against `frame_bytes`. A run without that limit has none."""

    __slots__ = ("limit", "live", "max_live", "names", "peak", "sizer")

    def __init__(self, limit: float, interrupt: Callable[[], object]) -> None:
        self.limit = limit
        self.peak = 0
        self.live = 0
        """The sum of its pins."""
        self.max_live = limit * LIVE_FACTOR
        self.names = NameSizes()
        self.sizer = Sizer(interrupt)

    def weigh(self, value: Any) -> int:
        """The size of a value that a graph computed, which must fit by itself."""
        size = json_size(value, self.limit, self.sizer)
        if size > self.limit:
            raise self.exceeded(size)
        return size

    def reach(self, size: int) -> None:
        """A frame is about to be as large as any before it."""
        size = max(size, len("{}"))
        if size > self.limit:
            raise self.exceeded(size)
        self.peak = size

    def exceeded(self, size: int) -> BudgetExceeded:
        return BudgetExceeded("frame_bytes", self.limit, size)


class Pin(Handle):
    """Bytes that count as live until it is released. With no limiter, nothing is counted."""

    __slots__ = ("_limiter", "size")

    def __init__(self, limiter: ByteLimiter | None) -> None:
        self.released = False
        self._limiter = limiter
        self.size = 0

    def add(self, size: int) -> None:
        """Count `size` more bytes, or fewer; or raise `BudgetExceeded` and count none."""
        if (limiter := self._limiter) is not None:
            live = limiter.live + size
            if live > limiter.max_live:
                raise BudgetExceeded("frame_bytes", limiter.max_live, live)
            limiter.live = live
            self.size += size

    def hold(self, value: Any) -> None:
        """Count a frozen value that no frame has. It must fit by itself."""
        if self._limiter is not None:
            self.add(self._limiter.weigh(value))

    def _give_back(self) -> None:
        if self._limiter is not None:
            self._limiter.live -= self.size
