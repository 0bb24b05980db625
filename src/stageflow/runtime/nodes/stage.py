"""The `stage` node: arguments in, one attempt, outputs out."""

from stageflow import document
from stageflow.metering.memory import WEIGHTLESS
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
        run, outputs, is_new = road.run, self.outputs, not road.cursor.replaying
        attempt = Attempt(road, visit, self.call, road.emit, road.activity).run(frame)
        returned = await run.journal.call(road, visit, self.call, attempt, frame)
        if returned is None:  # skipped
            await self.commit(road, frame, {})
            return self.next
        if outputs.formulas:
            returned = outputs.needed(returned)
        writes = outputs.copy(returned, run.usage)
        if frame.memory is not None and is_new and not self.call.is_recomputed:
            for value in (returned if outputs.formulas else writes).values():
                if type(value) not in WEIGHTLESS:
                    frame.memory.admit(value)
        if outputs.formulas:
            writes |= await outputs.compute(road, visit, {"vars": frame, "output": returned})
        if self.has_epilogue:
            await self.add_epilogue(road, frame, writes)
        frame.write(writes)
        return self.next
