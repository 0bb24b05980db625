"""One attempt at a stage: check, reserve, run, settle."""

from asyncio import CancelledError, Future, current_task
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from decimal import Decimal
from math import inf
from threading import get_ident
from typing import Any, Final

from msgspec import Struct

from stageflow import cel
from stageflow.exceptions import (
    BlockBudgetExceeded,
    BudgetExceeded,
    PolicyViolationError,
    RegistryError,
    StageContractError,
)
from stageflow.metering.budget import NOTHING, BlockLimitMet, Hold, Obstacle
from stageflow.metering.clock import Activity, Pause
from stageflow.metering.memory import Pin
from stageflow.runtime.calls.call import StageCall
from stageflow.runtime.calls.dialogue import Dialogue
from stageflow.runtime.calls.formulas import evaluate_all, with_time
from stageflow.runtime.core.events import EMPTY, Record, logger
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import Visit, digest
from stageflow.runtime.tasks.movable import hand_over
from stageflow.runtime.tasks.supervisor import DONE, GRACE, Supervisor
from stageflow.runtime.tasks.threads import call_on_loop, in_thread
from stageflow.values import GrownList, Pulse, ReadOnlyDict, freeze

BLOCKING: Final = 0.1
"""A stage that keeps the event loop for this many seconds on end is named in the log."""
_BATCH_COST: Final = 200
"""About what one batch of a built-in stage's work would cost as an expression."""


class Attempt(Struct, eq=False):
    """Takes what its stage needs of the budget, runs the stage, and settles exactly once."""

    road: Road
    visit: Visit
    call: StageCall
    report: Callable[[Record], None]
    activity: Activity
    """These two are its road's as the attempt begins. The road may go on without it."""
    hold: Hold | None = None
    computed: Pin | None = None
    """The arguments that were computed for this attempt alone."""
    supervisor: Supervisor | None = None
    dialogue: Dialogue | None = None
    has_thread: bool = False
    """Whether it has been granted a thread that it has yet to start."""
    overrun: BlockLimitMet | None = None
    """The budget of a block that its charges have passed."""
    started: bool = False
    settled: bool = False
    timeout_at: float = inf
    """When the stage's timeout would run out if it never waited for a person."""

    async def run(self, frame: Frame) -> Mapping[str, Any] | None:
        """The stage's outputs, or `None` if it was skipped."""
        road, visit, call = self.road, self.visit, self.call
        run = road.run
        if road.cursor.replaying and not call.is_pure:  # it is never run again in silence
            self.report = run.events.emit
        report = self.report
        now, build = run.now, call.build  # Python 3.11 is slow to call attributes
        if call.is_missing:  # the host's doing, and nothing for a graph to catch
            run.end(RegistryError(f"{call.name}: stage '{call.stage_name}' not found in registry"))
            raise Halt
        if run.controls.skip_requested and self._skip():
            return None
        bound = call.bind(frame)
        if call.formulas or call.weighed:
            await self._compute(frame, bound)
        arguments: Mapping[str, Any] = ReadOnlyDict(bound)
        try:
            if call.checks_arguments and not call.spec.takes.plainly_fits(arguments):
                arguments = await self._conform(arguments)
            if call.secrets:  # before the reservation, so that a missing one costs nothing
                run.secrets.require(call.secrets)
            budget = run.usage.budget
            if call.reserves or budget.has_slots:
                reserved = call.reservation(run, arguments) if call.reserves else NOTHING
                hold = self.hold = Hold(budget, visit.scope.ledgers, reserved)
                if (obstacle := hold.take()) is not None:
                    await self._queue(hold, obstacle)
            if call.is_threaded:
                await road.ask_host(self._take_thread())
            if (storing := run.journal.begin(road, visit, call, self.hold)) is not None:
                await storing
            self.started = True
            report(("stage_started", visit, call.payload, began := now()))
            stage = build(visit.node.id, arguments, run.session())
            stage._attempt = self
            steps = (self._in_thread(stage.run) if call.is_threaded else stage.run()).__await__()
            signal = next(steps, DONE)
            if (ended := now()) - began > BLOCKING:
                self._name_as_blocking(ended - began)
            if signal is not DONE:
                if stage.timeout is not None and not road.cursor.replaying:
                    self.timeout_at = began + stage.timeout
                await self._supervise(steps, signal)
                ended = now()
            if self.overrun is not None:
                raise self.overrun
            outputs: Mapping[str, Any] = stage._outputs or EMPTY
            if run.secrets.has_any and outputs:  # first, or a refusal could quote a part of one
                outputs = self._without_secrets(outputs, arguments)
            if not (call.any_outputs.issuperset(outputs) or call.spec.gives.plainly_fits(outputs)):
                checking = call.spec.gives.conform(outputs, call.title, run.usage.size_limit)
                outputs = outputs if road.cursor.replaying else await road.drive(checking, True)
        except BaseException as error:
            raise self._ended_by(error) from None
        if self.hold or self.supervisor or storing or self.computed or self.dialogue:
            self.settle()
        else:  # it took nothing, and there is nobody to tell
            self.settled = True
        report(("stage_completed", visit, call.payload, ended))
        return outputs

    # Before the stage.

    def _skip(self) -> bool:
        run, call = self.road.run, self.call
        if self.road.cursor.replaying:
            return False
        run.controls.skip_requested = False
        event = "stage_skipped" if call.cls.skipable else "skip_denied"
        run.events.emit((event, self.visit, call.payload, run.now()))
        if self.road.halted and not call.cls.skipable:  # the event's handler stopped the run
            raise Halt
        return call.cls.skipable

    async def _compute(self, frame: Frame, arguments: dict[str, Any]) -> None:
        road, call, memory = self.road, self.call, self.road.run.usage.memory
        self.computed = Pin(memory)
        try:
            arguments |= await evaluate_all(
                road, self.visit, call.formulas, {"vars": frame}, self.computed
            )
            if memory is not None and call.weighed:
                await call.weigh(road, memory, arguments)
        except BaseException:
            self.settle()
            raise

    async def _conform(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        call = self.call
        try:
            return await self.road.drive(call.spec.takes.conform(arguments, call.title))
        except StageContractError as error:
            # What is behind a run is not judged again, but for what a built-in stage cannot use.
            is_unusable = call.is_recomputed and call.spec.argument_type(error.field or "")
            if is_unusable or not self.road.cursor.replaying:
                raise
        return arguments

    async def _queue(self, hold: Hold, obstacle: Obstacle | None) -> None:
        run = self.road.run
        while obstacle is not None:
            turn: Future[None] = run.loop.create_future()
            hold.budget.enqueue(obstacle, hold, turn)
            await self.road.wait_stalled(turn)
            while run.controls.paused:
                if not all(attempt.is_working for attempt in run.in_flight):
                    hold.release_slot()  # for the stage that waits for a person
                await self.road.wait_stalled(run.controls.next_resume())
            obstacle = None if hold.has_slot else hold.take()

    async def _take_thread(self) -> None:
        await self.road.run.share.take_thread()
        self.has_thread = True

    async def _in_thread(self, function: Callable[[], Any]) -> None:
        self.has_thread = False
        await in_thread(function, self.road.run.share.release_thread, lambda: not self.settled)

    # While it runs.

    async def _supervise(self, steps: Generator[Any, Any, Any], signal: Any) -> None:
        road, clock = self.road, self.activity.clock
        supervisor = Supervisor(steps, signal, clock, 0 if self.call.is_threaded else GRACE)
        self.supervisor = road.busy_with = supervisor
        self.arm_timeout()
        clock.watched[supervisor] = None
        road.run.in_flight[self] = None
        if road.halted or self.overrun:
            supervisor.halt()
        left = 0 if road.group else road.run.slicer.left()
        try:
            if not await supervisor.drive():
                # The stage keeps the task and the place on the clock, and the road gets new ones.
                road.run.in_flight[self], road.activity = current_task(), Activity(clock)
                await hand_over(self._straggle(supervisor))
        finally:
            road.busy_with = None
            del clock.watched[supervisor]
            if supervisor.longest_step > BLOCKING:
                self._name_as_blocking(supervisor.longest_step)
        if left > supervisor.worked:
            road.run.slicer.go_on_with(left - supervisor.worked)
        if supervisor.cancelled:
            raise CancelledError  # it swallowed ours; its late outputs are discarded

    async def _straggle(self, supervisor: Supervisor) -> None:
        """See out a stage that its road has left. It keeps its slot and its hold meanwhile."""
        try:
            with suppress(Exception, SystemExit, CancelledError, BudgetExceeded, Halt):
                await supervisor.drive(patient=True)
        finally:
            self.settle()

    def arm_timeout(self) -> None:
        supervisor, dialogue = self.supervisor, self.dialogue
        if supervisor is not None and not supervisor.interrupted:
            supervisor.due = self.timeout_at + (0 if dialogue is None else dialogue.respite)
            self.activity.clock.wake_at(supervisor.due)

    @property
    def is_working(self) -> bool:
        return not (self.dialogue and self.dialogue.waits)

    def _name_as_blocking(self, seconds: float) -> None:
        run, stage = self.road.run, self.call.stage_name
        if stage not in run.blockers and not self.call.is_recomputed:
            run.blockers[stage] = seconds
            advice = "await inside it, or write it as a plain def"
            text = "%s: stage %r at %r blocked the event loop for %.2f s; %s"
            logger.warning(text, run, stage, self.visit.path, seconds, advice)

    # After it.

    def _without_secrets(
        self, outputs: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        run, clean = self.road.run, [*arguments.values()]
        if self.call.is_recomputed:  # its lists and maps are made of its arguments
            clean += (value for value in outputs.values() if not isinstance(value, str))
        mask, pulse = run.secrets.mask_all, Pulse(run.heed_deadline)
        masked = {}
        for name, value in outputs.items():
            if name not in self.call.spec.gives.fields:
                name = mask(name, pulse)
            masked[name] = value if type(value) is GrownList else mask(freeze(value), pulse, clean)
        return masked

    def _ended_by(self, error: BaseException) -> BaseException:
        """Settle, and give what the road is to raise for `error`."""
        road, visit, call = self.road, self.visit, self.call
        run = road.run
        cancelled = self.supervisor is not None and self.supervisor.cancelled
        met = error if isinstance(error, BlockLimitMet) else self.overrun
        if met is not None and not road.halted and not isinstance(error, PolicyViolationError):
            error, cancelled = _over_budget(met, visit), False
        elif isinstance(error, BlockLimitMet):
            error = Halt()
        elif isinstance(error, CancelledError) and not cancelled and not self._lost_its_task():
            error = RuntimeError(f"{call.name}: something that the stage awaited was cancelled")
        elif isinstance(error, SystemExit):
            exit, error = error, RuntimeError(f"{call.name}: the stage called sys.exit({error})")
            error.__cause__ = exit
        if isinstance(error, (BudgetExceeded, PolicyViolationError)) or not (
            cancelled or isinstance(error, (Exception, Halt))
        ):
            run.end(error, visit)
        interrupted = road.halted and (cancelled or not isinstance(error, Exception))
        if run.in_flight.get(self) is None:
            self.settle()
        if interrupted or isinstance(error, PolicyViolationError):
            return Halt()
        if cancelled:
            self.report(("stage_timeout", visit, call.payload, run.now()))
            return TimeoutError(f"{call.name}: stage '{call.stage_name}' timed out")
        failure = run.failure(error, visit)
        payload = {"stage": call.stage_name, "error": failure.message}
        run.events.emit_free(("stage_failed", visit, payload, run.now()), self.report)
        return failure

    def _lost_its_task(self) -> bool:
        """Whether the task was cancelled. Before 3.13, a failed task group leaves it seeming so."""
        task, supervisor = current_task(), self.supervisor
        reached = not self.started or (supervisor is not None and supervisor.disturbed)
        return reached and task is not None and task.cancelling() > 0

    def settle(self) -> None:
        if self.settled:
            return
        self.settled = True
        run, hold = self.road.run, self.hold
        charged = NOTHING
        if self.computed is not None:
            self.computed.release()
        if self.has_thread:
            run.share.release_thread()
        if self.dialogue is not None:
            self.dialogue.close()
        if self.supervisor is not None and run.in_flight.pop(self) is not None:
            self.activity.release()
        if hold is not None:
            if self.supervisor is not None or run.lanes.hungry:
                run.lanes.poke()
            charged = hold.charged
            exceeded = hold.settle(self.started)
            if hold.charged:
                prices = hold.budget.prices
                bill = prices.with_cost(hold.charged) if prices else hold.charged
                run.billed(self.visit, self.call.stage_name, bill)
            if type(exceeded) is BudgetExceeded:
                run.end(exceeded, self.visit)
        run.journal.settle(self.visit, self.call, self.started, hold, charged)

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
        if self.hold is None:
            self.hold = Hold(run.usage.budget, self.visit.scope.ledgers, NOTHING)
        earlier = run.ending
        if isinstance(exceeded := self.hold.charge(amounts), BlockLimitMet):
            self.overrun = exceeded
            if self.supervisor is not None:
                self.supervisor.halt()
        elif exceeded is not None:
            run.end(exceeded, self.visit)
        if self.hold.is_overspent:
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
        held = (self.hold and self.hold.held) or NOTHING
        return self.road.run.usage.remaining(meter, self.visit.scope.ledgers, held)

    def emit(self, type: str, payload: Any) -> None:
        call_on_loop(self.road.run, self._talk().emit, type, payload)

    def ask(self, type: str) -> Request:
        return call_on_loop(self.road.run, self._talk().ask, type)

    async def answer(self, question: Request, timeout: float | None) -> dict[str, Any] | None:
        return await self._talk().answer(question, timeout)

    def _talk(self) -> Dialogue:
        if self.dialogue is None:
            self.dialogue = Dialogue(self)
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


def _over_budget(met: BlockLimitMet, visit: Visit) -> Failure:
    spent, limit = (f"{Decimal(str(amount)):f}" for amount in (met.spent, met.limit))  # not 1e-05
    reached = f"{met.meter} would reach {spent}, and the budget of '{met.scope}' is {limit}"
    failure = Failure(BlockBudgetExceeded(text := f"{visit.node.name}: {reached}"), visit, text)
    failure.ends_block = met.scope
    return failure
