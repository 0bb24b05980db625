"""The `wait` node."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from stageflow import cel
from stageflow.exceptions import (
    BudgetExceeded,
    ExpressionError,
    PayloadValidationError,
    StageOutputError,
    TypeCheckError,
)
from stageflow.graph import document
from stageflow.graph.ceilings import MAX_TRIAL_STEPS
from stageflow.runtime.calls.formulas import Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.questions import TIMED_OUT, Questions, Request
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Place, Visit
from stageflow.runtime.nodes.base import Node, only
from stageflow.values import freeze, type_name


class _Asking(NamedTuple):
    questions: Questions
    request: Request

    def halt(self) -> None:
        # At once, not when the road wakes: meanwhile the run could be stored as waiting for it.
        self.questions.withdraw(self.request)


class WaitNode(Node):
    def link(self, spec: document.WaitNode) -> None:
        self.input = spec.input
        self.timeout = spec.seconds()
        self.outputs = outputs = Outputs(self, spec.outputs, f"answer '{spec.input}'")
        self.next = self.routine.node(spec.next)
        self.on_timeout = self.routine.node(spec.on_timeout)
        declared = self.routine.graph.document.variables
        fields = dict.fromkeys(sorted(outputs.reads("output") or ()), "any")
        fields |= {field: declared.get(name, "any") for field, name in outputs.fields.items()}
        self.payload_schema = fields or None

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, questions = road.run, road.run.questions
        deadline = None if self.timeout is None else run.unix_time() + self.timeout
        request = self.request(run, questions.id_for(visit, 0), visit, deadline, frame)
        is_new = questions.open(request)
        if is_new and run.journal is not None:
            run.journal.asked(request, self, only(frame, self.outputs.reads("vars")))
        payload = {"input": self.input, "request_id": request.id}
        road.emit(("waiting_started", visit, {**payload, "deadline": request.deadline}, run.now()))
        await self._stand(road, request, is_new)
        if request.answer is TIMED_OUT:
            await self.commit(road, frame, {})
            road.emit(("wait_timed_out", visit, payload, run.now()))
            return self.on_timeout
        writes = self.outputs.copy(request.answer, run)
        if self.outputs.formulas:
            computing = self.outputs.compute(road, frame, request.answer)
            writes |= await road.compute(visit, "outputs", computing, frame)
        await self.commit(road, frame, writes)
        road.emit(("wait_completed", visit, payload, run.now()))
        return self.next

    @staticmethod
    async def _stand(road: Road, request: Request, is_new: bool) -> None:
        """Return once `request` is answered or overdue."""
        questions = road.run.questions
        road.busy_with = asking = _Asking(questions, request)
        try:
            while is_new and questions.offer_kept(request):
                await road.breathe()
            if request.is_open:
                with questions.awaited(request, standing=True) as reply:
                    await road.rest(reply)
        finally:
            road.busy_with = None
            asking.halt()

    def request(
        self,
        run: Run,
        id: str,
        origin: Visit | Place,
        deadline: float | None,
        variables: Mapping[str, Any],
    ) -> Request:
        check = partial(self._check, run, variables)
        return Request(id, self.input, origin, deadline, self.payload_schema, check)

    def _check(self, run: Run, variables: Mapping[str, Any], payload: Any) -> None:
        """Try the answer out, so that a bad one goes back to its sender and not into the run."""
        if self.outputs.fields and not isinstance(payload, dict):
            problem = f"answer '{self.input}' must be an object, not {type_name(payload)}"
            raise PayloadValidationError(f"{self.name}: {problem}")
        try:
            writes = self.outputs.copy(payload, run)
            with run.clock.busy():
                self._try_formulas(run, {"vars": variables, "output": payload}, writes)
                list(islice(self.routine.examine(writes, self.name), MAX_TRIAL_STEPS))
        except (StageOutputError, ExpressionError, TypeCheckError) as error:
            run.clock.check()
            raise PayloadValidationError(str(error)) from None

    def _try_formulas(self, run: Run, bindings: dict[str, Any], writes: dict[str, Any]) -> None:
        """A trial cannot yield, so its expressions share the cost of one. The run does the rest."""
        left = run.allowance.limit
        with suppress(BudgetExceeded, Halt):  # the run's to meet, not the sender's
            for name, formula in self.outputs.formulas.items():
                allowance = cel.Allowance(left, run.allowance.interrupt)
                writes[name] = freeze(formula.evaluate(allowance, bindings), run.size_limit)
                left -= allowance.peak
