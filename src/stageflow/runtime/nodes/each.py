"""The `map` node."""

from typing import Any

from stageflow.exceptions import StageOutputError, TypeCheckError
from stageflow.graph import document
from stageflow.runtime.fanout import Fanout
from stageflow.runtime.frame import Frame
from stageflow.runtime.nodes.base import Block, Node
from stageflow.runtime.nodes.formulas import Formula, evaluate_all
from stageflow.runtime.road import Road
from stageflow.runtime.visits import OPEN, Scope, Visit
from stageflow.runtime.walker import walk
from stageflow.values import MISSING, freeze, type_name


class MapNode(Block):
    def link(self, spec: document.MapNode) -> None:
        self.spec = spec
        self.items = {"items": Formula.of(self, "items", spec.items)}
        self.collect = spec.collected()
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
                road.emit(("map_cancelled", visit, {"items": in_flight}, run.now()))

        passes = Passes(self, frame, visit, items)
        fanout = Fanout(road, visit, len(items), passes.run, spec.cancel_on_error, on_cancel)
        try:
            with run.pinning(built):
                await fanout.run("as_slots_free" if spec.mode == "parallel" else "one_by_one")
        finally:
            passes.close()
        lists = {self.collect[name]: freeze(values) for name, values in passes.lists.items()}
        completed = {"items": len(items), "collected": sorted(lists)}
        self.commit(frame, lists)
        road.emit(("map_completed", visit, completed, run.now()))
        return self.next


class Passes:
    """One visit's passes, and all that is kept of the finished ones."""

    def __init__(self, node: MapNode, frame: Frame, visit: Visit, items: list[Any]) -> None:
        self._node = node
        self._frame = frame
        self._visit = visit
        self._items = items
        self.lists: dict[str, list[Any]] = {name: [None] * len(items) for name in node.collect}
        self._sizes = dict.fromkeys(node.collect, 0)

    async def run(self, lane: Road, index: int) -> None:
        node, visit, now = self._node, self._visit, lane.run.now
        spec, outer = node.spec, visit.scope
        payload = {"index": index}
        lane.emit(("map_item_started", visit, payload, now()))
        frame = Frame(self._frame.scale, self._frame)
        try:
            seed = {spec.item_var: self._items[index]}
            if spec.index_var is not None:
                seed[spec.index_var] = index
            if node.routine.types:
                node.routine.check(seed, node.name)
            frame.write(seed, True)
            await walk(
                lane, frame, Scope(visit, index, OPEN, outer.level + 1, outer.depth), node.body
            )
            self._collect(frame, index)
        except Exception as error:
            failure = lane.run.failure(error, visit)
            lane.report("map_item_failed", visit, {**payload, **failure.summary()})
            raise failure from None
        finally:
            if frame.scale is not None:
                frame.close()
        lane.emit(("map_item_completed", visit, payload, now()))

    def _collect(self, frame: Frame, index: int) -> None:
        scale = frame.scale
        for name, values in self.lists.items():
            value = frame.get(name, MISSING)
            if value is MISSING:
                raise StageOutputError(f"{self._node.name}: item {index} did not write '{name}'")
            if scale is not None:
                size = scale.weigh(value) + 1
                if (total := self._sizes[name] + size + 1) > scale.limit:
                    raise scale.exceeded(total)
                scale.pin(size)
                self._sizes[name] += size
            values[index] = value

    def close(self) -> None:
        if self._frame.scale is not None:
            self._frame.scale.live -= sum(self._sizes.values())
