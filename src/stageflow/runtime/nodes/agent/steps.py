"""The nodes that an agent runs. Each takes its frame as its arguments, and writes `OUTPUT`."""

from collections.abc import Mapping
from typing import Any, Final, TypeVar

from msgspec import structs

from stageflow import document
from stageflow.document.agent import APPROVAL
from stageflow.exceptions import PayloadValidationError, StageContractError
from stageflow.runtime.calls.asking import ask
from stageflow.runtime.calls.call import StageCall
from stageflow.runtime.calls.formulas import Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.questions import request_id, said_by
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import StoredVisit, Visit
from stageflow.runtime.nodes.base import GraphNode
from stageflow.runtime.nodes.subpipeline import SubpipelineNode
from stageflow.stages.fields import Signature
from stageflow.values import freeze

OUTPUT: Final = "(output)"
"""No variable is so named."""
_ANSWER_SCHEMA: Final = freeze({"approved": "bool"})

_Step = TypeVar("_Step", bound=GraphNode)


def step_of(agent: GraphNode, step: _Step, id: str) -> _Step:
    """`step`, with `id` in paths. Events, errors and breakpoints know it as `agent`."""
    step.id, step.owner, step.name = id, agent.id, f"{agent.name}/{id}"
    step.siblings, step.cyclic, step.has_epilogue = {id: step}, False, False
    if step.type != "subpipeline":
        step.type, step.kind = agent.type, (agent.type, step.kind[1])
    return step


class _AllOutputs(Outputs):
    def needed(self, returned: Mapping[str, Any]) -> dict[str, Any]:
        return {name: freeze(value) for name, value in returned.items()}


class _CallWithFrame(StageCall):
    def bind(self, frame: Frame) -> dict[str, Any]:
        return self.callee.spec.defaults | frame.own


class StageStep(GraphNode):
    def link(self, spec: document.StageNode) -> None:
        outputs = _AllOutputs({}, self.formula, self.name)
        self.call = _CallWithFrame(self.name, self.graph.stages[spec.stage], {}, {}, {}, outputs)
        self.call.checks_arguments = True

    async def run(self, road: Road, frame: Frame, visit: Visit) -> None:
        usage = road.run.usage
        returned, arguments = await road.run.invoke(road, frame, visit, self.call, None)
        if returned is None:
            raise StageContractError(f"{self.name}: the call was skipped")
        output = freeze(dict(returned), usage.size_limit)
        if usage.memory is not None and arguments is not None:
            usage.memory.admit(output, arguments)
        frame.write({OUTPUT: output})


class SubpipelineStep(SubpipelineNode):
    takes: Signature

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        await road.drive(self.takes.conform(frame.own, self.name))
        frame.write({name: None for name in self.nullable if name not in frame})
        return await super().enter(road, frame, visit)

    def take(self, takes: Signature) -> None:
        self.takes = takes
        defaults = self.child.source.entry_defaults
        self.nullable = [
            name
            for name, field in takes.fields.items()
            if name not in defaults and not field.admits.mismatch(None)
        ]
        """What the subpipeline reads as null if the model leaves it out."""
        self.spec = structs.replace(self.spec, inputs={name: name for name in takes.fields})

    def _returned(self, result: Any, artifacts: Mapping[str, Any]) -> dict[str, Any]:
        return {OUTPUT: freeze({**(result or {}), **artifacts})}


class ApprovalStep(GraphNode):
    """Asks a person about a call, and goes on to it if they agree."""

    tool: GraphNode
    takes: Signature
    defaults: Mapping[str, Any]

    def link(self, spec: Any) -> None: ...

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, arguments = road.run, freeze({**self.defaults, **frame.own})
        # Nobody is asked about a call that cannot be made. The spec of the time decides for good.
        problem = None if road.cursor.replaying else await self._problem(road, arguments)
        if problem := run.journal.fix(visit, "refusal", problem):
            raise StageContractError(problem)
        variables = {"tool": self.tool.id, "arguments": arguments}
        request = approval_request(request_id(run.id, visit.path), visit, variables)
        await ask(road, request, self.graph.source.place.path, variables)
        approved = request.answer["approved"]
        payload = {"input": APPROVAL, "request_id": request.id, "approved": approved}
        road.emit(("wait_completed", visit, payload | said_by(request.by), run.now()))
        return self.tool if approved else None

    async def _problem(self, road: Road, arguments: Mapping[str, Any]) -> str | None:
        try:
            await road.drive(self.takes.conform(arguments, self.tool.name))
        except StageContractError as error:
            return road.run.secrets.mask(str(error))
        return None


def approval_request(id: str, origin: Visit | StoredVisit, variables: Mapping[str, Any]) -> Request:
    def check(payload: Any) -> None:
        if not (isinstance(payload, dict) and type(payload.get("approved")) is bool):
            wanted = '{"approved": true} or {"approved": false}'
            raise PayloadValidationError(f"{origin.node_id}: answer '{APPROVAL}' must be {wanted}")

    prompt, shown = f"Allow this call of {variables['tool']}?", variables["arguments"]
    return Request(origin, None, id, APPROVAL, _ANSWER_SCHEMA, check, prompt, shown)
