"""One line of work within a run, and the gate that each of its nodes passes."""

from asyncio import Future
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from stageflow.exceptions import BudgetExceeded, PolicyViolationError
from stageflow.metering.slicer import wake
from stageflow.runtime.core.events import Record
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Visit

if TYPE_CHECKING:
    from stageflow.runtime.core.frame import Frame
    from stageflow.runtime.core.run import Run
    from stageflow.runtime.replay.cursor import Trail
    from stageflow.runtime.tasks.fanout import Fanout

_T = TypeVar("_T")


class Haltable(Protocol):
    def halt(self) -> None: ...


class Road:
    """The main road, or a lane that takes a block's passes or branches one after another.

    Roads are stopped by `halt`, never by cancelling their tasks, so a stage cannot swallow it.
    """

    __slots__ = ("busy_with", "emit", "fanout", "halted", "parked", "run", "trail")

    def __init__(self, run: "Run", fanout: "Fanout | None") -> None:
        self.run = run
        self.fanout = fanout
        self.halted = False
        self.parked: Future[None] | None = None
        self.busy_with: Haltable | None = None
        """The suspended stage, or the block's lanes, that a halt must reach."""
        self.trail: Trail | None = None
        self.emit: Callable[[Record], None] = run.events.emit
        """For the events that walking again would repeat; a trail keeps them from doing so."""

    def follow(self, trail: "Trail") -> None:
        self.trail = trail
        self.emit = trail.emit

    def enter(self, visit: Visit) -> None:
        """The gate: no node, and no further attempt at one, runs without passing it."""
        run, trail = self.run, self.trail
        # A resumed road may have paid for its last node and done none of that node's work.
        if run.refusals and (trail is None or trail.position + 1 >= trail.past):
            self._judge(visit)
        if trail is None or not trail.replaying:
            budget = run.budget
            steps = budget.steps + 1
            if steps > budget.max_steps:
                raise BudgetExceeded("steps", budget.max_steps, steps)
            budget.steps = steps
        if trail is not None:
            trail.advance()

    def _judge(self, visit: Visit) -> None:
        if refusal := self.run.refusals.get(visit.node.kind):
            self.run.end(PolicyViolationError(f"{visit.node.name}: {refusal}"), visit)
            raise Halt

    def spend(self, meter: str, amount: int) -> None:
        """Pay for one of the engine's own counters, unless an earlier stretch of the run has."""
        if not self.replaying:
            self.run.budget.spend(meter, amount)
        if self.trail is not None:
            self.trail.advance()

    @property
    def replaying(self) -> bool:
        return self.trail is not None and self.trail.replaying

    async def attend(self) -> None:
        """What a road does before a node once the alarm is on: yield, stop or pause."""
        await self.breathe()
        while self.run.paused:
            await self.stand(self.run.next_resume())
            await self.breathe()

    async def breathe(self) -> None:
        """Give the loop its turn if one is due, and notice a stop or the deadline."""
        run = self.run
        if not self.halted and run.clock.now() >= run.pace.until:
            run.events.trim(2)
            await run.pace.breathe()
            run.lanes.poke()
        run.clock.check()
        if self.halted:
            raise Halt
        run.pace.set_alarm()

    async def breathe_holding(self, size: int) -> None:
        """`breathe`, with `size` bytes in hand that no frame has. Other roads build meanwhile."""
        with self.run.pinning(size):
            await self.breathe()

    def halt(self) -> None:
        if not self.halted:
            self.halted = True
            wake(self.parked)
            if self.busy_with is not None:
                self.busy_with.halt()

    async def park(self, waiter: Future[None]) -> None:
        """Wait for `waiter`, or raise `Halt`."""
        self.parked = waiter
        try:
            if not self.halted:
                await waiter
        finally:
            self.parked = None
            wake(waiter)  # so that no queue counts on it
        if self.halted:
            raise Halt

    async def rest(self, waiter: Future[None]) -> None:
        """Park without using busy time."""
        clock = self.run.clock
        clock.rest()
        try:
            await self.park(waiter)
        finally:
            clock.work()
            self.run.pace.set_alarm()

    async def stand(self, waiter: Future[None]) -> None:
        """Rest until the engine lets the road go on. Its blocks open no more lanes meanwhile."""
        self.stall(1)
        try:
            await self.rest(waiter)
        finally:
            self.stall(-1)

    def stall(self, change: int) -> None:
        fanout = self.fanout
        while fanout is not None:
            fanout.stalled += change
            fanout = fanout.parent.fanout
        self.run.lanes.poke()

    async def sleep(self, seconds: float, wait: Callable[[Future[None]], Awaitable[None]]) -> None:
        """Spend `seconds` in `wait`, which is `park`, `rest` or `stand`."""
        waiter: Future[None] = self.run.loop.create_future()
        timer = self.run.loop.call_later(seconds, wake, waiter)
        try:
            await wait(waiter)
        finally:
            timer.cancel()

    async def outlast(self, task: Future[Any]) -> None:
        """Park until `task` is done, without cancelling it."""
        waiter: Future[None] = self.run.loop.create_future()
        task.add_done_callback(partial(wake, waiter))
        await self.park(waiter)

    def compute(
        self, visit: Visit, part: str, work: Coroutine[Any, Any, _T], frame: "Frame | None" = None
    ) -> Awaitable[_T]:
        """Evaluate one `part` of a node's expressions. A journal remembers it if it was slow.

        Work that gives variables names the `frame` that they are bound for.
        """
        journal = self.run.journal
        return work if journal is None else journal.memo(self, visit, part, work, frame)

    def report(self, type: str, visit: Visit, payload: Mapping[str, Any]) -> None:
        """Emit an event whose payload may be large, or hold an error's text."""
        self.run.events.emit_free((type, visit, payload, self.run.now()), self.emit)
