"""The `try` node."""

from stageflow.graph import document
from stageflow.runtime.frame import Frame
from stageflow.runtime.nodes.base import Block, Node
from stageflow.runtime.road import Road
from stageflow.runtime.signals import Failure
from stageflow.runtime.visits import Fence, Visit
from stageflow.runtime.walker import walk
from stageflow.values import freeze


class TryNode(Block):
    def link(self, spec: document.TryNode) -> None:
        self.body = spec.body
        self.handlers = spec.except_
        self.next = self.routine.node(spec.next)

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        if self.expose:
            await self.commit(road, frame, {})
        payload: dict[str, str | None] = {"body": self.body}
        road.emit(("try_entered", visit, payload, road.run.now()))
        try:
            onward = await self._walk(road, frame, visit, None, self.body)
        except Failure as failure:
            handler = next((h for h in self.handlers if failure.matches(h.error_equals)), None)
            if handler is None:
                raise
            road.report("try_caught", visit, {**failure.summary(), "next": handler.next})
            if handler.result_var is not None:
                await self._explain(road, frame, handler.result_var, failure)
        else:
            handler = None
        if handler is not None:  # outside `except`, so that its errors are not chained to the first
            payload = {"handler": handler.next}
            onward = await self._walk(road, frame, visit, "except", handler.next)
        road.emit(("try_completed", visit, payload, road.run.now()))
        return onward or self.next

    async def _walk(
        self, road: Road, frame: Frame, visit: Visit, label: str | None, start: str | None
    ) -> Node | None:
        if start is None:
            return None
        outer, region = visit.scope.fence, self.routine.graph.region(self.id, start)
        fence = Fence((region, *outer.regions), outer.joins | {self.next})
        return await walk(road, frame, visit.inside(label, fence), self.routine.node(start))

    async def _explain(self, road: Road, frame: Frame, name: str, failure: Failure) -> None:
        kind = type(failure.error)
        explanation = {
            "type": kind.__name__,
            "full_type": f"{kind.__module__}.{kind.__name__}",
            "message": failure.message,
            "node": failure.node_id,
        }
        writes = {name: freeze(explanation)}
        await self.routine.check(road, writes, self.name)
        frame.write(writes)
