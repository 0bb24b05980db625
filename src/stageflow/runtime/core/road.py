"""One line of work within a run, and the gate that each of its nodes passes."""

from asyncio import Future, wait
from collections.abc import Awaitable, Callable, Generator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeVar

from stageflow.exceptions import PolicyViolationError
from stageflow.metering.budget import Hold
from stageflow.metering.clock import Activity, Pause
from stageflow.metering.futures import start_task, wake
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.journal import Cursor
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Visit

if TYPE_CHECKING:
    from stageflow.runtime.core.lanes import LaneGroup
    from stageflow.runtime.core.node import Node
    from stageflow.runtime.core.run import Run

_T = TypeVar("_T")

TURNING_AGAIN: Final = ("cycle", None)
"""Among a run's refusals, the one for a road that comes back to a node."""
_BILLED: Final = nullcontext()


class Haltable(Protocol):
    def halt(self) -> None: ...


class Road:
    """The main road, or a lane that takes a block's passes or branches one after another.

    Roads are stopped by `halt`, never by cancelling their tasks, so a stage cannot swallow it.
    """

    __slots__ = ("activity", "busy_with", "cursor", "emit", "group", "halted", "run", "waiter")

    activity: Activity
    """Its place on the run's clock, from when it starts."""

    def __init__(self, run: "Run", group: "LaneGroup | None") -> None:
        self.run = run
        self.group = group
        self.halted = False
        self.waiter: Future[None] | None = None
        self.busy_with: Haltable | None = None
        """The suspended stage, the question or the block's lanes that a halt must reach."""
        self.emit = run.events.emit
        """For the events that walking again would repeat."""
        self.cursor: Cursor = Cursor(self.emit) if group is None else group.parent.cursor

    def follow(self, cursor: Cursor) -> None:
        self.cursor, self.emit = cursor, cursor.emit

    def report(self, type: str, visit: Visit, payload: Mapping[str, Any]) -> None:
        """Emit an event whose payload may be large, or hold an error's text."""
        if not self.cursor.replaying:
            self.run.events.emit_free((type, visit, payload, self.run.now()), self.emit)
        else:
            self.emit((type, visit, payload, 0))

    # The gate.

    def enter(self, frame: Frame, visit: Visit, node: "Node") -> Awaitable["Node | None"]:
        """Start a node. None runs, and no further attempt at one, without passing here."""
        budget = self.run.usage.budget
        if budget.steps < budget.unchecked_steps:
            budget.steps += 1
        else:
            self._check_step(visit)
        return node.run(self, frame, visit)

    def _check_step(self, visit: Visit) -> None:
        """For a step that may be refused, may have a price, or is to be remembered."""
        run, budget = self.run, self.run.usage.budget
        if run.refusals and not self.cursor.is_past_next_node:
            self._judge(visit)
        if not self.cursor.replaying:
            run.usage.pay_for_step()
            if budget.steps >= budget.granted_steps:
                run.slicer.demand_checks("steps")
        self.cursor.count_step()

    def _judge(self, visit: Visit) -> None:
        refusals = self.run.refusals
        is_cycle = visit.turn > 1 and visit.node.owner is None
        refusal = refusals.get(visit.node.kind) or (is_cycle and refusals.get(TURNING_AGAIN))
        if refusal:
            self.run.end(PolicyViolationError(f"{visit.node.name}: {refusal}"), visit)
            raise Halt

    async def pay_for_items(self, count: int) -> None:
        if not self.cursor.replaying:
            budget = self.run.usage.budget
            account, granted = budget.accounts["iterations"], 0.0
            priced = self.run.usage.engine_cost
            while True:  # another road may pay while this one waits
                account.require(count)
                if priced and (turn := priced.wait_to_pay("iterations", count)):
                    await self.wait_stalled(turn)
                elif account.spent + count > granted:
                    granted = await self._ask_share("iterations", int(account.spent) + count)
                else:
                    break
            if priced:
                priced.pay("iterations", count)
            budget.accounts.record({"iterations": count})
        self.cursor.count_step()

    async def clear_to_enter(self) -> None:
        """Yield, stop, pause or ask for more steps, until the next node may be entered."""
        run, budget, priced = self.run, self.run.usage.budget, self.run.usage.engine_cost
        while True:
            await self.yield_if_due()
            if run.controls.paused:
                await self.wait_stalled(run.controls.next_resume())
            elif (
                budget.granted_steps <= budget.steps < budget.max_steps
                and not self.cursor.replaying
            ):
                granted = await self._ask_share("steps", budget.steps + 1)
                budget.grant_steps(max(budget.granted_steps, granted))
                run.slicer.demand_checks("steps", budget.steps >= budget.granted_steps)
            elif priced and not self.cursor.replaying and (turn := priced.wait_to_pay("steps", 1)):
                await self.wait_stalled(turn)
            else:
                return

    async def _ask_share(self, meter: str, total: int) -> float:
        granted = self.run.share.allow(meter, total)
        return granted if isinstance(granted, (int, float)) else await self.ask_host(granted)

    # Sharing the loop.

    async def yield_if_due(self) -> None:
        """Give the loop its turn if one is due, and notice a stop or the deadline."""
        run = self.run
        if not self.halted and run.now() >= run.slicer.slice_ends:
            await self.next_slice()
        run.usage.clock.check()
        if self.halted:
            raise Halt
        run.slicer.plan_check()

    async def next_slice(self) -> None:
        run = self.run
        run.events.trim(2)
        with self._waiting_for_host():
            await run.slicer.next_slice()
        run.lanes.poke()

    async def drive(self, steps: Generator[None, None, _T], to_the_end: bool = False) -> _T:
        """Do work that comes in short steps. Only the deadline stops what goes `to_the_end`."""
        run = self.run
        while True:
            try:
                next(steps)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            if run.now() >= run.slicer.slice_ends:
                await (self.next_slice() if to_the_end else self.yield_if_due())
                run.heed_deadline()

    # Waiting.

    def halt(self) -> None:
        if not self.halted:
            self.halted = True
            wake(self.waiter)
            if self.busy_with is not None:
                self.busy_with.halt()

    async def wait_busy(self, waiter: Future[None]) -> None:
        """Wait for `waiter` with the clock running, or raise `Halt`."""
        self.waiter = waiter
        try:
            if not self.halted:
                left = 0 if self.group or waiter.done() else self.run.slicer.left()
                await waiter
                if left > 0:
                    self.run.slicer.go_on_with(left)
        finally:
            self.waiter = None
            wake(waiter)  # so that no queue counts on it
        if self.halted:
            raise Halt

    async def wait_idle(self, waiter: Future[None]) -> None:
        try:
            with Pause(self.activity):
                await self.wait_busy(waiter)
        finally:
            self.run.slicer.plan_check()

    async def wait_stalled(self, waiter: Future[None]) -> None:
        """Wait idle for the engine's leave to go on. Its blocks open no more lanes meanwhile."""
        with self.run.lanes.stalling(self.group):
            await self.wait_idle(waiter)

    async def wait_for_host(self, waiter: Future[None]) -> None:
        await (self.wait_busy if self.run.share.bills_waiting else self.wait_idle)(waiter)

    def _waiting_for_host(self) -> AbstractContextManager[object]:
        return _BILLED if self.run.share.bills_waiting else Pause(self.activity)

    async def ask_host(self, answer: Awaitable[_T]) -> _T:
        """Await the host's `answer`, which a halt cancels. If it raises, the run ends."""
        waiter: Future[None] = self.run.loop.create_future()
        asking = start_task(self.run.loop, _awaited(answer))
        asking.add_done_callback(partial(wake, waiter))
        try:
            await self.wait_for_host(waiter)
        finally:
            if asking.cancel():
                await wait([asking])
            refusal = None if asking.cancelled() else asking.exception()
        if refusal is not None:  # the host's own failure is nothing for a graph to catch
            self.run.end(refusal)
            raise Halt
        return asking.result()

    async def ask_to_start(self, answer: Awaitable[None], hold: Hold | None) -> None:
        """`ask_host` for a stage, which may have a slot already."""
        run = self.run
        if hold is None or all(attempt.is_working for attempt in run.in_flight):
            return await self.ask_host(answer)
        # A stage that waits for a person may hold what this one lacks, and needs a slot to end.
        hold.release_slot()
        with run.lanes.stalling(self.group):
            await self.ask_host(answer)
        if (obstacle := hold.take()) is not None:
            hold.budget.enqueue(obstacle, hold, turn := run.loop.create_future())
            await self.wait_stalled(turn)
        return None

    async def sleep(self, seconds: float, wait: Callable[[Future[None]], Awaitable[None]]) -> None:
        """Spend `seconds` in one of the ways to wait."""
        waiter: Future[None] = self.run.loop.create_future()
        timer = self.run.loop.call_later(seconds, wake, waiter)
        try:
            await wait(waiter)
        finally:
            timer.cancel()


async def _awaited(answer: Awaitable[_T]) -> _T:
    return await answer
