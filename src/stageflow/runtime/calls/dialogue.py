"""What a running stage says and asks: its own events, and its questions to a person."""

from asyncio import CancelledError, Future
from collections.abc import Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING, Any

from stageflow.exceptions import PayloadValidationError, StageContractError
from stageflow.metering.clock import Pause
from stageflow.runtime.calls.asking import awaited
from stageflow.runtime.core.events import RESERVED_TYPES
from stageflow.runtime.core.questions import TIMED_OUT, request_id
from stageflow.runtime.core.suspensions import Request
from stageflow.stages.payloads import mismatch, schema_to_json
from stageflow.stages.spec import EventSpec, InputSpec
from stageflow.values import Pulse, freeze, thaw, type_name

if TYPE_CHECKING:
    from stageflow.runtime.calls.attempt import Attempt


class Dialogue:
    def __init__(self, attempt: "Attempt") -> None:
        self._attempt = attempt
        self._run = attempt.road.run
        self._call = attempt.call
        self._name = attempt.visit.node.name
        self._requests: list[Request] = []
        self.waits = 0
        """How many answers the stage is waiting for now."""
        self._turn: Future[None] | None = None
        """Its place in the queue for a slot."""
        self._waited = 0.0
        self._waiting_since = 0.0
        self._pause: Pause

    @property
    def respite(self) -> float:
        """The seconds that the stage's timeout is put off by, for waiting on people."""
        return inf if self.waits else self._waited

    def emit(self, type: str, payload: Any) -> None:
        attempt, run, name = self._attempt, self._run, self._name
        if not isinstance(type, str) or type in RESERVED_TYPES:
            raise StageContractError(f"{name}: a stage may not emit {type!r}")
        if not isinstance(payload, Mapping | None):
            raise StageContractError(f"{name}: a payload is a mapping, not {type_name(payload)}")
        payload = freeze(dict(payload or {}), run.usage.size_limit)
        schema = self._schema("event", type, self._call.callee.cls.allowed_events)
        if problem := mismatch(schema, payload):
            # A refusal cuts short what it quotes, and a part of a secret would not be masked.
            problem = mismatch(schema, run.secrets.mask_all(payload, Pulse(None))) or problem
            raise PayloadValidationError(f"{name}: event '{type}': {problem}")
        if attempt.settled:
            return
        if (memory := run.usage.memory) is not None and self._call.is_recomputed:
            memory.require_room(memory.footprint(payload))  # a handler gets a plain copy
        record = (type, attempt.visit, payload, run.now())
        # A pure stage has no charge to make, so it may be cut short here.
        run.events.emit_free(
            record, attempt.report, run.heed_deadline if self._call.is_pure else None
        )

    def ask(self, type: str) -> Request:
        run, visit = self._run, self._attempt.visit
        schema = self._schema("input", type, self._call.callee.cls.allowed_inputs)
        self._require_unsettled()

        def check(payload: Any) -> None:
            if problem := mismatch(schema, payload):
                raise PayloadValidationError(f"{self._name}: answer '{type}': {problem}")

        id = request_id(run.id, visit.path, len(self._requests))
        request = Request(visit, None, id, type, schema_to_json(schema), check)
        self._requests.append(request)
        if run.questions.open(request):
            self._report("waiting_for_input", request)
            while run.questions.offer_kept(request):
                pass
        return request

    async def answer(self, request: Request, timeout: float | None) -> dict[str, Any] | None:
        run = self._run
        if request.is_open:
            self._require_unsettled()
            request.deadline = (
                None if timeout is None or timeout == inf else run.usage.clock.unix_time() + timeout
            )
            run.questions.open(request)  # an earlier wait that was cancelled took it off the list
            try:
                await self._await_answer(request)
            except (Exception, CancelledError):
                await self._regain_slot()  # the stage may catch this, and work on
                raise
            await self._regain_slot()
        if request.answer is TIMED_OUT:
            return None
        return {"type": request.input, "payload": thaw(request.answer)}

    async def _await_answer(self, request: Request) -> None:
        run = self._run
        self._step_aside()
        try:
            with awaited(run, request) as reply:
                await reply
        finally:
            self._step_back()
        if request.answer is TIMED_OUT:
            self._report("input_timeout", request)

    def close(self) -> None:
        for request in self._requests:
            self._run.questions.withdraw(request)
        if self._turn is not None:  # or the queue would take a settled hold up again
            self._turn.cancel()
        if self.waits:  # a task that the stage left behind
            self._pause.release()

    def _require_unsettled(self) -> None:
        if self._attempt.settled:
            raise StageContractError(f"{self._name}: a question came after the attempt ended")

    def _step_aside(self) -> None:
        """A stage that waits for a person has no slot, and neither of its clocks runs."""
        attempt, run = self._attempt, self._run
        self.waits += 1
        if self.waits == 1:
            self._waiting_since = run.now()
            attempt.arm_timeout()
            self._pause = Pause(attempt.activity)
            if attempt.hold is not None:
                attempt.hold.release_slot()
            run.lanes.poke()

    def _step_back(self) -> None:
        self.waits -= 1
        if self.waits == 0 and not self._attempt.settled:
            self._pause.release()
            self._waited += self._run.now() - self._waiting_since
            self._attempt.arm_timeout()

    async def _regain_slot(self) -> None:
        """No code of the stage's runs without a slot, so a cancellation waits for one too."""
        attempt, hold, cancel = self._attempt, self._attempt.hold, None
        while (
            hold is not None
            and hold.budget.has_slots
            and not (hold.has_slot or self.waits or attempt.settled)
        ):
            if (obstacle := hold.take()) is not None:
                turn = self._turn = self._run.loop.create_future()
                self._run.usage.budget.enqueue(obstacle, hold, turn)
                self._step_aside()
                try:
                    await turn
                except CancelledError as error:
                    cancel = error
                finally:
                    self._step_back()
        if cancel is not None:
            raise cancel

    def _schema(self, kind: str, type: str, allowed: Sequence[EventSpec | InputSpec]) -> Any:
        for spec in allowed:
            if spec.type == type:
                return spec.payload_schema
        if allowed:
            raise StageContractError(f"{self._name}: {kind} '{type}' is not in allowed_{kind}s")
        return None

    def _report(self, type: str, request: Request) -> None:
        payload = {"type": request.input, "request_id": request.id}
        self._run.events.emit((type, request.origin, payload, self._run.now()))
