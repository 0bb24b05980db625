"""Sharing one process's time among tenants, so that one's computing does not hold up another.

Work comes in two kinds. What yields every few milliseconds takes *turns*: a busy tenant stands in
one line with the other busy ones, and rests while a much quieter one is being served. What
cannot yield is a *stall*: a tenant has an allowance of those, which lasts while it has neighbours.
Neither holds back a tenant that has the process to itself.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Hashable
from concurrent.futures import ThreadPoolExecutor
from math import exp, inf
from types import coroutine
from typing import Any, Final, TypeVar

T = TypeVar("T")

TURN_SECONDS: Final = 0.002
STALL_SECONDS: Final = 0.005
"""Work that goes on for longer than this without yielding is a stall."""
STALL_SHARE: Final = 0.05
_STALL_BURST_SECONDS: Final = 0.5
_BUSY_LOAD: Final = 0.1
"""A tenant that has lately used more of a core than this is busy."""
_LATELY_SECONDS: Final = 0.25
_REST_FOR_EACH_SECOND: Final = 4
_LONGEST_REST_SECONDS: Final = 0.01
_SERVED_WITHIN_SECONDS: Final = 0.05
_NEIGHBOUR_SECONDS: Final = 2.0
"""How long a tenant counts as a neighbour after its last request or run."""


class _RecentLoad:
    """The part of a core that has lately been used: a moving average."""

    def __init__(self) -> None:
        self._load, self._counted = 0.0, time.monotonic()

    def now(self) -> float:
        return self._load * exp((self._counted - time.monotonic()) / _LATELY_SECONDS)

    def spend(self, seconds: float) -> None:
        self._load, self._counted = self.now() + seconds / _LATELY_SECONDS, time.monotonic()


class _StallBudget:
    """Seconds that accrue at `rate`, up to `most`, and can be overdrawn."""

    def __init__(self, rate: float, most: float) -> None:
        self._rate, self._most = rate, most
        self._balance, self._counted = most, time.monotonic()

    def balance(self) -> float:
        return min(self._balance + (time.monotonic() - self._counted) * self._rate, self._most)

    def spend(self, seconds: float) -> None:
        self._balance, self._counted = self.balance() - seconds, time.monotonic()


class FairShare:
    """What the tenants of one event loop have in common."""

    def __init__(self) -> None:
        self.line = asyncio.Lock()
        self.threads = ThreadPoolExecutor(8, "stageflow-compute")
        self.present: dict[TimeShare, float] = {}
        """Until when each tenant counts as a neighbour."""
        self.being_served: dict[TimeShare, float] = {}
        """Tenants that wait for something brief, and by when they should have it."""
        self.on_threads: dict[TimeShare, float] = {}
        """Tenants that compute on a thread, and from when the loop's silence is their doing."""
        self.is_metering = False
        self.stalled = 0.0
        """The seconds for which tenants have held the event loop up."""
        self._stalled_until = -inf
        self.lags = deque[float](maxlen=600)
        """How late the event loop was, for each tenth of a second in the last minute."""

    async def measure_lag(self) -> None:
        while True:
            due = time.monotonic() + 0.1
            await asyncio.sleep(0.1)
            self.lags.append(max(time.monotonic() - due, 0))

    def note_stall(self, culprit: "TimeShare", began: float) -> None:
        now = time.monotonic()
        seconds = now - max(began, self._stalled_until)
        if seconds > 0:
            self._stalled_until = now
            self.stalled += seconds
            culprit.stalled += seconds


class TimeShare:
    """One tenant's part of a `FairShare`."""

    def __init__(self, shared: FairShare) -> None:
        self._shared = shared
        self._load = _RecentLoad()
        self._stalls = _StallBudget(STALL_SHARE, _STALL_BURST_SECONDS)
        self._stalling_kinds: set[Hashable] = set()
        self._since_turn = 0.0
        self._runs = 0
        self._paced_until = -inf
        self._request_line = asyncio.Lock()
        self._run_line = asyncio.Lock()
        self.spent = 0.0
        self.stalled = 0.0

    def serving(self) -> None:
        """Note that the tenant is waiting for something brief."""
        now, shared = time.monotonic(), self._shared
        shared.present[self] = inf if self._runs else now + _NEIGHBOUR_SECONDS
        shared.being_served[self] = now + _SERVED_WITHIN_SECONDS

    def served(self) -> None:
        """Note that the tenant has no request open."""
        if not self._runs:
            self._shared.being_served.pop(self, None)

    def count_runs(self, change: int) -> None:
        self._runs += change
        self.serving()

    def spend(self, seconds: float, kind: Hashable = None) -> None:
        """Count one piece of work that did not yield."""
        self.spent += seconds
        self._since_turn += seconds
        self._load.spend(seconds)
        if seconds > STALL_SECONDS and self._has_neighbour():
            self._stalls.spend(seconds)
            self._stalling_kinds.add(kind)

    def overdrawn_seconds(self) -> float:
        """How long the tenant must wait before it may stall the process again."""
        balance = self._stalls.balance()
        if balance > 0:
            self._stalling_kinds.clear()
            return 0
        return -balance / STALL_SHARE if self._has_neighbour() else 0

    def has_stalled(self, kind: Hashable) -> bool:
        return kind in self._stalling_kinds

    def lost_seconds(self) -> float:
        """A running total of the time for which other tenants have held this one up."""
        shared = self._shared
        for culprit, since in shared.on_threads.items():
            shared.note_stall(culprit, since)
        return shared.stalled - self.stalled

    async def give_way(self) -> None:
        """Called by work that has had the event loop for a turn and wants another."""
        if not self._shared.is_metering:
            self.spend(TURN_SECONDS)
        if self._load.now() <= _BUSY_LOAD:
            await asyncio.sleep(0)
        else:
            async with self._run_line:
                await self._take_turn()

    async def wait_for_turn(self) -> None:
        """Called before a small piece of work. Many of those fit in one turn."""
        if self._is_turn_over() and self._has_neighbour():
            async with self._request_line:
                if self._is_turn_over():
                    await self._take_turn()

    async def keep_pace(self, seconds: float, patience: float) -> bool:
        """Space out, by `seconds` each, pieces of work that cannot be metered. False if this one
        would have to wait longer than `patience`."""
        now = time.monotonic()
        wait = max(self._paced_until - now, 0) if self._has_neighbour() else 0
        if wait > patience:
            return False
        self._paced_until = now + wait + seconds
        await asyncio.sleep(wait)
        return True

    @coroutine
    def metered(self, work: Coroutine[Any, Any, T], kind: Hashable) -> Generator[Any, None, T]:
        """Await `work`, and count the processor time of each of its steps."""
        step: Callable[[], Any] = work.__await__().__next__
        resume = step
        while True:
            try:
                awaited = self.timed(resume, kind)
            except StopIteration as done:
                result: T = done.value
                return result
            try:
                yield awaited
                resume = step
            except BaseException as error:
                resume = _throwing(work, error)

    def timed(self, work: Callable[[], T], kind: Hashable = None) -> T:
        """Call `work` on the event loop, and count its processor time."""
        shared = self._shared
        if shared.is_metering:
            return work()
        shared.is_metering, began = True, time.thread_time()
        try:
            return work()
        finally:
            shared.is_metering, seconds = False, time.thread_time() - began
            self.spend(seconds, kind)
            if seconds > STALL_SECONDS:
                shared.note_stall(self, time.monotonic() - seconds)

    async def on_thread(self, work: Callable[[], T], kind: Hashable) -> T:
        """Call `work` on a thread. It still stalls the loop whenever it keeps the interpreter."""
        shared, watch = self._shared, Stopwatch(work)
        done = asyncio.get_running_loop().run_in_executor(shared.threads, watch)
        try:
            while not done.done():
                shared.on_threads[self] = since = time.monotonic() + STALL_SECONDS
                await asyncio.wait([done], timeout=TURN_SECONDS)
                shared.note_stall(self, since)
        finally:
            del shared.on_threads[self]
            self.spend(watch.seconds, kind)
        result: T = done.result()
        return result

    def _is_turn_over(self) -> bool:
        return self._since_turn >= TURN_SECONDS and self._load.now() > _BUSY_LOAD

    async def _take_turn(self) -> None:
        load = self._load.now()
        if _anyone(self._shared.being_served, lambda other: other._load.now() < load / 2):
            await asyncio.sleep(
                min(self._since_turn * _REST_FOR_EACH_SECOND, _LONGEST_REST_SECONDS)
            )
        async with self._shared.line:
            await asyncio.sleep(0)
        self._since_turn = 0

    def _has_neighbour(self) -> bool:
        """Those who stall the process themselves are not waited for."""
        return _anyone(
            self._shared.present,
            lambda other: other is not self and other._stalls.balance() > _STALL_BURST_SECONDS / 2,
        )


def _anyone(deadlines: dict[TimeShare, float], counts: Callable[[TimeShare], bool]) -> bool:
    """Whether one counts whose time has not passed. Those whose time has are dropped."""
    now, passed, found = time.monotonic(), [], False
    for share, until in deadlines.items():
        if until < now:
            passed.append(share)
        elif found := counts(share):
            break
    for share in passed:
        del deadlines[share]
    return found


class Stopwatch:
    """Calls `work` on whichever thread calls it, and adds up the processor time that it takes."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self._work = work
        self.seconds = 0.0

    def __call__(self, *arguments: Any) -> Any:
        began = time.thread_time()
        try:
            return self._work(*arguments)
        finally:
            self.seconds += time.thread_time() - began


def _throwing(work: Coroutine[Any, Any, Any], error: BaseException) -> Callable[[], Any]:
    return lambda: work.throw(error)
