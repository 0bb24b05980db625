"""What a durable run needs from storage: an append-only log for each run."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from stageflow.exceptions import CheckpointConflict, CheckpointError
from stageflow.metering.meters import COST, Exact
from stageflow.metering.prices import PriceList, shown, unscaled

RunStatus = Literal[
    "running", "waiting", "interrupted", "budget_exceeded", "completed", "stopped", "failed"
]
"""`interrupted` is a run whose owner left cleanly. One whose owner died stays `running`."""


class RunSummary(NamedTuple):
    """What can be known of a stored run without reading its log."""

    id: str
    status: RunStatus
    meters: Mapping[str, float]
    node: str | None
    """The node of the oldest open request, while `waiting`."""
    input: str | None
    """The type of that request."""
    deadline: float | None
    """The earliest deadline of any open request, while `waiting`."""
    updated: float
    """Unix time."""


class Settlement(NamedTuple):
    """What one attempt at a stage cost on one meter."""

    path: str
    stage: str
    meter: str
    amount: float
    charged: bool
    """False if the attempt settled at its reservation."""
    price: Decimal | None = None
    cost: Decimal | None = None
    """`amount` times `price`, exactly. On the meter `cost` it is what the stage itself gave."""


def settlement(
    path: str, stage: str, meter: str, count: Exact, charged: bool, prices: PriceList
) -> Settlement:
    rate = 1 if meter == COST else prices.get(meter)
    cost = None if rate is None else unscaled(count * rate)
    price = prices.decimals.get(meter)
    return Settlement(path, stage, meter, shown(meter, count), charged, price, cost)


class Commit(NamedTuple):
    """One entry of a run's log, stored whole or not at all."""

    run_id: str
    sequence: int
    """The entry's place in the log, from 0. Whoever fills a place first owns the run."""
    data: str
    """JSON, in ASCII. Only the journal reads it."""
    summary: RunSummary | None
    """Given in entry 0, when the status changes, and about once a second."""
    settlements: Sequence[Settlement] = ()
    """For a ledger that is kept in the same transaction. Each appears in exactly one commit."""
    released: Sequence[str] = ()
    """The paths given to `Share.reserve` whose attempts have ended, started or not."""
    checkpoint: bool = False
    """Whether it replaces the entries between the first and itself. A store may empty those."""
    spared: Sequence[int] = ()
    """The places among them that it does not replace."""


class Tail(NamedTuple):
    """All of a log that a run needs to go on."""

    first: str
    start: int
    entries: list[str]
    """From the place `start`, which is not after the last checkpoint, to the end."""


class Store(ABC):
    """Where durable runs are kept. Every failure is a `CheckpointError`."""

    @abstractmethod
    async def append(self, commit: Commit) -> None:
        """Store `commit` durably. Raises `taken(commit)` unless it is the log's next entry."""

    @abstractmethod
    async def read(self, run_id: str) -> list[str]:
        """The `data` of a run's entries, in order. Raises `unknown(run_id)` if it has none."""

    @abstractmethod
    async def runs(
        self, status: RunStatus | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        """The stored runs, last updated first, and at most `limit` of them."""

    @abstractmethod
    async def delete(self, run_id: str) -> None:
        """Forget a run, if it is there."""

    async def read_tail(self, run_id: str) -> Tail:
        """As `read`. Override it to leave out what a checkpoint has replaced."""
        first, *rest = await self.read(run_id)
        return Tail(first, 1, rest)

    async def due(self, now: float | None = None) -> list[str]:
        """The ids of the waiting runs that are past a deadline, longest overdue first."""
        now = time.time() if now is None else now
        timed = ((run.deadline, run.id) for run in await self.runs("waiting") if run.deadline)
        return [run_id for deadline, run_id in sorted(timed) if deadline <= now]

    def charged(self, run_id: str) -> None:  # noqa: B027
        """Called after a `charge()` past its reservation, for a store that keeps quotas."""


def taken(commit: Commit) -> CheckpointConflict:
    if commit.sequence == 0:
        return CheckpointConflict(f"run id {commit.run_id!r} is already used in this store")
    return CheckpointConflict(f"run {commit.run_id!r} was continued by another owner")


def unknown(run_id: str) -> CheckpointError:
    return CheckpointError(f"no run {run_id!r} in this store")


class MemoryStore(Store):
    """Keeps runs for as long as it lives. For tests, and for waits within one process."""

    def __init__(self) -> None:
        self._logs: dict[str, list[str]] = {}
        self._summaries: dict[str, RunSummary] = {}
        self._starts: dict[str, int] = {}

    async def append(self, commit: Commit) -> None:
        if commit.sequence != len(self._logs.get(commit.run_id, ())):
            raise taken(commit)
        log = self._logs.setdefault(commit.run_id, [])
        if commit.checkpoint:
            start = self._starts.get(commit.run_id, 1)
            for place in set(range(start, len(log))).difference(commit.spared):
                log[place] = ""
            self._starts[commit.run_id] = len(log)
        log.append(commit.data)
        if commit.summary:
            self._summaries[commit.run_id] = commit.summary

    async def read(self, run_id: str) -> list[str]:
        if run_id not in self._logs:
            raise unknown(run_id)
        return list(self._logs[run_id])

    async def read_tail(self, run_id: str) -> Tail:
        if run_id not in self._logs:
            raise unknown(run_id)
        log, start = self._logs[run_id], self._starts.get(run_id, 1)
        return Tail(log[0], start, log[start:])

    async def runs(
        self, status: RunStatus | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        found = (run for run in self._summaries.values() if status in (None, run.status))
        return sorted(found, key=lambda run: run.updated, reverse=True)[:limit]

    async def delete(self, run_id: str) -> None:
        self._logs.pop(run_id, None)
        self._summaries.pop(run_id, None)
        self._starts.pop(run_id, None)
