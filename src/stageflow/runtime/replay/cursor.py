"""How far each road has come, so that walking it again repeats no charge and no event.

A road's steps, events and passes always come in the same order, so a count of them is a position.
A resumed road does all that lies before its stored position silently and for free.
"""

from collections.abc import Callable
from math import inf

from stageflow.runtime.core.events import Record
from stageflow.runtime.core.visits import Visit


class Trails:
    """The positions of one run's roads."""

    def __init__(self, emit: Callable[[Record], None]) -> None:
        self.emit = emit
        self.stored: dict[str, int] = {}
        """By road, as of the last stretch of the run. A road that is absent was over by then."""
        self.moved: dict[Trail, None] = {}

    def main(self) -> "Trail":
        return Trail(self, None, 0, self.stored.get("", 0))

    def cut(self) -> dict[str, int]:
        """The positions that have changed since the last cut."""
        moved, self.moved = self.moved, {}
        for trail in moved:
            trail.is_stored = True
        return {trail.key: trail.position for trail in moved}


class Trail:
    __slots__ = ("_block", "_index", "_trails", "is_stored", "past", "position")

    def __init__(self, trails: Trails, block: Visit | None, index: int, past: float) -> None:
        self._trails = trails
        self._block = block
        self._index = index
        self.past = past
        self.position = 0
        self.is_stored = False

    @property
    def key(self) -> str:
        return "" if self._block is None else f"{self._block.path}[{self._index}]"

    @property
    def replaying(self) -> bool:
        """Whether the next thing that the road does is one that it has done before."""
        return self.position < self.past

    def advance(self) -> bool:
        """Count one thing done, and say if it is new."""
        self.position += 1
        if self.position <= self.past:
            return False
        self._trails.moved[self] = None
        return True

    def catch_up(self) -> None:
        """Pass over the rest of what the road had done, so that all it does next is new."""
        if self.position < self.past < inf:
            self.position = int(self.past)

    def emit(self, record: Record) -> None:
        if self.advance():
            self._trails.emit(record)

    def spawn(self, block: Visit, index: int) -> "Trail":
        """The trail of one of a block's passes or branches."""
        trail = Trail(self._trails, block, index, 0)
        if self.advance():
            self._trails.moved[trail] = None
        else:
            trail.past = self._trails.stored.get(trail.key, inf)
            trail.is_stored = True
        return trail

    def finish(self) -> None:
        if not self.is_stored:  # begun and ended between two commits, it needs no position
            del self._trails.moved[self]
