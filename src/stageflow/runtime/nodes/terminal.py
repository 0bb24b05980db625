"""The `terminal` node."""

from typing import NoReturn

from stageflow import document
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Terminated
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import GraphNode
from stageflow.values import freeze


class TerminalNode(GraphNode):
    def link(self, spec: document.TerminalNode) -> None:
        self.result = freeze(spec.result)
        self.artifacts = spec.artifacts
        self.payload = self.fixed_payload(artifacts=sorted(spec.artifacts))

    async def run(self, road: Road, frame: Frame, visit: Visit) -> NoReturn:
        if self.expose:
            await self.commit(road, frame, {})
        self.tell(road, "session_terminated", visit, self.payload)
        raise Terminated(self.result, {name: frame.get(name) for name in self.artifacts})
