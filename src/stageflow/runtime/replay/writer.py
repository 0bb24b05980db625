"""Appending to a run's log: whatever was noted while one commit was on its way makes the next."""

from asyncio import Future, Task, TimerHandle, sleep
from typing import Any, Final

from stageflow.exceptions import CheckpointError
from stageflow.metering.futures import start_task, wake
from stageflow.metering.prices import scaled_text
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.suspensions import waiting_on
from stageflow.runtime.replay.cursor import Positions
from stageflow.runtime.replay.store import Commit, RunStatus, RunSummary, Settlement, Store
from stageflow.values import json_writer

_HEARTBEAT: Final = 1.0
"""The most busy seconds, and their steps, that a crash can take off the bill."""
_encode_entry: Final = json_writer(allow_nan=True)


class Writer:
    def __init__(
        self, run: Run, store: Store, positions: Positions, sequence: int, spared: list[int]
    ) -> None:
        self.settlements: list[Settlement] = []
        self.released: list[str] = []
        self.written = 0
        """The bytes of its entries, the log's first aside."""
        self._run = run
        self._store = store
        self._positions = positions
        self._sequence = sequence
        self._spared = spared
        self._records: list[tuple[Any, ...]] = []
        self._header: dict[str, Any] = {}
        """The keys that the next entry opens with. They take the place of any others."""
        self._status: RunStatus | None = None
        """`None` while it is not open."""
        self._summary_due = True
        self._wanted = False
        self._waiters: list[Future[None]] = []
        self._task: Task[None] | None = None
        self._error: CheckpointError | None = None
        self._timer: TimerHandle | None = None
        self._seconds = self._cut_at = 0.0
        self._room = 0

    async def open(self, header: dict[str, Any]) -> None:
        """Claim the run, by being the first to append to its log."""
        self._status, self._header = "running", {**header, "status": "running"}
        await self.flush()
        self._timer = self._run.loop.call_later(_HEARTBEAT, self._beat)

    async def close(self, status: RunStatus, header: dict[str, Any]) -> None:
        if self._status is None:
            return
        if self._timer is not None:
            self._timer.cancel()
        self._status, self._summary_due, self._header = status, True, header
        self._room = 0  # so that a checkpoint has it
        try:
            await self.flush()
        finally:
            self._status = None

    def add(self, *record: Any) -> None:
        self._records.append(record)
        self.commit_soon()

    def commit_soon(self) -> None:
        """Have a commit cut on the loop's next turn, or when the one on its way is in."""
        self._wanted = True
        if self._task is None and self._status and self._error is None:
            self._task = start_task(self._run.loop, self._write())

    def committed(self) -> Future[None]:
        """Resolves when all that was noted is stored, or when the run has ended for want of it."""
        waiter: Future[None] = self._run.loop.create_future()
        self._waiters.append(waiter)
        self.commit_soon()
        return waiter

    async def flush(self) -> None:
        if self._status and self._error is None:
            await self.committed()
        if self._status and self._error is not None:
            raise self._error

    def _beat(self) -> None:
        """Every entry has the meters, so a run that commits anyway needs no more entries."""
        loop = self._run.loop
        left = self._cut_at + _HEARTBEAT - loop.time()
        is_due = left < _HEARTBEAT / 100
        self._timer = loop.call_later(_HEARTBEAT if is_due else left, self._beat)
        if (seconds := self._run.usage.clock.seconds) != self._seconds:
            self._summary_due = True
            if is_due:
                self._seconds = seconds
                self.commit_soon()

    async def _write(self) -> None:
        waiters: list[Future[None]] = []
        try:
            while self._wanted:
                if not self._waiters and self._run.slicer.waiting:
                    await sleep(0)  # a road has only yielded, and its next stage can share this
                self._wanted, waiters, self._waiters = False, self._waiters, []
                await self._store.append(self._cut())
                for waiter in waiters:
                    wake(waiter)
        except BaseException as error:
            self._fail(error)
            for waiter in waiters + self._waiters:
                wake(waiter)
        finally:
            self._task = None

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, CheckpointError):
            cause, text = error, self._run.secrets.mask(repr(error))
            error = CheckpointError(f"run {self._run.id!r} could not be stored: {text}")
            error.__cause__ = cause
        self._error = error
        self._run.end(error)

    def _cut(self) -> Commit:
        """The run as it stands between two turns of the loop, so that its parts agree."""
        entry, self._cut_at = self._header, self._run.loop.time()
        entry["meters"] = meters = self._run.usage.own_meters()
        if (priced := self._run.usage.engine_cost) is not None:
            entry["engine_cost"] = scaled_text(priced.paid + priced.owed(meters["seconds"]))
        if (memory := self._run.usage.memory) is not None and memory.max_footprint != self._room:
            entry["room"] = self._room = memory.max_footprint
        entry.setdefault("positions", self._positions.cut())
        lasting = [record for record in self._records if record[0] == "answerer"]
        entry["records"] = entry["records"] + lasting if "checkpoint" in entry else self._records
        commit = Commit(
            self._run.id,
            self._sequence,
            _encode_entry(entry),
            self._summary() if self._summary_due else None,
            self.settlements,
            self.released,
            "checkpoint" in entry,
            self._spared,
        )
        if lasting:
            self._spared = [*self._spared, self._sequence]
        self.written += len(commit.data) if self._sequence else 0
        self._sequence += 1
        self._header, self._records, self.settlements, self.released = {}, [], [], []
        self._summary_due = False
        return commit

    def _summary(self) -> RunSummary:
        run, node, input, due = self._run, None, None, None
        if self._status == "waiting":
            waiting = waiting_on(run.waits_on(), with_requests=False)
            node, input, due = waiting["node"], waiting["input"], waiting["due"]
        assert self._status is not None
        return RunSummary(
            run.id, self._status, run.usage.report(), node, input, due, run.usage.clock.unix_time()
        )
