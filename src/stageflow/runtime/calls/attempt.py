"""One attempt at a stage: reserve, run, settle."""

from asyncio import CancelledError, Future, current_task
from collections.abc import Generator, Mapping
from contextlib import suppress
from math import inf
from threading import get_ident
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, PolicyViolationError, StageContractError
from stageflow.metering.budget import NOTHING, Hold
from stageflow.metering.meters import ENGINE_NAMES
from stageflow.runtime.calls.dialogue import Dialogue
from stageflow.runtime.calls.formulas import evaluate_all
from stageflow.runtime.core.events import EMPTY
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.questions import Request
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Visit, digest
from stageflow.runtime.tasks.supervisor import DONE, GRACE, Supervisor
from stageflow.runtime.tasks.threads import call_on_loop, in_thread
from stageflow.values import ReadOnlyDict

if TYPE_CHECKING:
    from stageflow.runtime.nodes.stage import StageNode


class Attempt(Struct, eq=False):
    """Takes what its stage needs of the budget, runs the stage, and settles exactly once."""

    road: Road
    visit: Visit
    node: "StageNode"
    hold: Hold | None = None
    supervisor: Supervisor | None = None
    dialogue: Dialogue | None = None
    started: bool = False
    settled: bool = False
    computed: int = 0
    """The bytes of the arguments that were computed for this attempt alone."""
    timeout_at: float = inf
    """When the stage's timeout would run out if it never waited for a person."""

    async def run(self, frame: Frame) -> Mapping[str, Any] | None:
        """The stage's outputs, or `None` if it was skipped."""
        road, visit, node = self.road, self.visit, self.node
        run = road.run
        now, build = run.now, node.build  # Python 3.11 is slow to call what is no method
        if run.skip_requested and self._skip():
            return None
        bound = node.bind(frame)
        if node.formulas:
            values, self.computed = await evaluate_all(road, node.formulas, {"vars": frame})
            bound |= values
            if run.now() >= run.pace.alarm:
                await road.breathe_holding(self.computed)
        if node.weighed and run.scale is not None:
            await node.weigh(road, run.scale, bound, self.computed)
        arguments = ReadOnlyDict(bound)
        # A pure stage is run again on resuming, so its events must not be.
        emit = road.emit if node.pure else run.events.emit
        hold = None
        if node.reserve or node.adjusts:
            hold = self.hold = Hold(run.budget, node.reservation(run, arguments))
        elif run.budget.has_slots:
            hold = self.hold = Hold(run.budget, NOTHING)
        try:
            if hold is not None and (obstacle := hold.admit()) is not None:
                await self._queue(hold, obstacle)
            if run.journal is not None and not node.pure:
                self.keep_hold()
                reserved = NOTHING if hold is None else run.budget.plain(hold.reserved)
                await run.journal.begin(road, visit, node.stage_name, reserved)
            self.started = True
            emit(("stage_started", visit, node.payload, began := now()))
            stage = build(node.id, arguments, run.session)
            stage._attempt = self
            steps = (in_thread(stage.run, self) if node.threaded else stage.run()).__await__()
            if (signal := next(steps, DONE)) is not DONE:
                if stage.timeout is not None:
                    self.timeout_at = began + stage.timeout
                await self._supervise(steps, signal)
        except BaseException as error:
            raise self._ended_by(error) from None
        if self.hold or self.supervisor or self.dialogue or run.journal:
            self.settle()
        else:  # it took nothing, and there is nobody to tell
            self.settled = True
        emit(("stage_completed", visit, node.payload, now()))
        return stage._outputs or EMPTY

    def _skip(self) -> bool:
        run, node = self.road.run, self.node
        if self.road.replaying:
            return False
        run.skip_requested = False
        event = "stage_skipped" if node.cls.skipable else "skip_denied"
        run.events.emit((event, self.visit, node.payload, run.now()))
        return node.cls.skipable

    async def _queue(self, hold: Hold, obstacle: str | None) -> None:
        run = self.road.run
        with run.pinning(self.computed):
            while obstacle is not None:
                turn: Future[None] = run.loop.create_future()
                run.budget.enqueue(obstacle, hold, turn)
                await self.road.stand(turn)
                obstacle = None if hold.has_slot else hold.admit()
            self.keep_hold()
            if run.paused:
                await self.road.attend()

    def keep_hold(self) -> None:
        """To be called before anything else can run."""
        if self.hold is not None and self.hold.held is None:
            self.hold.take()

    async def _supervise(self, steps: Generator[Any, Any, Any], signal: Any) -> None:
        self.keep_hold()
        road, clock = self.road, self.road.run.clock
        supervisor = Supervisor(steps, signal, clock, 0 if self.node.threaded else GRACE)
        self.supervisor = road.busy_with = supervisor
        self.arm_timeout()
        clock.watched[supervisor] = None
        road.run.suspended_attempts[self] = None
        if self.computed and (scale := road.run.scale) is not None:
            try:
                scale.pin(self.computed)
            except BudgetExceeded as exceeded:
                self.computed = 0
                road.run.end(exceeded, self.visit)
        if road.halted:
            supervisor.halt()
        try:
            if not await supervisor.drive():
                await road.run.straggle(self, self._straggle(supervisor))
        finally:
            road.busy_with = None
            del clock.watched[supervisor]
        if supervisor.cancelled:
            raise CancelledError  # it swallowed ours; its late outputs are discarded

    async def _straggle(self, supervisor: Supervisor) -> None:
        """See out a stage that its road has left. It keeps its slot and its hold meanwhile."""
        try:
            with suppress(Exception, CancelledError, BudgetExceeded, Halt):
                await supervisor.drive(patient=True)
        finally:
            self.settle()

    def arm_timeout(self) -> None:
        supervisor, dialogue = self.supervisor, self.dialogue
        if supervisor is not None and not supervisor.interrupted:
            supervisor.due = self.timeout_at + (0 if dialogue is None else dialogue.respite)
            self.road.run.clock.wake_at(supervisor.due)

    def _ended_by(self, error: BaseException) -> BaseException:
        """Settle, and give what the road is to raise for `error`."""
        road, visit, node = self.road, self.visit, self.node
        run = road.run
        cancelled = self.supervisor is not None and self.supervisor.cancelled
        if isinstance(error, CancelledError) and not cancelled and not self._lost_its_task():
            error = RuntimeError(f"{node.name}: something that the stage awaited was cancelled")
        if isinstance(error, (BudgetExceeded, PolicyViolationError)) or not (
            cancelled or isinstance(error, (Exception, Halt))
        ):
            run.end(error, visit)
        interrupted = road.halted and (cancelled or not isinstance(error, Exception))
        if self not in run.stragglers:
            self.settle()
        if interrupted or isinstance(error, PolicyViolationError):
            return Halt()
        emit = road.emit if node.pure else run.events.emit
        if cancelled:
            emit(("stage_timeout", visit, node.payload, run.now()))
            return TimeoutError(f"{node.name}: stage '{node.stage_name}' timed out")
        failure = run.failure(error, visit)
        payload = {"stage": node.stage_name, "error": failure.message}
        run.events.emit_free(("stage_failed", visit, payload, run.now()), emit)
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
        cost = charged = NOTHING
        if self.supervisor is not None:
            run.forget(self)
            if run.scale is not None:
                run.scale.live -= self.computed
        if self.dialogue is not None:
            self.dialogue.close()
        if hold is not None:
            if hold.held is not None:
                run.lanes.poke()
            charged = hold.charged
            exceeded = hold.settle(self.started)
            if hold.charged:
                cost = run.budget.plain(hold.charged)
                run.billed(self.visit, self.node.stage_name, cost)
            if exceeded is not None:
                run.end(exceeded, self.visit)
        if run.journal is not None and (cost or not self.node.pure):
            run.journal.settle(self.visit, self.node.stage_name, self.started, cost, charged)

    # What a stage can ask of its attempt.

    @property
    def idempotency_key(self) -> str:
        return digest(self.road.run.id, self.visit.stem)

    def charge(self, amounts: dict[str, Any]) -> None:
        run = self.road.run
        if get_ident() != run.thread:
            return call_on_loop(run, self.charge, amounts)
        if self.settled:
            raise StageContractError(f"{self.node.name}: charge() came after the attempt ended")
        try:
            for meter, amount in amounts.items():
                if type(amount) is not int or amount >> 63 or meter in ENGINE_NAMES:
                    amounts[meter] = run.budget.check(meter, amount)
        except StageContractError as error:
            raise StageContractError(f"{self.node.name}: charge: {error}") from None
        if self.hold is None:
            self.hold = Hold(run.budget, NOTHING)
        earlier = run.ending
        if (exceeded := self.hold.charge(amounts)) is not None:
            run.end(exceeded, self.visit)
        if run.journal is not None:
            run.journal.store.charged(run.id)
        if isinstance(earlier, BudgetExceeded):
            raise BudgetExceeded(*earlier.args)
        return None

    def presume(self, meter: str, most: int) -> None:
        hold = self.hold
        if hold is None or meter in hold.charged or meter not in hold.reserved:
            self.charge({meter: most})
        else:
            hold.presume(meter, most)

    def remaining(self, meter: str) -> float | None:
        run = self.road.run
        if meter == "seconds" and run.clock.limit != inf:
            return max(0.0, run.clock.limit - run.clock.seconds)
        return (self.hold or Hold(run.budget, NOTHING)).remaining(meter)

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
        return self.road.run.size_limit

    def require_size(self, size: int) -> None:
        if size > self.size_limit:
            raise BudgetExceeded("frame_bytes", self.size_limit, size)

    def evaluate(self, program: cel.Program, bindings: Mapping[str, Any]) -> Any:
        return program.evaluate(bindings, self.road.run.allowance)

    async def breathe(self) -> None:
        if self.road.run.now() >= self.road.run.pace.alarm:
            await self.road.breathe()
