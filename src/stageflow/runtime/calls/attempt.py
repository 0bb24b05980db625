"""What one attempt at a stage holds until it is settled, and what its stage can ask of it."""

from collections.abc import Callable, Mapping
from math import inf
from threading import get_ident
from typing import Any, Final

from msgspec import Struct

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, StageContractError
from stageflow.metering.budget import NOTHING, BlockLimitMet, Hold
from stageflow.metering.clock import Activity, Pause
from stageflow.metering.memory import Pin
from stageflow.runtime.calls.call import StageCall
from stageflow.runtime.calls.dialogue import Dialogue
from stageflow.runtime.calls.formulas import with_time
from stageflow.runtime.core.events import Record
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import Visit, digest
from stageflow.runtime.tasks.supervisor import Supervisor
from stageflow.runtime.tasks.threads import call_on_loop

_BATCH_COST: Final = 200
"""About what one batch of a built-in stage's work would cost as an expression."""


class Attempt(Struct, eq=False):
    road: Road
    visit: Visit
    call: StageCall
    report: Callable[[Record], None]
    activity: Activity
    """These two are its road's as the attempt begins. The road may go on without it."""
    hold: Hold | None = None
    cleanups: tuple[Callable[[], object], ...] = ()
    """What gives back all that it has taken besides its hold."""
    built: Pin | None = None
    supervisor: Supervisor | None = None
    dialogue: Dialogue | None = None
    overrun: BlockLimitMet | None = None
    """The budget of a block that its charges have passed."""
    is_journalled: bool = False
    settled: bool = False
    timeout_at: float = inf
    """When the stage's timeout would run out if it never waited for a person."""

    def settle(self, started: bool) -> None:
        """Give back what it took, and bill what it cost. Only the first call counts."""
        if self.settled:
            return
        self.settled = True
        hold = self.hold
        if self.supervisor is not None:
            del self.road.run.in_flight[self]
            self.road.run.lanes.poke()
        if self.cleanups:
            for cleanup in self.cleanups:
                cleanup()
        if self.is_journalled or (hold is not None and (hold.reserved or hold.charged)):
            self._bill(hold, started)
        if hold is not None:
            hold.release_slot()

    def _bill(self, hold: Hold | None, started: bool) -> None:
        run, charged = self.road.run, NOTHING
        if hold is not None:
            charged = hold.charged
            exceeded = hold.settle(started)
            if hold.charged:
                prices = hold.budget.prices
                bill = prices.with_cost(hold.charged) if prices else hold.charged
                run.billed(self.visit, self.call.stage_name, bill)
            if type(exceeded) is BudgetExceeded:
                run.end(exceeded, self.visit)
            if self.is_journalled:  # it has kept its slot across a wait
                run.lanes.poke()
        run.journal.settle(self.visit, self.call, started, hold, charged)

    def keep_slot(self) -> Hold | None:
        """Take the slot that was free as it began, before it lets anything else run.

        Most stages never await, and are over before another could want it.
        """
        if self.hold is None and self.road.run.usage.budget.has_slots and not self.settled:
            self._take_hold()
        return self.hold

    def _take_hold(self) -> Hold:
        hold = self.hold = Hold(self.road.run.usage.budget, self.visit.scope.ledgers, NOTHING)
        hold.take()
        return hold

    def count_built(self, value: Any) -> None:
        """Count an argument that was built for it as live until it ends, unless that is light."""
        memory = self.road.run.usage.memory
        if memory is not None and not memory.is_light(value):
            if self.built is None:
                self.built = Pin(memory)
                self.cleanups += (self.built.release,)
            self.built.hold(value)

    def arm_timeout(self) -> None:
        supervisor, dialogue = self.supervisor, self.dialogue
        if supervisor is not None and not supervisor.interrupted:
            supervisor.due = self.timeout_at + (0 if dialogue is None else dialogue.respite)
            self.activity.clock.wake_at(supervisor.due)

    @property
    def is_working(self) -> bool:
        return not (self.dialogue and self.dialogue.waits)

    # What a stage can ask of its attempt.

    @property
    def idempotency_key(self) -> str:
        return digest(self.road.run.id, self.visit.stem)

    def charge(self, amounts: dict[str, Any]) -> None:
        run = self.road.run
        if get_ident() != run.thread:
            return call_on_loop(run, self.charge, amounts)
        if self.settled:
            raise StageContractError(f"{self.call.name}: charge() came after the attempt ended")
        try:
            run.usage.budget.make_exact(amounts)
        except StageContractError as error:
            raise StageContractError(f"{self.call.name}: charge: {error}") from None
        hold, earlier = self.hold or self._take_hold(), run.ending
        if isinstance(exceeded := hold.charge(amounts), BlockLimitMet):
            self.overrun = exceeded
            if self.supervisor is not None:
                self.supervisor.halt()
        elif exceeded is not None:
            run.end(exceeded, self.visit)
        if hold.is_overspent:
            run.journal.charged()
        if isinstance(earlier, BudgetExceeded):
            raise BudgetExceeded(*earlier.args)
        return None

    def off_the_clock(self) -> Pause:
        return Pause(self.activity)

    def presume(self, meter: str, most: int) -> None:
        hold = self.hold
        if hold is None or meter in hold.charged or meter not in hold.reserved:
            self.charge({meter: most})
        else:
            hold.presume(meter, most)

    def remaining(self, meter: str) -> float | None:
        held = NOTHING if self.hold is None else self.hold.unspent()
        return self.road.run.usage.remaining(meter, self.visit.scope.ledgers, held)

    def emit(self, type: str, payload: Any) -> None:
        call_on_loop(self.road.run, lambda: self._talk().emit(type, payload))

    def ask(self, type: str) -> Request:
        return call_on_loop(self.road.run, lambda: self._talk().ask(type))

    async def answer(self, question: Request, timeout: float | None) -> dict[str, Any] | None:
        return await self._talk().answer(question, timeout)

    def _talk(self) -> Dialogue:
        if self.dialogue is None:
            self.keep_slot()  # for a question to give up, and to take again
            self.dialogue = Dialogue(self)
            self.cleanups += (self.dialogue.close,)
        return self.dialogue

    @property
    def size_limit(self) -> float:
        usage = self.road.run.usage
        if usage.memory is None or usage.size_limit == inf:
            return inf
        return min(usage.size_limit, usage.memory.max_footprint // 2)

    def require_size(self, size: int) -> None:
        if size > self.size_limit:
            raise BudgetExceeded("frame_bytes", self.size_limit, size)

    def evaluate(self, program: cel.Program, bindings: Mapping[str, Any]) -> Any:
        if program.reads_time:
            bindings = with_time(self.road.run, self.visit, "the stage", bindings)
        return program.evaluate(bindings, self.road.run.usage.allowance)

    async def yield_if_due(self) -> None:
        run = self.road.run
        run.usage.allowance.total += _BATCH_COST
        if run.now() >= run.slicer.check_at:
            await self.road.yield_if_due()
