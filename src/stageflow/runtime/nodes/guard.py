"""The `try` node."""

from collections.abc import Coroutine, Set
from typing import Any

from stageflow import document
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.visits import Fence, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block
from stageflow.runtime.nodes.budgets import within_budget
from stageflow.values import freeze


class TryNode(Block):
    def link(self, spec: document.TryNode) -> None:
        self.body = spec.body
        self.handlers = spec.except_
        self.next = self.graph.node(spec.next)
        self.budget = spec.ceilings()
        self.next_id = spec.next
        self.is_retried = bool(spec.retry)
        self._nesting: dict[tuple[str, int], bool] = {}

    def enter(self, road: Road, frame: Frame, visit: Visit) -> Coroutine[Any, Any, Node | None]:
        # Like any node, one that fails writes nothing. Only a retry or an outer `try` could tell.
        outlived = self.is_retried or visit.scope.fence.regions
        return (self._on_trial if outlived else self._guard)(road, frame, visit)

    async def _on_trial(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, draft = road.run, Frame(frame.memory, frame, {})
        is_main = run.frame is frame
        if is_main:  # so that `session.context` follows the main road, and stays where it ends
            run.frame = draft
        try:
            onward = await self._guard(road, draft, visit)
        except Exception:
            run.frame = frame if is_main else run.frame
            raise
        finally:
            draft.close()
        run.frame = frame if is_main else run.frame
        frame.write(draft.own)
        if run.now() >= run.slicer.check_at:  # each level of nesting hands on all that was written
            await road.yield_if_due()
        return onward

    async def _guard(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        journal = road.run.journal
        kept = journal.kept(visit, "try")
        if self.expose and kept is None:
            await self.commit(road, frame, {})
        road.emit(("try_entered", visit, {"body": self.body}, road.run.now()))
        road.cursor.count_progress()
        chosen = None if kept is None else kept["handler"]
        try:
            if chosen is None:
                try:
                    onward = await self._walk(road, frame, visit, None, self.body)
                except Failure as failure:
                    chosen = await self._catch(road, frame, visit, failure)
            if chosen is not None:  # outside `except`, so its errors are not chained to the first
                onward = await self._walk(road, frame, visit, "except", self.handlers[chosen].next)
        except Halt:
            journal.keep(visit, "try", {"handler": chosen})
            raise
        payload = {"body": self.body} if chosen is None else {"handler": self.handlers[chosen].next}
        road.emit(("try_completed", visit, payload, road.run.now()))
        road.cursor.count_progress()
        return onward or self.next

    async def _catch(self, road: Road, frame: Frame, visit: Visit, failure: Failure) -> int:
        """The place of the handler that takes `failure`, which is raised if none does."""
        for index, handler in enumerate(self.handlers):
            if failure.matches(handler.error_equals):
                road.report("try_caught", visit, {**failure.summary(), "next": handler.next})
                road.cursor.count_progress()
                if handler.result_var is not None:
                    await self._explain(road, frame, handler.result_var, failure)
                return index
        raise failure

    async def _walk(
        self, road: Road, frame: Frame, visit: Visit, label: str | None, start: str | None
    ) -> Node | None:
        if start is None:
            return None
        outer, region = visit.scope.fence, self.graph.source.region(self.id, start)
        regions = outer.regions
        if regions and self._lies_within(start, regions[0]):  # then that one has nothing to add
            regions = regions[1:]
        fence = Fence((region, *regions), outer.joins | {self.next_id})
        scope = visit.inside(label, fence)
        with within_budget(road.run, scope, self.budget if label is None else {}):
            return await walk(road, frame, scope, self.graph.node(start))

    def _lies_within(self, start: str, outer: Set[str]) -> bool:
        key = start, id(outer)  # a region lasts as long as its graph
        if key not in self._nesting:
            self._nesting[key] = self.graph.source.region(self.id, start) <= outer
        return self._nesting[key]

    async def _explain(self, road: Road, frame: Frame, name: str, failure: Failure) -> None:
        kind = type(failure.error)
        explanation = {
            "type": kind.__name__,
            "full_type": f"{kind.__module__}.{kind.__name__}",
            "message": failure.message,
            "node": failure.node_id,
        }
        writes = {name: freeze(explanation)}
        await self.graph.check(road, writes, self.name)
        frame.write(writes)
