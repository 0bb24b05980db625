"""The `wait` node."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Final

from stageflow import cel, document
from stageflow.exceptions import (
    BudgetExceeded,
    ExpressionError,
    PayloadValidationError,
    StageOutputError,
    TypeCheckError,
)
from stageflow.graph.ceilings import MAX_TRIAL_STEPS
from stageflow.graph.rehearsal import rehearse
from stageflow.runtime.calls.asking import ask
from stageflow.runtime.calls.formulas import Outputs, only, time_now
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.questions import TIMED_OUT, request_id, said_by
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import StoredVisit, Visit
from stageflow.runtime.nodes.base import GraphNode
from stageflow.values import freeze, type_name

_PROMPT: Final = "the prompt"
"""Where a computed prompt is kept among the variables of its request. No variable is so named."""


class WaitNode(GraphNode):
    def link(self, spec: document.WaitNode) -> None:
        self.input = spec.input
        self.prompt, self.show = spec.prompt, spec.show
        source = spec.prompt_expression
        self.prompt_formula = None if source is None else self.formula("prompt", source)
        self.timeout = spec.seconds()
        self.outputs = outputs = Outputs(
            spec.outputs, self.formula, f"{self.name}: answer '{spec.input}'"
        )
        self.next = self.graph.node(spec.next)
        self.on_timeout = self.graph.node(spec.on_timeout)
        declared = self.graph.source.document.variables
        fields = dict.fromkeys(sorted(outputs.reads("output") or ()), "any")
        fields |= {field: declared.get(name, "any") for field, name in outputs.fields.items()}
        self.payload_schema = freeze(fields or None)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, outputs = road.run, self.outputs
        deadline = None if self.timeout is None else run.usage.clock.unix_time() + self.timeout
        variables = only(frame, outputs.reads("vars")) | only(frame, frozenset(self.show))
        if self.prompt_formula is not None:
            variables[_PROMPT] = prompt = self.prompt_formula.value(run, visit, {"vars": frame})
            if not isinstance(prompt, str):
                problem = f"must be a string, got {type_name(prompt)}"
                raise TypeCheckError(f"{self.prompt_formula.where}: {problem}")
        request = self.request(run, request_id(run.id, visit.path), visit, deadline, variables)
        await ask(road, request, self.graph.source.place.path, variables)
        payload = {"input": self.input, "request_id": request.id}
        if request.answer is TIMED_OUT:
            await self.commit(road, frame, {})
            road.emit(("wait_timed_out", visit, payload, run.now()))
            return self.on_timeout
        writes = await outputs.map(road, frame, visit, request.answer)
        await self.commit(road, frame, writes)
        road.emit(("wait_completed", visit, payload | said_by(request.by), run.now()))
        return self.next

    def request(
        self,
        run: Run,
        id: str,
        origin: Visit | StoredVisit,
        deadline: float | None,
        variables: Mapping[str, Any],
    ) -> Request:
        check = partial(self._check, run, {k: v for k, v in variables.items() if k != _PROMPT})
        prompt = variables.get(_PROMPT, self.prompt)
        shown = {name: variables.get(name) for name in self.show}
        return Request(origin, deadline, id, self.input, self.payload_schema, check, prompt, shown)

    def _check(self, run: Run, variables: Mapping[str, Any], payload: Any) -> None:
        """Try the answer out, so that a bad one goes back to its sender and not into the run."""
        if self.outputs.fields and not isinstance(payload, dict):
            problem = f"answer '{self.input}' must be an object, not {type_name(payload)}"
            raise PayloadValidationError(f"{self.name}: {problem}")
        try:
            writes = self.outputs.copy(payload, run.usage)
            with run.usage.clock.busy():
                self._try_formulas(
                    run, {"vars": variables, "output": payload, cel.NOW: time_now(run)}, writes
                )
                list(islice(self.graph.examine(writes, self.name), MAX_TRIAL_STEPS))
                for name in self.expose.values():
                    writes.pop(name, None)
                rehearse(self.graph.source, self.next.id if self.next else None, writes)
        except (StageOutputError, ExpressionError, TypeCheckError) as error:
            run.usage.clock.check()
            raise PayloadValidationError(str(error)) from None

    def _try_formulas(self, run: Run, bindings: dict[str, Any], writes: dict[str, Any]) -> None:
        """A trial cannot yield, so its expressions share the cost of one. The run does the rest."""
        left = run.usage.allowance.limit
        with suppress(BudgetExceeded, Halt):  # the run's to meet, not the sender's
            for name, formula in self.outputs.formulas.items():
                allowance = cel.Allowance(left, run.usage.allowance.interrupt)
                writes[name] = freeze(formula.evaluate(allowance, bindings), run.usage.size_limit)
                left -= allowance.peak
