"""Running a block's passes or branches on as few tasks as keep its slots busy.

A block starts with one lane, in its own task. A lane takes the next pass when it finishes one, so
more lanes are opened only when the loop gets a turn while passes remain and a slot is free.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable, Iterator
from contextvars import copy_context
from typing import Literal

from stageflow.metering.slicer import wake
from stageflow.runtime.core.lanes import BATCH, EAGER_LANES
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt, Terminated
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.tasks.movable import Carrier


class Fanout:
    """One visit's passes or branches. `work(lane, indexes)` runs those that a lane is dealt."""

    def __init__(
        self,
        parent: Road,
        visit: Visit,
        count: int,
        work: Callable[[Road, Iterator[int]], Awaitable[None]],
        cancel_on_error: bool,
        on_cancel: Callable[[list[int]], None],
    ) -> None:
        self.parent = parent
        self.count = count
        self.started = 0
        self.stalled = 0
        """Lanes, at any depth, that wait for a slot, a hold, a resume or the debugger."""
        self.needs_slots = True
        self.lanes: dict[Road, int | None] = {}
        """Each open lane, and the index that it works on."""
        self.outcome: Failure | Terminated | None = None
        self._on_cancel = on_cancel
        """Told the indexes in flight when the rest is given up."""
        self._visit = visit
        self._work = work
        self._cancel_on_error = cancel_on_error
        self._failed_index = count
        self._decided = False
        self._joined: Future[None] | None = None

    async def run(self, mode: Literal["one_by_one", "as_slots_free", "eager"]) -> None:
        """Do all the work, and raise what ended it early."""
        parent, lanes = self.parent, self.parent.run.lanes
        if parent.run.journal is not None:
            parent.run.journal.recall(parent, self._visit, "block")
        if parent.halted:
            raise Halt
        first = self._add_lane()
        parent.busy_with = self
        try:
            if mode != "one_by_one" and self.count > 1:
                self._context = copy_context()
                if mode == "eager":
                    self.needs_slots = False
                    self.open(min(self.count, BATCH, EAGER_LANES - lanes.count) - 1)
                lanes.hungry[self] = None
                lanes.poke()
            await self._drive(first)
            if self.lanes:
                self._joined = parent.run.loop.create_future()
                await self._joined
        finally:
            parent.busy_with = None
            lanes.hungry.pop(self, None)
            if lanes.failing:
                lanes.release(self)
        if parent.halted:
            raise Halt
        if self.outcome is not None:
            raise self.outcome

    def open(self, count: int) -> None:
        run = self.parent.run
        for _ in range(count):
            run.lanes.count += 1
            run.clock.work()
            lane = self._drive(self._add_lane(), is_new=True)
            run.lanes.keep(Carrier(run.loop, lane, self._context.copy()).outcome)

    def halt(self) -> None:
        self.count = self.started
        for lane in self.lanes:
            lane.halt()

    def _add_lane(self) -> Road:
        lane = Road(self.parent.run, self)
        self.lanes[lane] = None
        return lane

    async def _drive(self, lane: Road, is_new: bool = False) -> None:
        run, indexes = lane.run, self._deal(lane)
        try:
            if is_new and run.pace.waiting:  # so that it does not overtake earlier passes
                await run.pace.breathe()
            while True:
                try:
                    return await self._work(lane, indexes)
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
        lanes, trail = self.lanes, self.parent.trail
        while (index := self.started) < self.count:
            lanes[lane] = index
            self.started = index + 1
            if trail is None:
                yield index
            else:
                lane.follow(own := trail.spawn(self._visit, index))
                yield index
                own.finish()

    def _close(self, lane: Road) -> None:
        del self.lanes[lane]
        if self.lanes:
            lane.run.lanes.count -= 1
            lane.run.clock.rest()
            lane.run.lanes.poke()
        else:  # the last lane's place on the clock goes back to the parent
            wake(self._joined)

    def _fail(self, lane: Road, failure: Failure) -> None:
        index = self.lanes[lane]
        assert index is not None
        if self._cancel_on_error:
            self._decide(lane, failure)
        elif index < self._failed_index and not self._decided:
            # The first by position, not by time, so that concurrency cannot change the result.
            self._failed_index, self.outcome = index, failure
            lane.run.lanes.hold(self, failure)

    def _decide(self, winner: Road, outcome: Failure | Terminated) -> None:
        if self._decided or winner.halted:
            return
        self._decided, self.outcome = True, outcome
        self.lanes[winner] = None
        in_flight = sorted(index for index in self.lanes.values() if index is not None)
        gave_up = in_flight or self.started < self.count
        self.halt()
        if self.parent.trail is not None:  # it may have begun passes that it has not yet reopened
            self.parent.trail.catch_up()
        if gave_up:
            self._on_cancel(in_flight)
        run = winner.run
        if run.journal is not None:
            # Timing chose this outcome, so walking again must not choose anew.
            run.journal.remember(self.parent, self._visit, "block", outcome)
            run.questions.withdraw_unreached(f"{self._visit.path}[")
