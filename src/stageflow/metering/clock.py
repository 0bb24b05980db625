"""Busy time, and the one timer that enforces every limit on it."""

import time
from asyncio import AbstractEventLoop, BaseEventLoop, TimerHandle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Final, Protocol

from stageflow.exceptions import BudgetExceeded

_RESOLUTION: Final = 0.005  # each firing looks at every watched stage, so firings are spaced out


def clock_of(loop: AbstractEventLoop) -> Callable[[], float]:
    """A test loop's virtual time, or else the real time.

    Not simply `loop.time`: uvloop's stands still while a task computes.
    """
    stock = getattr(loop.time, "__func__", None) is BaseEventLoop.time
    return loop.time if isinstance(loop, BaseEventLoop) and not stock else time.monotonic


class Watched(Protocol):
    def watch(self, now: float) -> float:
        """Act on whatever is due, and say when to look again."""


class BusyClock:
    """Runs while anything works. It starts stopped, with `banked` seconds already used."""

    def __init__(self, limit: float, on_deadline: Callable[[BudgetExceeded], None]) -> None:
        self.limit = limit
        self.on_deadline = on_deadline
        self.now: Callable[[], float] = time.monotonic
        self.banked = 0.0
        self.working = 0
        self.deadline = inf
        """When the limit is reached, if the clock does not stop before."""
        self.watched: dict[Watched, None] = {}
        self._since = 0.0
        self._timer: TimerHandle | None = None
        self._due = inf

    def bind(self, loop: AbstractEventLoop) -> None:
        self._loop = loop
        self.now = clock_of(loop)

    @property
    def seconds(self) -> float:
        return self.banked + (self.now() - self._since if self.working else 0)

    def work(self) -> None:
        self.working += 1
        if self.working == 1:
            self._since = self.now()
            self.deadline = self._since + self.limit - self.banked
            self.wake_at(self.deadline)

    def rest(self) -> None:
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

    def check(self) -> None:
        """Report the deadline if it has passed."""
        if self.limit != inf and (seconds := self.seconds) >= self.limit:
            self.on_deadline(BudgetExceeded("seconds", self.limit, round(seconds, 6)))

    def wake_at(self, due: float) -> None:
        """Have the timer fire no later than `due`."""
        if due < self._due:
            self.close()
            self._due = due
            self._timer = self._loop.call_later(due - self.now(), self._fire)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._due = None, inf

    def _fire(self) -> None:
        self.close()
        # Read before the check: a deadline that passes in between is then reported, not dropped.
        is_ahead = self.seconds < self.limit
        self.check()
        now = self.now()
        due = min([watched.watch(now) for watched in list(self.watched)], default=inf)
        if is_ahead:
            due = min(due, self.deadline)
        self.wake_at(max(due, now + _RESOLUTION))
