"""The `frame_bytes` gauge."""

from collections.abc import Callable
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded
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


class Scale:
    """Weighs values against `frame_bytes`. A run without that limit has no scale."""

    __slots__ = ("limit", "live", "max_live", "names", "peak", "sizer")

    def __init__(self, limit: float, interrupt: Callable[[], object]) -> None:
        self.limit = limit
        self.peak = 0
        self.live = 0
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

    def require_room(self, size: int) -> None:
        """Refuse `size` more live bytes if they would not fit."""
        if self.live + size > self.max_live:
            raise BudgetExceeded("frame_bytes", self.max_live, self.live + size)

    def pin(self, size: int) -> None:
        """Count `size` more bytes as live, until someone takes them off `live`."""
        live = self.live + size
        if live > self.max_live:
            self.require_room(size)
        self.live = live

    def exceeded(self, size: int) -> BudgetExceeded:
        return BudgetExceeded("frame_bytes", self.limit, size)
