"""Running a block's passes or branches on as few tasks as keep its slots busy.

A block starts with one lane, in its own task. A lane takes the next pass when it finishes one, so
more lanes are opened only when the loop gets a turn while passes remain and a slot is free.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import copy_context
from itertools import chain
from typing import Any, Literal

from stageflow.metering.clock import Activity, Pause
from stageflow.metering.futures import wake
from stageflow.metering.memory import Pin
from stageflow.runtime.core.lanes import BATCH, EAGER_LANES, LaneGroup
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt, Terminated
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.tasks.movable import MovableTask


class Fanout(LaneGroup):
    """One visit's passes or branches. `work(lane, indexes)` runs those that a lane is dealt.

    `label` gives what an index is called in a path.
    """

    def __init__(
        self,
        parent: Road,
        visit: Visit,
        count: int,
        work: Callable[[Road, Iterator[int]], Awaitable[None]],
        cancel_on_error: bool,
        on_cancel: Callable[[list[int]], None],
        label: Callable[[int], str | int] = int,
    ) -> None:
        super().__init__(parent, count)
        self.started = 0
        """How many had begun when it was halted."""
        self.cut_off: list[int] = []
        """The indexes that were in flight when it was halted."""
        self.outcome: Failure | Terminated | None = None
        self._indexes: Iterator[int] = iter(range(count))
        self._on_cancel = on_cancel
        """Told the indexes in flight when the rest is given up."""
        self._visit = visit
        self._label = label
        self._work = work
        self._failed: list[int] = []
        self._cancel_on_error = cancel_on_error
        self._count = self._failed_index = count
        self._is_halted = False
        self._failure_text = Pin(parent.run.usage.memory)
        self._decided = False
        self._joined: Future[None] | None = None

    async def run(self, mode: Literal["one_by_one", "as_slots_free", "eager"]) -> None:
        """Do all the work, and raise what ended it early."""
        parent, lanes = self.parent, self.parent.run.lanes
        parent.cursor.count_progress()
        self._log = parent.run.journal.passes(parent, self._visit)
        if kept := self._log.recall():
            self._take_up(kept)
        if parent.halted:
            raise Halt
        first = self._add_lane()
        parent.busy_with = self
        try:
            with self._failure_text, Pause(parent.activity):
                if mode != "one_by_one" and self.unstarted > 1:
                    self._spread(mode == "eager")
                await self._drive(first)
                if self.lanes:
                    self._joined = parent.run.loop.create_future()
                    await self._joined
        finally:
            parent.busy_with = None
            lanes.hungry.pop(self, None)
            lanes.failing.discard(self)
        if parent.halted:
            if isinstance(self.outcome, Failure):
                self._log.set_aside(self.outcome)
            self._log.keep({"started": self.started, "open": self.unfinished})
            raise Halt
        if self.outcome is not None:
            raise self.outcome
        self._log.finish()

    @property
    def unfinished(self) -> list[int]:
        """The indexes that had begun when it was halted, and had not succeeded."""
        return sorted({*self.cut_off, *self._failed})

    def _take_up(self, kept: Mapping[str, Any]) -> None:
        self.started = kept["started"]
        self._indexes = chain(kept["open"], range(self.started, self._count))
        self.unstarted += len(kept["open"]) - self.started

    def _spread(self, eagerly: bool) -> None:
        lanes, self._context = self.parent.run.lanes, copy_context()
        if eagerly:
            self.needs_slots = False
            self.open(min(self.unstarted, BATCH, EAGER_LANES - lanes.count) - 1)
        lanes.hungry[self] = None
        lanes.poke()

    def open(self, count: int) -> None:
        run = self.parent.run
        for _ in range(count):
            run.lanes.count += 1
            lane = self._drive(self._add_lane(), is_new=True)
            task = MovableTask(run.loop, lane, self._context.copy(), run.share.step)
            run.lanes.keep(task.outcome)

    def halt(self) -> None:
        if not self._is_halted:
            self.started = max(self.started, self._count - self.unstarted)
        self._is_halted, self.unstarted = True, 0
        self.cut_off = sorted(index for index in self.lanes.values() if index is not None)
        for lane in self.lanes:
            lane.halt()

    def _add_lane(self) -> Road:
        lane = Road(self.parent.run, self)
        lane.activity = Activity(lane.run.usage.clock)
        self.lanes[lane] = None
        return lane

    async def _drive(self, lane: Road, is_new: bool = False) -> None:
        run = lane.run
        try:
            if is_new and run.slicer.waiting:  # so that it does not overtake earlier passes
                await lane.next_slice()
            while True:
                try:
                    return await self._work(lane, self._log.follow(lane, self._deal(lane)))
                except Failure as failure:
                    self._fail(lane, failure)
                except Terminated as terminated:
                    self._decide(lane, terminated)
        except Halt:
            pass
        except BaseException as error:
            run.end(error, self._visit)
        finally:
            self._close(lane)

    def _deal(self, lane: Road) -> Iterator[int]:
        """The next index that no lane has taken, each time that `lane` is done with one."""
        lanes = self.lanes
        for index in self._indexes if self.unstarted else ():
            self.unstarted -= 1
            lanes[lane] = index
            yield index
            if not self.unstarted:
                return

    def _close(self, lane: Road) -> None:
        del self.lanes[lane]
        lane.activity.release()
        if self.lanes:
            lane.run.lanes.count -= 1
            lane.run.lanes.poke()
        else:  # the last lane's place in the count goes back to the parent
            wake(self._joined)

    def _fail(self, lane: Road, failure: Failure) -> None:
        index = self.lanes[lane]
        assert index is not None
        self._log.fail(lane, self._label(index), failure)
        self._failed.append(index)
        if lane.halted:
            return self._log.set_aside(failure)
        if self._cancel_on_error or failure.ends_block is not None:
            return self._decide(lane, failure)
        # The first by position, not by time, so that concurrency cannot change the result.
        if isinstance(kept := self.outcome, Failure):
            kept.sources += failure.sources
            failure.sources = kept.sources
        return self._keep_failure(index, failure) if index < self._failed_index else None

    def _keep_failure(self, index: int, failure: Failure) -> None:
        """Its text counts as live. A traceback cannot be weighed, so only one block keeps it."""
        run = self.parent.run
        self._failed_index, self.outcome = index, failure
        if run.usage.memory is not None and run.lanes.failing - {self}:
            failure.shed()
        else:
            run.lanes.failing.add(self)
        longer = len(failure.message) - self._failure_text.size
        self._failure_text.add(longer, longer)

    def _decide(self, winner: Road, outcome: Failure | Terminated) -> None:
        if self._decided or winner.halted:
            return
        if isinstance(self.outcome, Failure) and isinstance(outcome, Failure):
            outcome.sources += self.outcome.sources
        self._decided, self.outcome = True, outcome
        self.lanes[winner] = None
        unstarted = self.unstarted
        self.halt()
        self._log.decide(outcome)
        if self.cut_off or unstarted:
            self._on_cancel(self.cut_off)
        winner.run.questions.withdraw_unreached(f"{self._visit.path}[")
