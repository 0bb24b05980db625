"""When a run opens more lanes for its blocks, and when all of them stand at a `wait` node."""

from asyncio import Future
from typing import TYPE_CHECKING, Final

from stageflow.runtime.core.signals import Failure

if TYPE_CHECKING:
    from stageflow.runtime.core.run import Run
    from stageflow.runtime.tasks.fanout import Fanout

BATCH: Final = 256
"""The most lanes that one turn of the loop opens."""
EAGER_LANES: Final = 1024
"""Past this many in a run, branches open only as fast as they take their first steps."""
_COMPUTING_LANES: Final = 16
"""While a run is short of CPU, lanes past this many would only add frames."""


class Lanes:
    """Opens lanes for a run's blocks as slots free up, and notices when all of them wait."""

    def __init__(self, run: "Run") -> None:
        self.count = 1
        """The roads that are not waiting for a block of their own."""
        self.hungry: dict[Fanout, None] = {}
        """The blocks that may have passes left for another lane."""
        self.tasks: set[Future[None]] = set()
        self.failing: dict[Fanout, int] = {}
        """The blocks that keep a failure until their other lanes end, and the size of its text."""
        self._run = run
        self._poked = False

    def keep(self, task: Future[None]) -> None:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    def hold(self, fanout: "Fanout", failure: Failure) -> None:
        """Count a kept failure as live. A traceback cannot be weighed, so only one block has it."""
        if (scale := self._run.scale) is not None:
            self.release(fanout)
            if self.failing:
                failure.shed()
            scale.pin(len(failure.message))
            self.failing[fanout] = len(failure.message)

    def release(self, fanout: "Fanout") -> None:
        if (scale := self._run.scale) is not None:
            scale.live -= self.failing.pop(fanout, 0)

    def poke(self) -> None:
        """Look again on the loop's next turn, when the lanes that are awake have had theirs."""
        if not self._poked and (self.hungry or self._run.questions.standing):
            self._poked = True
            self._run.loop.call_soon(self._feed)

    def _feed(self) -> None:
        self._poked = False
        run, opened = self._run, 0
        if run.ending is not None:
            return
        for fanout in reversed(list(self.hungry)):  # inner blocks first, to finish what is begun
            if fanout.started >= fanout.count:
                del self.hungry[fanout]
            elif (count := self._share(fanout, opened)) > 0:
                fanout.open(count)
                opened += count
        if opened:
            self.poke()
        elif run.journal is not None and run.questions.standing == self.count and not self.hungry:
            run.suspend()

    def _share(self, fanout: "Fanout", opened: int) -> int:
        """How many lanes to add: at most double, since one may be enough for all the rest."""
        run, room = self._run, BATCH - opened
        if fanout.needs_slots:
            if fanout.stalled:
                return 0
            budget = run.budget
            room = min(room, budget.slots - budget.running - opened)
            if run.pace.waiting:
                enough = budget.slots if budget.has_slots else _COMPUTING_LANES
                room = min(room, max(enough - run.clock.working, 0))
        elif run.pace.waiting and self.count >= EAGER_LANES:
            return 0
        return min(room, fanout.count - fanout.started, len(fanout.lanes))
