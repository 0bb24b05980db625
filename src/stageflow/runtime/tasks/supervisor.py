"""Carrying a stage's coroutine once it has suspended.

A stage runs inline in its road's task, and most never suspend. One that does is driven from here,
as a task would drive it, so that its road can always get away: from a stage that ignores its
cancellation, from one that awaits something that does, and from a thread.
"""

from asyncio import CancelledError, Future
from collections.abc import Callable, Generator
from functools import partial
from math import inf
from types import coroutine
from typing import Any, Final

from stageflow.metering.clock import BusyClock
from stageflow.metering.futures import wake

DONE: Final[Any] = object()
GRACE: Final = 0.4
"""The seconds that a cancelled stage has to clean up before its road goes on without it."""
LONG_STEP: Final = 0.005


class Supervisor:
    __slots__ = (
        "_clock",
        "_grace",
        "_signal",
        "_steps",
        "_undelivered",
        "_waiter",
        "abandoned",
        "disturbed",
        "due",
        "interrupted",
        "worked",
    )

    def __init__(
        self, steps: Generator[Any, Any, Any], signal: Any, clock: BusyClock, grace: float
    ) -> None:
        self._steps = steps
        self._signal: Future[Any] | None = signal
        """What the stage waits for; `None` for one turn of the loop."""
        self._clock = clock
        self._grace = grace
        self._waiter: Future[None] | None = None
        self._undelivered = False
        self.interrupted = False
        self.abandoned = False
        self.disturbed = False
        """Whether any cancellation, ours or the task's, has been passed on to the stage."""
        self.worked = 0.0
        """The seconds of all its steps since it first suspended."""
        self.due = inf
        """When the stage's timeout, or after an interruption its grace, runs out."""

    def halt(self) -> None:
        """Cancel the stage at its next `await`."""
        if not self.interrupted:
            self.interrupted = self._undelivered = True
            self.due = self._clock.now() + self._grace
            self._clock.wake_at(self.due)
            wake(self._waiter)

    def watch(self, now: float) -> float:
        if now >= self.due and self.interrupted:
            self.abandoned, self.due = True, inf
            wake(self._waiter)
        elif now >= self.due:
            self.halt()
        return self.due

    @property
    def cancelled(self) -> bool:
        """Whether the stage was cancelled, and not merely about to be when it returned."""
        return self.interrupted and not self._undelivered

    @coroutine
    def drive(
        self, on_long_step: Callable[[float], None], patient: bool = False
    ) -> Generator[Any, Any, bool]:
        """Run the stage to its end, or unless `patient` until it is abandoned. Says if it ended."""
        now = self._clock.now
        while (signal := self._signal) is not DONE:
            if self.abandoned and not self._undelivered and not patient:
                return False
            try:
                if self._undelivered:
                    self._undelivered = False
                    raise CancelledError
                if signal is None:
                    yield
                elif not signal.done():
                    yield from self._wait_for(signal)
            except CancelledError as cancel:
                # Ours, or the task's: a stage's own `asyncio.timeout` arrives this way.
                self.disturbed = True
                if signal is None or not signal.cancel(*cancel.args[:1]):
                    self._throw(cancel)
            else:
                if not self._undelivered and (signal is None or signal.done()):
                    began = now()
                    try:
                        self._signal = next(self._steps, DONE)
                    finally:
                        self.worked += (took := now() - began)
                        if took > LONG_STEP:
                            on_long_step(took)
        return True

    def _wait_for(self, signal: Future[Any]) -> Generator[Any, Any, None]:
        signal._asyncio_future_blocking = False  # a task's receipt for the future that it was given
        self._waiter = signal.get_loop().create_future()
        on_done = partial(wake, self._waiter)
        signal.add_done_callback(on_done)
        try:
            yield from self._waiter.__await__()
        finally:
            signal.remove_done_callback(on_done)

    def _throw(self, cancel: CancelledError) -> None:
        if self._signal is not None:
            self._signal._asyncio_future_blocking = False
        try:
            self._signal = self._steps.throw(cancel)
        except StopIteration:
            self._signal = DONE
