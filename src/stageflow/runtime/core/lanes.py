"""When a run opens more lanes for its blocks, and when all of its roads are suspended."""

from asyncio import Future
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Final

from stageflow.runtime.core.road import Road
from stageflow.runtime.core.suspensions import Suspension

if TYPE_CHECKING:
    from stageflow.runtime.core.run import Run

BATCH: Final = 256
"""The most lanes that one turn of the loop opens."""
EAGER_LANES: Final = 1024
"""Past this many in a run, branches open only as fast as they take their first steps."""
_COMPUTING_LANES: Final = 16
"""While a run is short of CPU, lanes past this many would only add frames."""


class LaneGroup:
    """The lanes that take one block's passes or branches."""

    def __init__(self, parent: Road, unstarted: int) -> None:
        self.parent = parent
        self.unstarted = unstarted
        self.lanes: dict[Road, int | None] = {}
        """Each open lane, and the index that it works on."""
        self.stalled = 0
        """Lanes, at any depth, that wait for a slot, a hold, a resume or the debugger."""
        self.needs_slots = True

    def open(self, count: int) -> None:
        raise NotImplementedError


class Lanes:
    def __init__(self, run: "Run") -> None:
        self.count = 1
        """The roads that are not waiting for a block of their own."""
        self.hungry: dict[LaneGroup, None] = {}
        """The blocks that may have passes left for another lane."""
        self.tasks: set[Future[None]] = set()
        self.failing: set[LaneGroup] = set()
        """The blocks that keep a failure until their other lanes end."""
        self.suspended: dict[Suspension, None] = {}
        """What roads stand still for, oldest first. It stays as it was once the run has ended."""
        self._run = run
        self._poked = False

    def keep(self, task: Future[None]) -> None:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    @contextmanager
    def stalling(self, group: LaneGroup | None) -> Iterator[None]:
        self._stall(group, 1)
        try:
            yield
        finally:
            self._stall(group, -1)

    def _stall(self, group: LaneGroup | None, change: int) -> None:
        while group is not None:
            group.stalled += change
            group = group.parent.group
        self.poke()

    async def suspend(self, road: Road, suspension: Suspension, waiter: Future[None]) -> None:
        """Wait for `waiter`. If every road does so, a stored run ends for now."""
        self.suspended[suspension] = None
        self.poke()
        try:
            await road.wait_idle(waiter)
        finally:
            if self._run.ending is None:
                del self.suspended[suspension]

    def poke(self) -> None:
        """Look again on the loop's next turn, when the lanes that are awake have had theirs."""
        if not self._poked and (self.hungry or self.suspended):
            self._poked = True
            self._run.loop.call_soon(self._feed)

    def _feed(self) -> None:
        self._poked = False
        run, opened = self._run, 0
        if run.ending is not None:
            return
        for group in reversed(list(self.hungry)):  # inner blocks first, to finish what is begun
            if not group.unstarted:
                del self.hungry[group]
            elif (count := self._share(group, opened)) > 0:
                group.open(count)
                opened += count
        if opened:
            self.poke()
        elif run.journal.can_wait and self._all_are_suspended():
            run.usage.clock.check()
            run.end("waiting")

    def _all_are_suspended(self) -> bool:
        if self.hungry or len(self.suspended) < self.count:
            return False
        # One that is answered or halted has yet to wake.
        return not any(each.waiter is None or each.waiter.done() for each in self.suspended)

    def _share(self, group: LaneGroup, opened: int) -> int:
        """How many lanes to add: at most double, since one may be enough for all the rest."""
        usage, room = self._run.usage, BATCH - opened
        is_short_of_cpu = self._run.slicer.waiting
        if group.needs_slots:
            if group.stalled:
                return 0
            budget = usage.budget
            room = min(room, budget.slots - budget.running - opened)
            if is_short_of_cpu:
                enough = budget.slots if budget.has_slots else _COMPUTING_LANES
                room = min(room, max(enough - max(usage.clock.working, is_short_of_cpu), 0))
        elif is_short_of_cpu and self.count >= EAGER_LANES:
            return 0
        return min(room, group.unstarted, len(group.lanes))
