"""One account for each tenant: the memory, threads and time that its requests and runs take.

All that this process holds or does for a tenant is counted here, and only here is it made to wait
or refused. The dispatcher opens a `RequestHandle` on the account before any route is called.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, Final, Protocol, TypeVar
from weakref import WeakValueDictionary

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.share import Share
from stageflow.phrases import Phrase
from stageflow.server.db.database import Records
from stageflow.server.errors import Refusal, too_busy
from stageflow.server.plans import DEFAULT_GAUGES, NO_PLAN, ServedPlan
from stageflow.server.service.directory import Directory
from stageflow.server.service.fair_share import DEBT_TO_GO_ON, STALL_SHARE, FairShare, TimeShare
from stageflow.server.service.limiter import Limiter
from stageflow.storage.database import Work

T = TypeVar("T")

MEMORY_BYTES: Final = "memory_bytes"
OPERATORS: Final = "(operators)"
"""The account of the requests that are for no tenant."""
PUBLIC: Final = "(public)"
"""That of the pages and routes that need no credential."""
STRANGERS: Final = "(strangers)"
"""That of the requests that are refused before they are on any other."""
PATIENCE_SECONDS = 2.0
"""A request that would have to wait longer for its tenant's share is refused."""

LARGE_BYTES: Final = 250_000
"""Reading or writing so much JSON can be a stall."""

_SPARE_REQUESTS: Final = 256
_QUERIES_AT_ONCE: Final = 3
_SMALL_BYTES: Final = 16_000
_STORED_BYTES_PER_SECOND: Final = 100_000_000
_RUNS: Final = "runs"
"""The kind of work that a run does."""
_MOST_IDLE_ACCOUNTS: Final = 10_000


class Waiter(Protocol):
    """A request, as its account knows it."""

    kind: Hashable

    async def wait_for_turn(self) -> None: ...


class TenantAccount(Share):
    shortest_sleep = 1.0
    bills_waiting = False

    def __init__(self, tenant: str, plan: ServedPlan, records: Records, shared: FairShare) -> None:
        self.tenant = tenant
        self.time = TimeShare(shared)
        self.memory = Limiter(0)
        self.open_requests = 0
        self._records = records
        self._run_bytes = 0
        self._graph_bytes = 0
        self._graph_users = Counter[Hashable]()
        self._threads = Limiter(0)
        self._computing = asyncio.Lock()
        self._storing = Limiter(LARGE_BYTES)
        self.step = partial(self.time.timed, _RUNS)
        self._reads = asyncio.Semaphore(_QUERIES_AT_ONCE)
        self._writes = asyncio.Semaphore(_QUERIES_AT_ONCE)
        self.move_to(plan)

    def move_to(self, plan: ServedPlan) -> None:
        self.memory.resize(plan.max_memory_bytes)
        concurrency = plan.policy.limits.gauges.get("concurrency", DEFAULT_GAUGES["concurrency"])
        self._threads.resize(max(int(concurrency), plan.max_running))
        # Enough to wait for every run that the plan admits, and to watch those that work.
        self._most_requests = 2 * plan.max_running + plan.max_queued + _SPARE_REQUESTS

    # What a run asks of its `Share`.

    async def give_way(self) -> None:
        await self.time.give_way()

    def runs_must_wait(self) -> bool:
        return self.time.has_stalled(_RUNS) and self.time.overdrawn_seconds(DEBT_TO_GO_ON) > 0

    def note_blocking(self, seconds: float) -> None:
        self.time.excuse(seconds)

    def lost_seconds(self) -> float:
        return self.time.lost_seconds()

    def add_bytes(self, change: int) -> None:
        # The last third is for requests, so that a tenant can always stop its runs.
        most, total = self.memory.capacity * 2 // 3, self._run_bytes + change
        if change > 0 and total > most:
            raise BudgetExceeded(MEMORY_BYTES, most, total, "tenant")
        self._run_bytes = total
        self.memory.adjust(change)

    async def take_thread(self) -> None:
        await self._threads.take()

    def release_thread(self) -> None:
        self._threads.give_back()

    # What a service asks.

    def serving(self) -> None:
        """Note that the tenant waits for something brief, so that busy tenants step back."""
        self.time.serving()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around a run's work. For so long, other tenants have this one as a neighbour."""
        self.time.count_runs(+1)
        try:
            yield
        finally:
            self.time.count_runs(-1)

    def check_graph(self, size: int) -> None:
        """Refuse a graph that would leave its run no room for values."""
        if size > self.memory.capacity // 2:
            raise Refusal(
                413, Phrase("refusal.graph_memory", size=size // 10**6, bound=self._bound)
            )

    def take_graph(self, key: Hashable, size: int) -> bool:
        """Runs share a graph. False if others' graphs leave it no room in a third of the memory."""
        if not self._graph_users[key]:
            if self._graph_bytes and self._graph_bytes + size > self.memory.capacity // 3:
                return False
            self._count_graph(size)
        self._graph_users[key] += 1
        return True

    def release_graph(self, key: Hashable, size: int) -> None:
        self._graph_users[key] -= 1
        if not self._graph_users[key]:
            del self._graph_users[key]
            self._count_graph(-size)

    def _count_graph(self, change: int) -> None:
        self._graph_bytes += change
        self._run_bytes += change
        self.memory.adjust(change)

    async def metered(self, work: Coroutine[Any, Any, T], kind: Hashable = _RUNS) -> T:
        """Await `work`, and count the time for which it has the event loop."""
        return await self.time.metered(work, kind)

    async def compute(
        self,
        work: Callable[[], T],
        size: int,
        may_refuse: bool = False,
        kind: Hashable = _RUNS,
        most_debt: float = DEBT_TO_GO_ON,
    ) -> T:
        """Run `work`, which never yields and costs in proportion to `size` bytes of input."""
        await self.time.wait_for_turn()
        if size < _SMALL_BYTES:
            return self.time.timed(kind, work)
        if may_refuse and self.memory.used > self.memory.capacity:
            raise self.out_of_memory()

        async def on_thread() -> T:
            while True:
                if size >= LARGE_BYTES:
                    await self.wait_to_stall(may_refuse, most_debt)
                async with self._computing:
                    # The one before in this line may have run up more debt.
                    if size < LARGE_BYTES or not self.time.overdrawn_seconds(most_debt):
                        return await self.time.on_thread(work, kind)

        self.memory.adjust(size)
        try:
            # Shielded, because the thread goes on whether or not anyone waits for it.
            return await asyncio.shield(on_thread())
        finally:
            self.memory.give_back(size)

    async def query(self, work: Work[T], request: Waiter | None = None) -> T:
        """A few at a time, so that a flood of them leaves threads and connections to others."""
        async with self._reads:
            await (request or self.time).wait_for_turn()
            kind, pauses = request.kind if request else _RUNS, self.time.is_heavy()
            return await self._records.query(self.time.for_thread(work, kind, pauses))

    async def write(self, work: Work[T], request: Waiter | None = None) -> T:
        """As `query`, but it never pauses: others may be waiting for its locks."""
        async with self._writes:
            await (request or self.time).wait_for_turn()
            kind = request.kind if request else _RUNS
            return await self._records.write(self.time.for_thread(work, kind, pauses=False))

    async def store(self, commit: Callable[[], Awaitable[T]], size: int) -> T:
        """Await `commit`, of `size` bytes. All tenants' commits stand in one line, so a tenant has
        few large ones in it, and their time there counts as its own."""
        if size < _SMALL_BYTES or not self.time.has_neighbour():
            return await commit()
        self.memory.adjust(size)
        try:
            await self._storing.take(size)
            try:
                await self.time.wait_for_turn()
                return await commit()
            finally:
                self.time.spend(size / _STORED_BYTES_PER_SECOND, _RUNS)
                self._storing.give_back(size)
        finally:
            self.memory.give_back(size)

    @asynccontextmanager
    async def holding(self, size: int, may_refuse: bool = True) -> AsyncIterator[None]:
        """Count `size` bytes of memory for the length of the block, once there is room."""
        await self.take_memory(size, may_refuse)
        try:
            yield
        finally:
            self.memory.give_back(size)

    async def take_memory(self, size: int, may_refuse: bool) -> None:
        memory = self.memory
        if may_refuse and size > memory.capacity:
            raise self.too_large(size)
        if memory.fits(size):
            memory.adjust(size)
            return
        # Waiters hold memory too, in the buffers of their connections.
        if not may_refuse or memory.wanted + size <= memory.capacity:
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await memory.take(size)
                    return
        if may_refuse:
            raise self.out_of_memory()
        memory.adjust(size)  # its holders may be waiting for the very work that asks

    async def wait_to_stall(self, may_refuse: bool, most_debt: float = DEBT_TO_GO_ON) -> None:
        """Return when the tenant may do work that cannot pause."""
        while seconds := self.time.overdrawn_seconds(most_debt):
            if may_refuse and seconds > PATIENCE_SECONDS:
                raise too_busy(Phrase("refusal.share", share=STALL_SHARE), seconds)
            await asyncio.sleep(min(seconds, PATIENCE_SECONDS))

    def check_open_requests(self) -> None:
        if self.open_requests >= self._most_requests:
            bound = f"2 * max_running + max_queued + {_SPARE_REQUESTS}"
            raise too_busy(Phrase("refusal.requests", most=self._most_requests, bound=bound))

    def too_large(self, size: int) -> Refusal:
        return Refusal(413, Phrase("refusal.memory", size=size // 10**6, bound=self._bound))

    def out_of_memory(self) -> Refusal:
        return too_busy(Phrase("refusal.memory_full", bound=self._bound))

    @property
    def _bound(self) -> Phrase:
        return Phrase("refusal.memory_bound", most=self.memory.capacity)


class Accounts:
    def __init__(self, directory: Directory, records: Records) -> None:
        self._directory = directory
        self._records = records
        self.shared = FairShare()
        self._recent: dict[str, TenantAccount] = {}
        self._in_use: WeakValueDictionary[str, TenantAccount] = WeakValueDictionary()
        directory.on_change(self._follow_plan)

    def of(self, tenant: str) -> TenantAccount:
        return self._recent.get(tenant) or self._open(tenant)

    def all(self) -> list[TenantAccount]:
        return list(self._in_use.values())

    def _open(self, tenant: str) -> TenantAccount:
        if len(self._recent) >= _MOST_IDLE_ACCOUNTS:
            self._recent.clear()
        account = self._in_use.get(tenant)
        account = account or TenantAccount(tenant, self._plan(tenant), self._records, self.shared)
        self._recent[tenant] = self._in_use[tenant] = account
        return account

    def _follow_plan(self, tenant: str) -> None:
        if account := self._in_use.get(tenant):
            account.move_to(self._plan(tenant))

    def _plan(self, tenant: str) -> ServedPlan:
        record = self._directory.get(tenant)
        return record.plan if record and record.plan.is_offered else NO_PLAN
