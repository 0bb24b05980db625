"""Busy time, and the one timer that enforces every limit on it."""

import time
from asyncio import AbstractEventLoop, BaseEventLoop, TimerHandle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Final, Protocol

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.handles import Handle

_RESOLUTION: Final = 0.005  # each firing looks at every watched stage, so firings are spaced out


def clock_of(loop: AbstractEventLoop) -> Callable[[], float]:
    """A test loop's virtual time, or else the real time.

    Not simply `loop.time`: uvloop's stands still while a task computes.
    """
    stock = getattr(loop.time, "__func__", None) is BaseEventLoop.time
    return time.monotonic if stock or not isinstance(loop, BaseEventLoop) else loop.time


class Watched(Protocol):
    def watch(self, now: float) -> float:
        """Act on whatever is due, and say when to look again."""


class BusyClock:
    """Runs while any `Activity` does. It starts stopped, with `banked` seconds already used."""

    def __init__(
        self,
        limit: float,
        on_deadline: Callable[[BudgetExceeded], None],
        lost_seconds: Callable[[], float],
    ) -> None:
        self.limit = limit
        self.on_deadline = on_deadline
        self.now: Callable[[], float] = time.monotonic
        self.epoch = time.time() - time.monotonic()
        """Unix time less `now()`."""
        self.banked = 0.0
        self.working = 0
        """How many activities run."""
        self.deadline = inf
        """When the limit is reached, if the clock does not stop before."""
        self.tick = inf
        """How soon after the clock starts the watched are looked at."""
        self.watched: dict[Watched, None] = {}
        self._lost_seconds = lost_seconds
        self._since = 0.0
        self._billed: float = 0
        self._timer: TimerHandle | None = None
        self._due = inf

    def bind(self, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.now = clock_of(loop)
        self.epoch = time.time() - self.now()

    def unix_time(self) -> float:
        return self.epoch + self.now()

    @property
    def seconds(self) -> float:
        if self.working and (stretch := self.now() - self._lost_seconds() - self._since) > 0:
            return self.banked + stretch
        return self.banked

    @property
    def whole_microseconds(self) -> float:
        """`seconds`, as they are billed. It never goes back, as that would be a refund."""
        # With a nanosecond more, for a restored figure that its float is just short of.
        if (seconds := int(self.seconds * 1e6 + 1e-3) / 1e6) > self._billed:
            self._billed = seconds
        return self._billed

    def _start(self) -> None:
        self.working += 1
        if self.working == 1:
            now = self.now()
            self._since = now - self._lost_seconds()
            self.deadline = now + self.limit - self.banked
            if self.limit != inf or self.tick != inf:
                self.wake_at(min(self.deadline, now + self.tick))

    def _stop(self) -> None:
        if self.working == 1:
            self.banked = self.seconds
            self.deadline = inf
        self.working -= 1

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Count work that does not await, and that may come while the clock stands."""
        began = self.now()
        try:
            yield
        finally:
            if not self.working:
                self.banked += self.now() - began

    def check(self) -> bool:
        """Report the deadline if it has passed, and say whether it has."""
        if self.limit == inf:
            return False
        if (seconds := self.seconds) >= self.limit:
            self.on_deadline(BudgetExceeded("seconds", self.limit, round(seconds, 6)))
            return True
        if self.working:  # lost time puts it off
            self.deadline = self._since + self._lost_seconds() + self.limit - self.banked
        return False

    def wake_at(self, due: float) -> None:
        """Have the timer fire no later than `due`."""
        if due < self._due:
            self.close()
            self._due = due
            self._timer = self.loop.call_later(due - self.now(), self._fire)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._due = None, inf

    def _fire(self) -> None:
        self.close()
        has_passed = self.check()
        now = self.now()
        due = min([watched.watch(now) for watched in list(self.watched)], default=inf)
        if not has_passed:
            due = min(due, self.deadline)
        self.wake_at(max(due, now + _RESOLUTION))


class Activity(Handle):
    """One line of work. It keeps the clock running, except while it has a `Pause`."""

    __slots__ = ("clock", "pauses")

    def __init__(self, clock: BusyClock) -> None:
        self.released = False
        self.clock = clock
        self.pauses = 0
        clock._start()

    def _give_back(self) -> None:
        if not self.pauses:
            self.clock._stop()


class Pause(Handle):
    __slots__ = ("_activity",)

    def __init__(self, activity: Activity) -> None:
        self.released = False
        self._activity = activity
        activity.pauses += 1
        if activity.pauses == 1 and not activity.released:
            activity.clock._stop()

    def _give_back(self) -> None:
        activity = self._activity
        activity.pauses -= 1
        if not activity.pauses and not activity.released:
            activity.clock._start()
