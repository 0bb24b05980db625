"""The `try` node."""

from collections.abc import Coroutine
from typing import Any

from stageflow.graph import document
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure
from stageflow.runtime.core.visits import Fence, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block, Node
from stageflow.values import freeze


class TryNode(Block):
    def link(self, spec: document.TryNode) -> None:
        self.body = spec.body
        self.handlers = spec.except_
        self.next = self.routine.node(spec.next)
        self.is_retried = bool(spec.retry)

    def enter(self, road: Road, frame: Frame, visit: Visit) -> Coroutine[Any, Any, Node | None]:
        # Like any node, one that fails writes nothing. Only a retry or an outer `try` could tell.
        outlived = self.is_retried or visit.scope.fence.regions
        return (self._on_trial if outlived else self._guard)(road, frame, visit)

    async def _on_trial(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, draft = road.run, Frame(frame.scale, frame, {})
        is_main, failed = run.frame is frame, False
        if is_main:  # so that `session.context` follows the main road
            run.frame = draft
        try:
            onward = await self._guard(road, draft, visit)
        except Exception:
            failed = True
            raise
        finally:
            draft.close()
            if is_main:
                run.frame = frame
            if not failed:
                frame.write(draft.own)
        if run.now() >= run.pace.alarm:  # each level of nesting hands on all that was written
            await road.breathe()
        return onward

    async def _guard(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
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
