"""The `subpipeline` node."""

from collections.abc import Mapping
from math import inf
from typing import Any

from stageflow import document
from stageflow.exceptions import ArtifactNotFoundError, BudgetExceeded
from stageflow.runtime.core.events import EMPTY
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Terminated
from stageflow.runtime.core.visits import SubpipelineRun, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block
from stageflow.values import MISSING


class SubpipelineNode(Block):
    def link(self, spec: document.SubpipelineNode) -> None:
        self.spec = spec
        self.child = self.graph.callee(spec.subpipeline_id)
        self.payload = {"subpipeline_id": spec.subpipeline_id}
        self.next = self.graph.node(spec.next)

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, call = road.run, SubpipelineRun(visit)
        scope = visit.inside(None)
        scope.depth += 1
        if scope.depth > (limit := run.usage.limits.gauges.get("depth", inf)):
            raise BudgetExceeded("depth", limit, scope.depth)
        if scope.depth > run.usage.peak_depth:
            run.usage.peak_depth = scope.depth
        inputs = {}
        for name, source in self.spec.inputs.items():
            if (value := frame.get(source, MISSING)) is not MISSING:
                inputs[name] = value
        inner = Frame(frame.memory, None, inputs)
        try:
            if self.child.types:
                await self.child.check(road, inputs, self.name)
            road.emit(("session_started", call, EMPTY, run.now()))
            road.cursor.count_progress()
            await walk(road, inner, scope, self.child.start)
            result, artifacts = None, EMPTY
        except Terminated as terminated:
            result, artifacts = terminated.args
        finally:
            inner.close()
        road.emit(("session_completed", call, EMPTY, ended := run.now()))
        road.cursor.count_progress()
        await self.commit(road, frame, self._returned(result, artifacts))
        road.emit(("subpipeline_completed", visit, self.payload, ended))
        return self.next

    def _returned(self, result: Any, artifacts: Mapping[str, Any]) -> dict[str, Any]:
        spec, writes = self.spec, {}
        for name, artifact in spec.artifact_outputs.items():
            if artifact not in artifacts:
                raise ArtifactNotFoundError(
                    f"{self.name}: subpipeline '{spec.subpipeline_id}' has no artifact '{artifact}'"
                )
            writes[name] = artifacts[artifact]
        if spec.result_output is not None:
            writes[spec.result_output] = result
        return writes
