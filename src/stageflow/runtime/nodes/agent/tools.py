"""An agent's tools: what the model is told of each, and the arguments that the graph fixes."""

from collections.abc import Mapping
from typing import Any

from stageflow import document
from stageflow.document.agent import Tool
from stageflow.document.stage import Arguments
from stageflow.exceptions import BudgetExceeded
from stageflow.graph.tools import parameters, parameters_schema
from stageflow.metering.memory import ARGUMENTS_FACTOR, Pin
from stageflow.runtime.calls.formulas import evaluate_all
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.agent.steps import ApprovalStep, StageStep, SubpipelineStep, step_of
from stageflow.runtime.nodes.base import GraphNode
from stageflow.stages.fields import Field, Signature, translate
from stageflow.stages.schemas import object_schema
from stageflow.stages.spec import LOCALES
from stageflow.typesystem import ANY
from stageflow.values import freeze, json_size
from stageflow.values.lazy import cached_property


class FixedArguments:
    """Those that the graph gives a step. They are worked out once, before anything is paid for."""

    def __init__(self, agent: GraphNode, field: str, arguments: Arguments, step: str) -> None:
        constants, self._variables, expressions = arguments.bindings()
        self._constants = {name: freeze(value) for name, value in constants.items()}
        self._formulas = {k: agent.formula(field + k, source) for k, source in expressions.items()}
        self._step = step
        self.names = {*constants, *self._variables, *expressions}

    async def work_out(
        self, road: Road, frame: Frame, visit: Visit, built: Pin, takes: Signature
    ) -> dict[str, Any]:
        values = self._constants | await evaluate_all(
            road, visit, self._formulas, {"vars": frame}, built.hold
        )
        for name, variable in self._variables.items():
            if variable in frame:
                values[name] = frame[variable]
            elif name in takes.required and not road.cursor.replaying:
                problem = f" is required, and variable '{variable}' is not set"
                raise takes.refusal(self._step, name, problem)
        if not road.cursor.replaying:
            await self._check(road, values, takes)
        return values

    async def _check(self, road: Road, values: Mapping[str, Any], takes: Signature) -> None:
        """A fault in these is the graph's. The model could not mend it, and must not read it."""
        memory, size = road.run.usage.memory, 0
        for name, value in values.items():
            if memory is not None:  # one variable, named again and again, multiplies the frame
                most = memory.limit * ARGUMENTS_FACTOR
                if (size := size + json_size(value, most, memory.sizer)) > most:
                    raise BudgetExceeded("frame_bytes", most, size)
            expected = takes.type_of(name) or ANY
            if problem := await road.drive(expected.examine(value)):
                raise takes.refusal(self._step, name, problem)
            await road.yield_if_due()


class CompiledTool:
    step: StageStep | SubpipelineStep
    takes: Signature
    """All of its arguments, the graph's and the model's."""

    def __init__(
        self, agent: GraphNode, tool: Tool, node: document.StageNode | document.SubpipelineNode
    ) -> None:
        self.name = tool.called
        self.description = tool.description
        self.defaults: Mapping[str, Any] = {}
        kind = StageStep if isinstance(node, document.StageNode) else SubpipelineStep
        self.step = step = step_of(agent, kind(node, agent.graph), self.name)
        step.link(node)  # type: ignore[arg-type]
        self.fixed = FixedArguments(agent, f"tools.{self.name}.", tool, step.name)
        if isinstance(step, StageStep):
            spec = step.call.callee.spec
            self.takes, self.defaults = spec.takes, spec.defaults
            self.description = self.description or str(translate(spec.description, LOCALES[0]))
        else:
            types = step.child.types
            fixed = {n: Field(n, optional=True, admits=types.get(n, ANY)) for n in self.fixed.names}
            self.takes = Signature("argument", fixed | parameters(step.child.source))
            step.take(self.takes)
        self.first: GraphNode = step
        """Where the road of a call begins."""
        if tool.approval:
            self.first = asks = step_of(
                agent, ApprovalStep(node, agent.graph), f"{step.id}.approval"
            )
            asks.tool, asks.takes, asks.defaults = step, self.takes, self.defaults
            asks.type, asks.kind = agent.type, step.kind
            asks.siblings = step.siblings = {asks.id: asks, step.id: step}

    @cached_property
    def definition(self) -> Any:
        """As `ChatStage` takes a tool."""
        hidden = self.fixed.names
        if isinstance(self.step, StageStep):
            schema = object_schema(self.takes, hidden)
        else:
            schema = parameters_schema(
                [f for f in self.takes.fields.values() if f.name not in hidden]
            )
        described = {"description": self.description} if self.description else {}
        function = {"name": self.name, **described, "parameters": schema}
        return freeze({"type": "function", "function": function})

    def arguments(self, chosen: Mapping[str, Any], fixed: Mapping[str, Any]) -> dict[str, Any]:
        """Those of one call, of which the model has `chosen` some."""
        if taken := self.fixed.names.intersection(chosen):
            raise self.takes.refusal(self.step.name, min(taken), " is not in the spec")
        return {**chosen, **fixed}
