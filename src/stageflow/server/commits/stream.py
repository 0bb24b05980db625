"""One transaction at a time: whatever arrives while it is on its way makes the next."""

import asyncio
import contextvars
import os
import secrets
import socket
import time
from collections import Counter, defaultdict, deque
from functools import partial
from typing import Any, Final, NamedTuple, Protocol

from stageflow.exceptions import CheckpointError
from stageflow.metering.futures import start_task
from stageflow.server.commits.batch import Applicant, Batch, Claim, Superseded, TenantPart, Terms
from stageflow.server.commits.lease import Lease
from stageflow.server.db.database import Records, is_outage, logger, retry_on_outage
from stageflow.server.db.ledger import month_of
from stageflow.server.db.pages import Page, Posting
from stageflow.server.errors import Refusal
from stageflow.server.queue import Queue
from stageflow.server.watch import heard

_MOST_BYTES: Final = 1_000_000
_LEAST_BYTES: Final = 8_000
"""What a start or a posting counts as, for the statements that it takes."""
_TRIM_SECONDS: Final = 1.0
_MANY_RUNS: Final = 16
_GATHER_SECONDS: Final = 0.004
"""A commit costs as much as several stages. So that of a tenant with many runs at work waits this
long for half of them, and the other half work while it is on its way."""


class StreamHost(Protocol):
    """What the stream needs to know of its process."""

    def terms(self, tenant: str) -> Terms: ...

    def room(self) -> int:
        """How many more runs the process takes."""

    def begin(self, claim: Claim) -> None: ...


class _Visit(NamedTuple):
    answers_call: bool


class _Item(NamedTuple):
    tenant: str
    what: Page | Posting | Applicant | _Visit
    size: int
    future: asyncio.Future[Any] | None


class CommitStream:
    """It lasts until the other processes give this one up for dead. Then all of it is refused."""

    def __init__(self, records: Records, queue: Queue, host: StreamHost) -> None:
        self.worker = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
        self.superseded = asyncio.Event()
        self.outage: CheckpointError | None = None
        self.needs = defaultdict[str, set[str]](set)
        """The meters that each stage is known to charge without reserving them."""
        self._records = records
        self._queue = queue
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._items: deque[_Item] = deque()
        self._gathered = Counter[str]()
        self._is_due = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._leases: dict[str, Lease] = {}
        self._visited: set[str] = set()
        self._surprises: set[tuple[str, str]] = set()
        self._number = 0
        self._unposted: dict[str, int] = {}
        """For each run, where its first unposted page stands in the log. Oldest first."""
        self._trimmed_to = self._last_logged = 0
        self._trim_at = 0.0

    def log(self, tenant: str, page: Page) -> asyncio.Future[None]:
        return self._submit(tenant, page, page.size)

    def post(self, posting: Posting) -> asyncio.Future[None]:
        return self._submit(posting.row["tenant"], posting, posting.size + _LEAST_BYTES)

    def start(self, applicant: Applicant) -> asyncio.Future[str]:
        """Gives the id of the new run, or of an earlier one with its key. Waits out no outage."""
        if self.outage or self.superseded.is_set():
            raise CheckpointError(str(self.outage or "this process is joining the others again"))
        size = sum(map(len, applicant.source)) + _LEAST_BYTES
        return self._submit(applicant.run.tenant, applicant, size)

    def answer_call(self, tenant: str) -> asyncio.Future[None]:
        return self._submit(tenant, _Visit(True), _LEAST_BYTES)

    def visit(self, tenant: str) -> None:
        """Soon, renew a tenant's lease, and take its queued runs or call a worker for them."""
        if tenant not in self._visited and not self.superseded.is_set():
            self._visited.add(tenant)
            self._add(_Item(tenant, _Visit(False), _LEAST_BYTES, None))

    def lease(self, tenant: str) -> Lease:
        if tenant not in self._leases:
            self._leases[tenant] = Lease(partial(self.visit, tenant))
        return self._leases[tenant]

    def note_unreserved(self, stage: str, meter: str) -> None:
        if meter not in self.needs[stage]:
            self.needs[stage].add(meter)
            self._surprises.add((stage, meter))

    def tick(self) -> None:
        """Give back what is not needed, of leases and of the log."""
        month = month_of()
        for tenant, lease in list(self._leases.items()):
            lease.follow_the_calendar(month)
            if lease.is_due():
                self.visit(tenant)
            elif lease.is_idle and self._task is None:
                del self._leases[tenant]
        if self._trimmed_to < self._last_logged and self._trimmable():
            self.visit("")

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=1)

    def _submit(self, tenant: str, what: Any, size: int) -> asyncio.Future[Any]:
        if self.superseded.is_set():
            raise Superseded
        future = self._loop.create_future()
        self._add(_Item(tenant, what, size, future))
        return future

    def _add(self, item: _Item) -> None:
        self._items.append(item)
        self._gathered[item.tenant] += 1
        runs = lease.runs if (lease := self._leases.get(item.tenant)) else 0
        if runs < _MANY_RUNS or 2 * self._gathered[item.tenant] >= runs:
            self._is_due.set()
        if self._task is None:
            self._task = start_task(self._loop, self._serve(), contextvars.Context())

    async def _serve(self) -> None:
        try:
            while self._items:
                if not self._is_due.is_set():
                    await heard(self._is_due, _GATHER_SECONDS)
                items, size = [], 0
                while self._items and size < _MOST_BYTES:
                    items.append(self._items.popleft())
                    size += items[-1].size
                self._gathered.clear()
                (self._is_due.set if self._items else self._is_due.clear)()
                await self._store(items)
        finally:
            self._task = None

    async def _store(self, items: list[_Item]) -> None:
        try:
            batch = self._cut(items)
            await retry_on_outage(partial(self._attempt, items), batch)
            if self.superseded.is_set():  # the reply came late, and others have what it claimed
                raise Superseded
        except Superseded:
            self.superseded.set()
            for item in items:
                is_start = isinstance(item.what, Applicant)
                _fail(
                    item, CheckpointError("this process was given up") if is_start else Superseded()
                )
        except Exception as error:
            if len(items) == 1:
                logger.exception("cannot store a change for tenant %r", items[0].tenant)
                _fail(items[0], error)
            for item in items if len(items) > 1 else ():  # one's fault is not its neighbours'
                await self._store([item])
        else:
            self._deliver(batch, items)

    def _cut(self, items: list[_Item]) -> Batch:
        self._number += 1
        batch = Batch(self.worker, self._number, self._queue, self._host.room())
        batch.trimmed = self._trimmable()
        for tenant, what, _, future in items:
            if isinstance(what, Page):
                batch.pages.append(what)
                continue
            if future is None:
                self._visited.discard(tenant)
            if not tenant:
                continue
            if tenant not in batch.tenants:
                terms = self._host.terms(tenant)
                lease = self.lease(tenant)
                lease.follow_plan(terms.plan)
                # Runs that come from a queue may follow on any other worker's.
                bid = lease.bid(wants_spent=isinstance(what, _Visit))
                batch.tenants[tenant] = TenantPart(*terms, bid)
            if isinstance(what, Posting):
                batch.postings.append(what)
                batch.surprises = frozenset(self._surprises)
            elif isinstance(what, _Visit):
                batch.tenants[tenant].answers_call |= what.answers_call
            elif future and not future.done():
                batch.tenants[tenant].applicants.append(what)
        return batch

    def _trimmable(self) -> range:
        if time.monotonic() < self._trim_at:
            return range(0)
        return range(self._trimmed_to, next(iter(self._unposted.values()), self._number))

    async def _attempt(self, items: list[_Item], batch: Batch) -> None:
        try:
            await self._records.shared_transaction(
                batch.run, is_one_statement=batch.is_one_statement
            )
        except CheckpointError as error:
            self.outage = error if is_outage(error) else None
            if self.outage:
                self._refuse_starts(batch, items, str(error))
            raise
        self.outage = None

    def _refuse_starts(self, batch: Batch, items: list[_Item], reason: str) -> None:
        """Runs wait for the database. Callers who would start one are told at once."""
        for item in (*items, *self._items):
            if isinstance(item.what, Applicant):
                _fail(item, CheckpointError(reason))
        for part in batch.tenants.values():
            part.applicants = []

    def _deliver(self, batch: Batch, items: list[_Item]) -> None:
        result = batch.result
        for page in batch.pages:
            self._unposted.setdefault(page.run_id, batch.number)
            self._last_logged = batch.number + 1
        for posting in batch.postings:
            self._unposted.pop(posting.row["id"], None)
        if batch.trimmed:
            self._trimmed_to, self._trim_at = batch.trimmed.stop, time.monotonic() + _TRIM_SECONDS
        self._surprises -= batch.surprises
        for stage, meter in result.unreserved:
            self.needs[stage].add(meter)
        for tenant, renewal in result.renewals.items():
            self._leases[tenant].accept(renewal)
        for claim in result.claims:
            self._host.begin(claim)
        for plan in result.called:
            self._queue.wake(plan)
        for _, what, _, future in items:
            if future and not future.done():
                outcome = result.admissions[what.run.id] if isinstance(what, Applicant) else None
                if isinstance(outcome, Refusal):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)


def _fail(item: _Item, error: Exception) -> None:
    if item.future and not item.future.done():
        item.future.set_exception(error)
