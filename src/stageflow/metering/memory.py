"""The `frame_bytes` gauge, and the memory that a run keeps alive.

A value has two measures. Its size is its length as JSON, which is what a plan limits. Its footprint
is about the memory that a plain copy takes, which is what bounds a graph under any plan.
"""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.handles import Handle
from stageflow.values import CONTAINERS, Sizer, footprint, json_size

LIVE_FACTOR: Final = 64
"""How many times the limit all live passes and branches may hold together."""
ARGUMENTS_FACTOR: Final = 8
"""How many times the limit one stage's arguments may weigh together. The stage may copy each."""
MAX_BUILT: Final = 96_000_000
"""The footprint of all that a graph may hold, beyond what it was given."""
GIVEN_FACTOR: Final = 4
"""How many times over it may hold what the host, its stages and people have given it."""
LIGHT: Final = 64
"""A value of no more than this size is not worth a second measure."""
_REWORKED: Final = 2
"""How many times its arguments a stage may return by only encoding or joining them."""
_SHARE_STEP: Final = 256_000
_WEIGHED: Final = CONTAINERS | {str, bytes}


class NameSizes(dict[str, int]):
    """What each variable's name adds to a frame, with its quotes, colon and comma."""

    def __missing__(self, name: str) -> int:
        size = self[name] = json_size(name) + 2
        return size


class ByteLimiter:
    """Holds a run's values to both measures. A run with no limits has none."""

    def __init__(
        self, limit: float, interrupt: Callable[[], object], tell_share: Callable[[int], None]
    ) -> None:
        self.limit = limit
        self.peak = 0
        self.live = 0
        self.live_footprint = 0
        """These two are the sums of its pins."""
        self.max_live = limit * LIVE_FACTOR
        self.max_footprint = MAX_BUILT
        self.start: Iterable[Any] = ()
        """The starting values, until it matters what they weigh."""
        self.names = NameSizes()
        self.sizer = Sizer(interrupt)
        self._tell_share = tell_share
        self.told = 0
        self.next_look = _SHARE_STEP
        """From `told` up to here, `live_footprint` fits, and the share knows enough of it."""

    def footprint(self, value: Any) -> int:
        return footprint(value, sizer=self.sizer)

    def is_light(self, value: Any) -> bool:
        size = json_size(value, LIGHT, self.sizer)
        return size <= LIGHT and size <= self.limit

    def weigh_start(self) -> int:
        """Make room for the starting frame, unless an earlier segment has. Gives its footprint."""
        weight = sum(footprint(value, sizer=self.sizer) for value in self.start)
        self.max_footprint = max(self.max_footprint, MAX_BUILT + GIVEN_FACTOR * weight)
        self.start = ()
        return weight

    def admit(self, values: Mapping[str, Any], sources: Mapping[str, Any]) -> None:
        """Make room for frozen values that a person gave, or that a stage made of `sources`.

        Only what the stage added counts: a graph earns nothing by having its own values back.
        """
        weight = 0
        for name in values:
            # A container that has its size has been in a frame.
            if type(values[name]) in _WEIGHED and not getattr(values[name], "size", 0):
                weight += footprint(values[name], inf, self.sizer)
        if weight:
            for source in sources.values():
                weight -= _REWORKED * footprint(source, weight, self.sizer)
            self.max_footprint += GIVEN_FACTOR * max(weight, 0)

    def require_room(self, weight: int) -> None:
        if weight > self.max_footprint:
            self.weigh_start()
        if weight > self.max_footprint:
            raise BudgetExceeded("frame_bytes", self.max_footprint, weight)

    def move_footprint(self, total: int) -> None:
        if total > self.live_footprint:
            self.require_room(total)
        if (told := total - total % _SHARE_STEP) != self.told:
            self._tell_share(told - self.told)
            self.told = told
        self.next_look = min(told + _SHARE_STEP, self.max_footprint + 1)

    def reach(self, size: int) -> None:
        """A frame is about to be as large as any before it."""
        size = max(size, len("{}"))
        if size > self.limit:
            raise self.exceeded(size)
        self.peak = size

    def exceeded(self, size: int) -> BudgetExceeded:
        return BudgetExceeded("frame_bytes", self.limit, size)


class Pin(Handle):
    """Values that count as live until it is released. With no limiter, nothing is counted."""

    __slots__ = ("_limiter", "footprint", "size")

    def __init__(self, limiter: ByteLimiter | None) -> None:
        self.released = False
        self._limiter = limiter
        self.size = self.footprint = 0

    def add(self, size: int, footprint: int) -> None:
        """Count that much more, or less; or raise `BudgetExceeded` and count none of it."""
        if (limiter := self._limiter) is not None:
            live = limiter.live + size
            if live > limiter.max_live:
                raise BudgetExceeded("frame_bytes", limiter.max_live, live)
            if footprint:
                total = limiter.live_footprint + footprint
                if not limiter.told <= total < limiter.next_look:
                    limiter.move_footprint(total)
                limiter.live_footprint = total
                self.footprint += footprint
            limiter.live = live
            self.size += size

    def hold(self, value: Any) -> None:
        """Count a frozen value that no frame has. It must fit in one by itself."""
        if (limiter := self._limiter) is not None:
            size = json_size(value, limiter.limit, limiter.sizer)
            if size > limiter.limit:
                raise limiter.exceeded(size)
            self.add(size, limiter.footprint(value) if size > LIGHT else 0)

    def _give_back(self) -> None:
        if self.footprint:
            self.add(0, -self.footprint)
        if self._limiter is not None:
            self._limiter.live -= self.size
