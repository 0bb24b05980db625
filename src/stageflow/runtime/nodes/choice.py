"""The nodes that choose a road: `condition` and `switch`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from stageflow import document
from stageflow.exceptions import TypeCheckError
from stageflow.runtime.calls.formulas import Formula
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import GraphNode
from stageflow.values import type_name


class Choice(GraphNode):
    event: ClassVar[str]
    tests: list[Formula]
    roads: list[tuple[Node | None, Mapping[str, Any]]]
    """Where each test leads and what its event says; last, the same for when none is true."""

    def _road(self, target: str | None, **payload: Any) -> tuple[Node | None, Mapping[str, Any]]:
        return self.graph.node(target), self.fixed_payload(**payload, next=target)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, bindings, index = road.run, {"vars": frame}, 0
        for test in self.tests:
            if index and run.now() >= run.slicer.check_at:
                await road.yield_if_due()
            value = test.value(run, visit, bindings)
            if value is True:
                break
            if value is not False:
                raise TypeCheckError(f"{test.where}: must be a bool, got {type_name(value)}")
            index += 1
        target, payload = self.roads[index]
        if self.expose:
            await self.commit(road, frame, {})
        self.tell(road, self.event, visit, payload)
        return target


class ConditionNode(Choice):
    event = "condition_evaluated"

    def link(self, spec: document.ConditionNode) -> None:
        self.tests = [self.formula("condition", spec.condition)]
        self.roads = [self._road(spec.then, result=True), self._road(spec.else_, result=False)]


class SwitchNode(Choice):
    event = "switch_evaluated"

    def link(self, spec: document.SwitchNode) -> None:
        cases = spec.cases
        self.tests = [self.formula(f"cases[{i}].when", c.when) for i, c in enumerate(cases)]
        self.roads = [self._road(case.next, matched=case.when) for case in cases]
        self.roads.append(self._road(spec.default, matched=None))
