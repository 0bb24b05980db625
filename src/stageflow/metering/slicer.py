"""How a busy run shares its event loop."""

from asyncio import Future, get_running_loop
from collections.abc import Awaitable, Callable
from heapq import heapify, heappop, heappush
from math import inf
from typing import Final

from stageflow.metering.clock import BusyClock
from stageflow.metering.futures import wake

SLICE: Final = 0.002
"""The seconds that all of a run's branches together may compute before the loop gets a turn."""
_BATCH: Final = 16


class TimeSlicer:
    """Hands out slices of the loop's time to a run's branches, in turn."""

    def __init__(self, clock: BusyClock, give_way: Callable[[], Awaitable[None]]) -> None:
        self.check_at = -inf
        """When a road must next look up from its work: its one comparison for each node."""
        self.slice_ends = -inf
        self.waiting = 0
        self._clock = clock
        self._give_way = give_way
        self._demands: set[str] = set()
        self._yielding = False
        self._last_ticket = 0
        self._queue: list[tuple[int, Future[None]]] = []
        """A heap by ticket, so that a branch that wakes to a spent slice keeps its place."""

    def demand_checks(self, reason: str, holds: bool = True) -> None:
        """Have every road look up before each node, for as long as `reason` holds."""
        (self._demands.add if holds else self._demands.discard)(reason)
        self.check_at = -inf

    def begin_slice(self) -> None:
        self.slice_ends = self._clock.now() + SLICE
        self.plan_check()

    def left(self) -> float:
        return self.slice_ends - self._clock.now()

    def go_on_with(self, left: float) -> None:
        """For the main road after a wait, which gave the loop its turn and used no slice."""
        self.slice_ends = max(self.slice_ends, self._clock.now() + left)
        self.plan_check()

    def plan_check(self) -> None:
        self.check_at = -inf if self._demands else min(self.slice_ends, self._clock.deadline)

    async def next_slice(self) -> None:
        """Return in a slice that has time left. One branch yields, and the rest queue behind it."""
        self.waiting += 1
        ticket = self._last_ticket = self._last_ticket + 1
        try:
            if self.waiting > 1:
                await self._wait(ticket)
            while self._clock.now() >= self.slice_ends:
                if not self._yielding:
                    return await self._yield()
                await self._wait(ticket)
        finally:
            self.waiting -= 1
            if self.waiting == len(self._queue):  # nobody else is awake to do it
                for _ in range(min(self.waiting, _BATCH)):
                    wake(heappop(self._queue)[1])

    async def _yield(self) -> None:
        self._yielding = True
        try:
            await self._give_way()
        finally:
            self._yielding = False
        self.begin_slice()

    async def _wait(self, ticket: int) -> None:
        turn: Future[None] = get_running_loop().create_future()
        heappush(self._queue, (ticket, turn))
        try:
            await turn
        finally:
            if turn.cancelled() and (ticket, turn) in self._queue:
                self._queue.remove((ticket, turn))
                heapify(self._queue)
