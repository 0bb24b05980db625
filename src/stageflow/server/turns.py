"""Sharing one process among tenants, so that one's computing does not hold up another."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Final, TypeVar

from stageflow import Session
from stageflow.metering.slicer import SLICE

T = TypeVar("T")

_FREE_TURNS: Final = 10
_FREE_TURNS_PER_SECOND: Final = 20
_REST_SECONDS: Final = 0.01
_NOTICE_SECONDS: Final = 0.02
_LARGE_INPUT: Final = 16_000


@dataclass
class _Share:
    free_turns: float = _FREE_TURNS
    counted: float = field(default_factory=time.monotonic)
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    desk: asyncio.Lock = field(default_factory=asyncio.Lock)
    reads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(3))
    writes: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(3))

    def take_free_turn(self) -> bool:
        now = time.monotonic()
        earned = (now - self.counted) * _FREE_TURNS_PER_SECOND
        self.free_turns, self.counted = min(self.free_turns + earned, _FREE_TURNS), now
        if self.free_turns < 1:
            return False
        self.free_turns -= 1
        return True


class Turns:
    """A request needs the event loop dozens of times, and each time would wait for every busy run.

    So a tenant that keeps computing stands in one line with the others that do, a turn each, and
    the line rests between turns while some other tenant is being served.
    """

    def __init__(self) -> None:
        self._shares: dict[str, _Share] = {}
        self._sessions: dict[str, type[Session]] = {}
        self._line = asyncio.Lock()
        self._served: list[tuple[str, float]] = [("", 0), ("", 0)]
        self._threads = ThreadPoolExecutor(4, "stageflow-compute")

    def serving(self, tenant: str) -> None:
        """Note that a tenant is waiting for something brief."""
        # The last two different tenants are enough to know whether anyone *else* is.
        last, before = self._served
        self._served = [(tenant, time.monotonic()), before if last[0] == tenant else last]

    async def give_way(self, tenant: str) -> None:
        """Called by work that has had the event loop for a few milliseconds and wants more."""
        share = self._share(tenant)
        if share.take_free_turn():
            await asyncio.sleep(0)
            return
        async with share.line, self._line:
            since = time.monotonic() - _NOTICE_SECONDS
            is_needed = any(other != tenant and when > since for other, when in self._served)
            await asyncio.sleep(_REST_SECONDS if is_needed else 0)

    def session_class(self, tenant: str) -> type[Session]:
        """A `Session` that takes the tenant's turns."""
        if tenant not in self._sessions:
            give_way = staticmethod(partial(self.give_way, tenant))
            self._sessions[tenant] = type("TenantSession", (Session,), {"give_way": give_way})
        return self._sessions[tenant]

    async def compute(self, tenant: str, size: int, work: Callable[[], T]) -> T:
        """Run `work`, which never yields and costs in proportion to `size` bytes of input."""
        async with self.desk(tenant):
            if size >= _LARGE_INPUT:
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
            began = time.thread_time()
            try:
                return work()
            finally:
                await self.repay(tenant, time.thread_time() - began)

    async def repay(self, tenant: str, seconds: float) -> None:
        """Take the turns that work would have taken, had it been able to yield."""
        for _ in range(int(seconds / SLICE)):
            await self.give_way(tenant)

    def desk(self, tenant: str) -> asyncio.Lock:
        """Held around heavy work, of which a tenant so has one piece, and one thread, at a time."""
        return self._share(tenant).desk

    def reading(self, tenant: str) -> asyncio.Semaphore:
        """Held around a request's query, so that a flood of them leaves threads for the others."""
        return self._share(tenant).reads

    def writing(self, tenant: str) -> asyncio.Semaphore:
        return self._share(tenant).writes

    def _share(self, tenant: str) -> _Share:
        return self._shares.get(tenant) or self._shares.setdefault(tenant, _Share())
