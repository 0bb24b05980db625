"""The `map` node."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from stageflow.exceptions import StageOutputError, TypeCheckError
from stageflow.graph import document
from stageflow.runtime.calls.formulas import Formula, evaluate_all
from stageflow.runtime.core.frame import Frame, Sizes
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import OPEN, Scope, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block, Node
from stageflow.runtime.tasks.fanout import Fanout
from stageflow.values import MISSING, FrozenList, collected, json_size, type_name


class MapNode(Block):
    def link(self, spec: document.MapNode) -> None:
        self.spec = spec
        self.items = {"items": Formula.of(self, "items", spec.items)}
        self.item_var, self.index_var = spec.item_var, spec.index_var
        self.collect = spec.collected()
        self.payload = self.fixed_payload(collected=sorted(self.collect.values()))
        self.body = self.routine.node(spec.body)
        self.next = self.routine.node(spec.next)

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, spec = road.run, self.spec
        computing = evaluate_all(road, self.items, {"vars": frame})
        values, built = await road.compute(visit, "items", computing)
        items = values["items"]
        if not isinstance(items, list):
            raise TypeCheckError(f"{self.name}: items must be a list, got {type_name(items)}")
        road.spend("iterations", len(items))
        started = {"items": len(items), "mode": spec.mode, "body": spec.body}
        road.emit(("map_started", visit, started, run.now()))

        def on_cancel(in_flight: list[int]) -> None:
            if spec.mode == "parallel":
                road.report("map_cancelled", visit, {"items": in_flight})

        passes = Passes(self, frame, visit, items)
        fanout = Fanout(road, visit, len(items), passes.run, spec.cancel_on_error, on_cancel)
        try:
            with run.pinning(built):
                await fanout.run("as_slots_free" if spec.mode == "parallel" else "one_by_one")
        finally:
            passes.close()
        lists = {self.collect[gathering.name]: gathering.finish() for gathering in passes.lists}
        await self.commit(road, frame, lists)
        self.tell(road, "map_completed", visit, {"items": len(items), **self.payload})
        return self.next


class Gathering(Struct):
    """One collected list."""

    name: str
    values: dict[int, Any]
    """By index, so that memory follows what has come and not what the graph asked for."""
    size: int = 0
    """The bytes of the members that have come, with a comma each, if anything limits them."""

    def finish(self) -> FrozenList:
        members = list(map(self.values.__getitem__, range(len(self.values))))
        return collected(members, self.size and self.size + 1)


class Passes:
    """One visit's passes, and all that is kept of the finished ones."""

    __slots__ = ("_frame", "_items", "_node", "_size", "_sizes", "_visit", "lists")

    def __init__(self, node: MapNode, frame: Frame, visit: Visit, items: list[Any]) -> None:
        self._node = node
        self._frame = frame
        self._sizes = None if frame.scale is None else Sizes(frame)
        self._visit = visit
        self._items = items
        self.lists = [Gathering(name, {}) for name in node.collect]
        self._size = 0

    async def run(self, lane: Road, indexes: Iterator[int]) -> None:
        node, visit, items, parent = self._node, self._visit, self._items, self._frame
        now, scale = lane.run.now, parent.scale
        level, depth = visit.scope.level + 1, visit.scope.depth
        for index in indexes:
            payload = {"index": index}
            lane.emit(("map_item_started", visit, payload, now()))
            try:
                given = {node.item_var: items[index]}
                if node.index_var is not None:
                    given[node.index_var] = index
                if node.has_epilogue:
                    await node.routine.check(lane, given, node.name)
                frame = Frame(scale, parent, given, self._sizes)
                try:
                    await walk(lane, frame, Scope(visit, index, OPEN, level, depth), node.body)
                    self._gather(frame, index)
                finally:
                    if scale is not None:
                        frame.close()
            except Exception as error:
                failure = lane.run.failure(error, visit)
                lane.report("map_item_failed", visit, {**payload, **failure.summary()})
                raise failure from None
            lane.emit(("map_item_completed", visit, payload, now()))

    def _gather(self, frame: Frame, index: int) -> None:
        scale = frame.scale
        for gathering in self.lists:
            value = gathering.values[index] = frame.get(gathering.name, MISSING)
            if value is MISSING:
                problem = f"item {index} did not write '{gathering.name}'"
                raise StageOutputError(f"{self._node.name}: {problem}")
            if scale is not None:
                size = json_size(value, scale.limit, scale.sizer) + 1
                if self._size + size >= scale.limit:  # the lists are bound for one frame
                    raise scale.exceeded(self._size + size + 1)
                scale.pin(size)
                self._size += size
                gathering.size += size

    def close(self) -> None:
        if self._frame.scale is not None:
            self._frame.scale.live -= self._size
