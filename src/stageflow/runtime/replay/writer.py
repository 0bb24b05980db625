"""Appending to a run's log: whatever was noted while one commit was on its way makes the next."""

import json
from asyncio import Future, Task, TimerHandle, sleep
from typing import TYPE_CHECKING, Any, Final

from stageflow.exceptions import CheckpointError
from stageflow.metering.meters import ENGINE_NAMES
from stageflow.metering.slicer import wake
from stageflow.runtime.replay.cursor import Trails
from stageflow.runtime.replay.store import Commit, RunStatus, RunSummary, Settlement, Store
from stageflow.runtime.tasks.movable import start_task

if TYPE_CHECKING:
    from stageflow.runtime.core.run import Run

_HEARTBEAT: Final = 1.0
"""The most busy seconds, and their steps, that a crash can take off the bill."""
_encode_entry: Final = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Writer:
    def __init__(self, run: "Run", store: Store, trails: Trails) -> None:
        self.sequence = 0
        self.records: list[list[Any]] = []
        self.settlements: list[Settlement] = []
        self.released: list[str] = []
        self.is_open = False
        self._run = run
        self._store = store
        self._trails = trails
        self._header: dict[str, Any] = {}
        self._status: RunStatus = "running"
        self._summary_due = True
        self._wanted = False
        self._waiters: list[Future[None]] = []
        self._task: Task[None] | None = None
        self._error: CheckpointError | None = None
        self._timer: TimerHandle | None = None
        self._seconds = 0.0

    async def open(self, header: dict[str, Any]) -> None:
        """Claim the run, by being the first to append to its log."""
        self.is_open = True
        self._header = {**header, "status": "running"}
        await self.flush()
        self._timer = self._run.loop.call_later(_HEARTBEAT, self._beat)

    async def close(self, status: RunStatus) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._status, self._summary_due = status, True
        self._header["status"] = status
        try:
            await self.flush()
        finally:
            self.is_open = False

    def kick(self) -> None:
        """Have a commit cut on the loop's next turn, or when the one on its way is in."""
        self._wanted = True
        if self._task is None and self.is_open and self._error is None:
            self._task = start_task(self._run.loop, self._write())

    def committed(self) -> Future[None]:
        """Resolves when all that was noted is stored, or when the run has ended for want of it."""
        waiter: Future[None] = self._run.loop.create_future()
        self._waiters.append(waiter)
        self.kick()
        return waiter

    async def flush(self) -> None:
        if self.is_open and self._error is None:
            await self.committed()
        if self.is_open and self._error is not None:
            raise self._error

    def _beat(self) -> None:
        self._timer = self._run.loop.call_later(_HEARTBEAT, self._beat)
        if self._run.clock.seconds != self._seconds:
            self._seconds, self._summary_due = self._run.clock.seconds, True
            self.kick()

    async def _write(self) -> None:
        waiters: list[Future[None]] = []
        try:
            while self._wanted:
                if not self._waiters and self._run.pace.waiting:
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
        meters = self._run.meters()
        entry = self._header | {
            "meters": {name: meters[name] for name in meters if name in ENGINE_NAMES},
            "trails": self._trails.cut(),
            "records": self.records,
        }
        summary = self._summary(meters) if self._summary_due else None
        data = _encode_entry(entry)
        commit = Commit(self._run.id, self.sequence, data, summary, self.settlements, self.released)
        self.sequence += 1
        self._header, self.records, self.settlements, self.released = {}, [], [], []
        self._summary_due = False
        return commit

    def _summary(self, meters: dict[str, Any]) -> RunSummary:
        run = self._run
        requests = list(run.questions.requests.values()) if self._status == "waiting" else []
        node, input = (requests[0].origin.node_id, requests[0].input) if requests else (None, None)
        deadline = min((r.deadline for r in requests if r.deadline is not None), default=None)
        return RunSummary(run.id, self._status, meters, node, input, deadline, run.unix_time())
