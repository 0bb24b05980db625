"""The nodes that choose a road: `condition` and `switch`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from stageflow.exceptions import TypeCheckError
from stageflow.graph import document
from stageflow.runtime.calls.formulas import Formula
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import Node
from stageflow.values import type_name


class Choice(Node):
    event: ClassVar[str]
    tests: list[Formula]
    roads: list[tuple[Node | None, Mapping[str, Any]]]
    """Where each test leads and what its event says; last, the same for when none is true."""

    def _road(self, target: str | None, **payload: Any) -> tuple[Node | None, Mapping[str, Any]]:
        return self.routine.node(target), self.fixed_payload(**payload, next=target)

    async def run(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        target, payload = self.roads[await road.compute(visit, "road", self._choose(road, frame))]
        if self.expose:
            await self.commit(road, frame, {})
        self.tell(road, self.event, visit, payload)
        return target

    async def _choose(self, road: Road, frame: Frame) -> int:
        run, bindings, index = road.run, {"vars": frame}, 0
        for test in self.tests:
            if index and run.now() >= run.pace.alarm:
                await road.breathe()
            value = test.evaluate(run.allowance, bindings)
            if value is True:
                break
            if value is not False:
                raise TypeCheckError(f"{test.where}: must be a bool, got {type_name(value)}")
            index += 1
        return index


class ConditionNode(Choice):
    event = "condition_evaluated"

    def link(self, spec: document.ConditionNode) -> None:
        self.tests = [Formula.of(self, "condition", spec.condition)]
        self.roads = [self._road(spec.then, result=True), self._road(spec.else_, result=False)]


class SwitchNode(Choice):
    event = "switch_evaluated"

    def link(self, spec: document.SwitchNode) -> None:
        cases = spec.cases
        self.tests = [Formula.of(self, f"cases[{i}].when", c.when) for i, c in enumerate(cases)]
        self.roads = [self._road(case.next, matched=case.when) for case in cases]
        self.roads.append(self._road(spec.default, matched=None))
