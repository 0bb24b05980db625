"""The `stage` node: arguments in, one attempt, outputs out."""

from stageflow import document
from stageflow.runtime.calls.call import StageCall
from stageflow.runtime.calls.formulas import Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import GraphNode


class StageNode(GraphNode):
    def link(self, spec: document.StageNode) -> None:
        constants, variables, expressions = spec.bindings()
        formulas = {key: self.formula(f"arguments.{key}", expressions[key]) for key in expressions}
        self.outputs = Outputs(spec.outputs, self.formula, f"{self.name}: stage '{spec.stage}'")
        callee = self.graph.stages[spec.stage]
        self.call = StageCall(self.name, callee, constants, variables, formulas, self.outputs)
        self.next = self.graph.node(spec.next)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, outputs = road.run, self.outputs
        invoke = run.invoke  # Python 3.11 is slow to call attributes
        returned, arguments = await invoke(road, frame, visit, self.call, None)
        if returned is None:  # skipped
            await self.commit(road, frame, {})
            return self.next
        writes = outputs.needed(returned) if outputs.formulas else outputs.copy(returned, run.usage)
        if frame.memory is not None and arguments is not None:
            frame.memory.admit(writes, arguments)
        if outputs.formulas:
            writes = await outputs.map(road, frame, visit, writes)
        if self.has_epilogue:
            await self.add_epilogue(road, frame, writes)
        frame.write(writes)
        return self.next
