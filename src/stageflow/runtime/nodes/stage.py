"""The `stage` node: arguments in, one attempt, outputs out."""

from stageflow import document
from stageflow.runtime.calls.attempt import Attempt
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
        self.call = StageCall(self.name, spec.stage, constants, variables, formulas, self.outputs)
        self.next = self.graph.node(spec.next)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, outputs = road.run, self.outputs
        attempt = Attempt(road, visit, self.call, road.emit, road.activity).run(frame)
        returned = await run.journal.call(road, visit, self.call, attempt, frame)
        writes = {} if returned is None else outputs.copy(returned, run.usage)
        if outputs.formulas and returned is not None:
            writes |= await outputs.compute(
                road, {"vars": frame, "output": outputs.needed(returned)}
            )
        if self.has_epilogue:
            await self.add_epilogue(road, frame, writes)
        frame.write(writes)
        return self.next
