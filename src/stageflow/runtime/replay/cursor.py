"""How far each road has come, so that walking it again repeats no charge and no event.

A road enters and leaves its nodes, and opens its blocks, in the same order on every walk, so a
count of those is a position. Events play no part in it.
"""

from collections.abc import Callable
from math import inf

from stageflow.metering.clock import Activity, Pause
from stageflow.runtime.core.events import Record
from stageflow.runtime.core.journal import Cursor
from stageflow.runtime.core.visits import Visit


class Positions:
    """Those of one run: a road's under its pass's path, and a block's count of passes under its."""

    def __init__(self, emit: Callable[[Record], None]) -> None:
        self.emit = emit
        self.stored: dict[str, int] = {}
        """As of the last segment. A pass that had begun and is absent was over by then."""
        self.moved: dict[ReplayCursor, None] = {}
        self.passed = 0
        """The nodes and passes that ended in this segment, old or new, which a checkpoint skips."""

    def cursor(self, block: Visit | None, index: int | None, is_old: bool) -> "ReplayCursor":
        cursor = ReplayCursor(self, block, index)
        if is_old:
            cursor.begin_at(self.stored.get(cursor.key, 0 if index is None else inf))
        elif index is not None:
            self.moved[cursor] = None
        return cursor

    def cut(self) -> dict[str, int]:
        """The positions that have changed since the last cut."""
        moved, self.moved = self.moved, {}
        for cursor in moved:
            cursor.is_stored = True
        return {cursor.key: cursor.position for cursor in moved}


class ReplayCursor(Cursor):
    def __init__(self, positions: Positions, block: Visit | None, index: int | None) -> None:
        self._positions = positions
        self._block = block
        self._index = index
        self._pause: Pause | None = None
        self.replaying = False
        self.position = 0
        self.past: float = 0
        self.is_stored = False
        self.passed = 0
        """Its part of `Positions.passed`, with that of the passes that have ended within it."""

    @property
    def key(self) -> str:
        path = "" if self._block is None else self._block.path
        return path if self._index is None else f"{path}[{self._index}]"

    def begin_at(self, past: float) -> None:
        self.past, self.replaying = past, past > 0
        self.is_stored = past > 0 or self.key in self._positions.stored

    def excuse(self, activity: Activity) -> None:
        """Keep the road off the clock until it has caught up: that work has been billed."""
        if self.replaying:
            self._pause = Pause(activity)

    @property
    def is_past_next_node(self) -> bool:  # type: ignore[override]
        return self.position + 1 < self.past

    def emit(self, record: Record) -> None:
        if not self.replaying:
            self._positions.emit(record)

    def count_progress(self) -> None:
        if self.replaying:
            self.seek(self.position + 1)
        else:
            self.position += 1
            self._positions.moved[self] = None

    count_step = count_progress

    def leave_behind(self) -> None:
        """A node or a pass has ended."""
        self.passed += 1
        self._positions.passed += 1

    def seek(self, position: int) -> None:
        self.position = position
        if position >= self.past:
            self.catch_up()

    def catch_up(self) -> None:
        self.replaying = False
        if self._pause is not None:
            self._pause.release()
            self._pause = None

    def has_begun_next_pass(self) -> bool:
        """Whether this road's position alone shows that of the block that it stands in."""
        return self.replaying

    def pass_over(self, path: str, part: str) -> None:
        """The outcome of `part` of a visit was recalled, and its work is not done again."""

    def drop(self) -> None:
        """What began and succeeded between two commits needs no position."""
        if not self.is_stored:
            self._positions.moved.pop(self, None)
