"""Sharing one process's time among tenants, so that one's computing does not hold up another.

Work is counted in pieces, from one pause to the next. Between them a busy tenant takes *turns*: it
stands in one line with the other busy ones, and rests while a quieter one is being served. So a
neighbour's request waits for about one piece. A long piece is a *stall*, and a tenant's stalls may
fill so little of the time that they stay out of a neighbour's 99th percentile.
A tenant that has the process to itself is neither counted nor held back.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import exp, inf
from types import coroutine
from typing import Any, Final, TypeVar

from stageflow.server.service.pausing import in_pieces

T = TypeVar("T")

TURN_SECONDS: Final = 0.002
STALL_SECONDS: Final = 0.005
"""What a piece takes beyond this is a stall."""
STALL_SHARE: Final = 0.005
DEBT_TO_BEGIN: Final = 0.02
"""With more seconds of stalls to make up for, a tenant may not send a large body."""
DEBT_TO_GO_ON: Final = 0.25
"""With more than this, nothing of its that stalls goes on. It sees one large body through."""
_FORGIVEN_SHARE: Final = 0.0025
_BUSY_LOAD: Final = 0.1
"""A tenant that has lately used more of a core than this is busy."""
_LATELY_SECONDS: Final = 0.25
_REST_FOR_EACH_SECOND: Final = 4
_LONGEST_REST_SECONDS: Final = 0.05
_LOOK_SECONDS: Final = 0.001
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

    async def keep_time(self) -> None:
        """Measure the loop's lag, and forget the tenants that have left."""
        while True:
            due = time.monotonic() + 0.1
            await asyncio.sleep(0.1)
            now = time.monotonic()
            self.lags.append(max(now - due, 0))
            self.present = {each: end for each, end in self.present.items() if end > now}
            self.being_served = {each: end for each, end in self.being_served.items() if end > now}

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
        self._repaid_at = self._forgiven_until = -inf
        self._stalling_kinds: set[Hashable] = set()
        self._since_turn = self._excused = 0.0
        self._runs = 0
        self._paced_until = self._rested_at = -inf
        self._request_line = asyncio.Lock()
        self._run_line = asyncio.Lock()
        self.stalled = 0.0

    def serving(self) -> None:
        """Note that the tenant is waiting for something brief."""
        now, shared = time.monotonic(), self._shared
        shared.present[self] = inf if self._runs else now + _NEIGHBOUR_SECONDS
        shared.being_served[self] = now + _SERVED_WITHIN_SECONDS

    def served(self) -> None:
        """Note that the tenant has no request open. Its next may be on its way."""
        if not self._runs:
            self._shared.being_served[self] = time.monotonic() + TURN_SECONDS

    def count_runs(self, change: int) -> None:
        self._runs += change
        self.serving()

    # Counting.

    def spend(self, seconds: float, kind: Hashable = None) -> None:
        """Count one piece of work."""
        self._since_turn += seconds
        self._load.spend(seconds)
        seconds, self._excused = seconds - self._excused, 0
        if seconds > DEBT_TO_GO_ON / 2 and (now := time.monotonic()) > self._forgiven_until:
            # A rare one is no habit: it may be a collection, or a stage's first import.
            self._forgiven_until = now + seconds / _FORGIVEN_SHARE
        elif seconds > STALL_SECONDS:
            if not self._debt():
                self._repaid_at, self._stalling_kinds = time.monotonic(), set()
            self._repaid_at += (seconds - STALL_SECONDS) / STALL_SHARE
            self._stalling_kinds.add(kind)

    def excuse(self, seconds: float) -> None:
        """So much of the piece in hand takes turns, but is no stall of the tenant's. A host's stage
        that blocks would do so for all its tenants, and at their rations the process would idle."""
        if self._shared.is_metering:
            self._excused += seconds

    def timed(self, kind: Hashable, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` on the event loop, and count its processor time."""
        shared = self._shared
        if shared.is_metering or not self.has_neighbour():
            return work(*arguments)
        shared.is_metering, began = True, time.thread_time()
        try:
            return work(*arguments)
        finally:
            shared.is_metering, seconds = False, time.thread_time() - began
            self.spend(seconds, kind)
            if seconds > STALL_SECONDS:
                shared.note_stall(self, time.monotonic() - seconds)

    @coroutine
    def metered(self, work: Coroutine[Any, Any, T], kind: Hashable) -> Generator[Any, None, T]:
        """Await `work`, and count each of its steps."""
        resume: Callable[[Any], Any] = work.send
        thrown: BaseException | None = None
        while True:
            try:
                awaited = self.timed(kind, resume, thrown)
            except StopIteration as done:
                result: T = done.value
                return result
            finally:
                thrown = None  # or its traceback and this frame would keep each other
            try:
                yield awaited
                resume = work.send
            except BaseException as error:
                resume, thrown = work.throw, error

    def for_thread(self, work: Callable[..., T], kind: Hashable, pauses: bool) -> Callable[..., T]:
        """`work`, to be called on a thread, where it is counted. If it `pauses` it takes turns."""
        if not self.has_neighbour():
            return work
        loop = asyncio.get_running_loop()

        def after_piece(seconds: float) -> None:
            loop.call_soon_threadsafe(self.spend, seconds, kind)
            for _ in self._resting(seconds) if pauses else ():
                time.sleep(_LOOK_SECONDS)

        return partial(in_pieces, work, TURN_SECONDS if pauses else None, after_piece)

    async def on_thread(self, work: Callable[[], T], kind: Hashable) -> T:
        """Call `work` on a thread. It still stalls the loop whenever it keeps the interpreter."""
        shared, call = self._shared, self.for_thread(work, kind, pauses=True)
        done = asyncio.get_running_loop().run_in_executor(shared.threads, call)
        try:
            while not done.done():
                shared.on_threads[self] = since = time.monotonic() + STALL_SECONDS
                await asyncio.wait([done], timeout=TURN_SECONDS)
                shared.note_stall(self, since)
        finally:
            del shared.on_threads[self]
        return done.result()

    def lost_seconds(self) -> float:
        """A running total of the time for which other tenants have held this one up."""
        shared = self._shared
        for culprit, since in shared.on_threads.items():
            shared.note_stall(culprit, since)
        return shared.stalled - self.stalled

    # Waiting.

    def overdrawn_seconds(self, most_debt: float) -> float:
        """How long the tenant must wait until its debt is no more than this."""
        over = self._debt() - most_debt
        return over / STALL_SHARE if over > 0 and self.has_neighbour() else 0

    def has_stalled(self, kind: Hashable) -> bool:
        return kind in self._stalling_kinds

    def has_neighbour(self) -> bool:
        present = self._shared.present
        return len(present) > (self in present)

    def is_heavy(self) -> bool:
        """Whether it is busy, or has stalls to make up for."""
        return self._load.now() > _BUSY_LOAD or self._debt() > 0

    async def give_way(self) -> None:
        """Called by work that has had the event loop for a turn and wants another."""
        if self._load.now() <= _BUSY_LOAD:
            await asyncio.sleep(0)
        else:
            async with self._run_line:
                await self._take_turn()

    async def wait_for_turn(self) -> None:
        """Called before a small piece of work. Many of those fit in one turn."""
        if self._is_turn_over() and self.has_neighbour():
            async with self._request_line:
                if self._is_turn_over():
                    await self._take_turn()

    async def keep_pace(self, seconds: float, patience: float) -> bool:
        """Space out, by `seconds` each, pieces of work that cannot be metered. False if this one
        would have to wait longer than `patience`."""
        now = time.monotonic()
        wait = max(self._paced_until - now, 0) if self.has_neighbour() else 0
        if wait > patience:
            return False
        self._paced_until = now + wait + seconds
        await asyncio.sleep(wait)
        return True

    def _debt(self) -> float:
        """The seconds of stalls that the tenant has yet to make up for."""
        return max(self._repaid_at - time.monotonic(), 0) * STALL_SHARE

    def _is_turn_over(self) -> bool:
        return self._since_turn >= TURN_SECONDS and self._load.now() > _BUSY_LOAD

    async def _take_turn(self) -> None:
        async with self._shared.line:
            # Two rounds of the loop: one reads what came during the turn, and one takes it up.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        for _ in self._resting(self._since_turn):
            await asyncio.sleep(_LOOK_SECONDS)
        self._since_turn = 0

    def _resting(self, worked: float) -> Iterator[None]:
        """Yields while a quieter tenant is being served, for a few times as long as it `worked`."""
        # After those that it is taking already, since its runs, requests and threads rest apart.
        now, rest = time.monotonic(), worked * _REST_FOR_EACH_SECOND
        until = min(max(self._rested_at, now) + rest, now + _LONGEST_REST_SECONDS)
        self._rested_at = until
        while (now := time.monotonic()) < until:
            load, served = self._load.now(), self._shared.being_served.copy()  # for any thread
            served.pop(self, None)
            if not any(end > now and other._load.now() < load for other, end in served.items()):
                self._rested_at = now
                return
            yield
