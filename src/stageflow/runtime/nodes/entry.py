"""The `entry` node: defaults for what the host did not supply."""

from typing import Any

from stageflow import document
from stageflow.runtime.calls.formulas import Formula
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import GraphNode


class EntryNode(GraphNode):
    def link(self, spec: document.EntryNode) -> None:
        self.next = self.graph.node(spec.next)
        self.literals: dict[str, Any] = {}
        self.formulas: dict[str, Formula] = {}
        for key in self.graph.source.entry_order():
            name = key.removesuffix(document.EXPRESSION)
            if name == key:
                self.literals[name] = spec.variables[key]
            else:
                self.formulas[name] = self.formula(f"variables.{name}", spec.variables[key])
        self.payload = self.fixed_payload(variables=sorted([*self.literals, *self.formulas]))

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        writes = self.literals.copy()
        for name in self.literals:
            if name in frame.own and name in frame:  # an entry's frame has no parent
                del writes[name]
        if self.formulas:
            writes |= await self._compute(road, frame, visit, writes)
        await self.commit(road, frame, writes)
        self.tell(road, "entry_seeded", visit, self.payload)
        return self.next

    async def _compute(
        self, road: Road, frame: Frame, visit: Visit, literals: dict[str, Any]
    ) -> dict[str, Any]:
        draft, values = Frame(frame.memory, frame, literals), {}
        try:
            for name, formula in self.formulas.items():
                if name not in frame:
                    await road.yield_if_due()
                    values[name] = formula.value(road.run, visit, {"vars": draft})
                    draft.write({name: values[name]})
        finally:
            draft.close()
        return values
