"""The `frame_bytes` gauge."""

from typing import Any, Final

from stageflow.exceptions import BudgetExceeded
from stageflow.values import json_size

LIVE_FACTOR: Final = 64
"""How many times the limit all live passes and branches may hold together."""
_LONG: Final = 2_000
_REMEMBERED: Final = 16


class Scale:
    """Weighs values against `frame_bytes`. A run without that limit has no scale."""

    __slots__ = ("_long_texts", "limit", "live", "names", "peak")

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.peak = 0
        self.live = 0
        self.names: dict[str, int] = {}
        """What each variable's name adds to a frame, with its quotes, colon and comma."""
        self._long_texts: dict[int, tuple[str, int]] = {}

    def weigh(self, value: Any) -> int:
        """The size of a frozen value that may stand in a frame."""
        if type(value) is str and len(value) > _LONG:
            size = self._weigh_text(value)
        else:
            size = json_size(value, self.limit)
        if size > self.limit:
            raise self.exceeded(size)
        return size

    def _weigh_text(self, text: str) -> int:
        # A string cannot remember its size as a container does, and is often only passed along.
        known = self._long_texts
        entry = known.pop(id(text), None) or (text, json_size(text, self.limit))
        if len(known) >= _REMEMBERED:
            del known[next(iter(known))]
        known[id(text)] = entry
        return entry[1]

    def weigh_name(self, name: str) -> int:
        size = self.names[name] = json_size(name, self.limit) + 2
        return size

    def require_room(self, size: int) -> None:
        if self.live + size > self.limit * LIVE_FACTOR:
            raise BudgetExceeded("frame_bytes", self.limit * LIVE_FACTOR, self.live + size)

    def pin(self, size: int) -> None:
        """Count `size` more bytes as live."""
        self.require_room(size)
        self.live += size

    def exceeded(self, size: int) -> BudgetExceeded:
        return BudgetExceeded("frame_bytes", self.limit, size)
