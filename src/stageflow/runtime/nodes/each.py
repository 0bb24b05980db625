"""The `map` node."""

from collections.abc import Iterator, Mapping
from typing import Any, Final

from msgspec import Struct

from stageflow import document
from stageflow.exceptions import StageOutputError, TypeCheckError
from stageflow.metering.memory import ByteLimiter, Pin
from stageflow.runtime.calls.formulas import evaluate_all
from stageflow.runtime.core.frame import Frame, Sizes
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import OPEN, Scope, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block
from stageflow.runtime.tasks.fanout import Fanout
from stageflow.values import MISSING, FrozenList, collected, json_size, type_name

_MEMBER_BYTES: Final = 40


class MapNode(Block):
    def link(self, spec: document.MapNode) -> None:
        self.spec = spec
        self.items = {"items": self.formula("items", spec.items)}
        self.item_var, self.index_var = spec.item_var, spec.index_var
        self.collect = spec.collected()
        self.payload = self.fixed_payload(collected=sorted(self.collect.values()))
        self.body = self.graph.node(spec.body)
        self.next = self.graph.node(spec.next)

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, spec = road.run, self.spec

        def on_cancel(in_flight: list[int]) -> None:
            if spec.mode == "parallel":
                road.report("map_cancelled", visit, {"items": in_flight})

        with Pin(frame.memory) as held:
            found = await evaluate_all(road, visit, self.items, {"vars": frame}, held.hold)
            items = found["items"]
            if not isinstance(items, list):
                raise TypeCheckError(f"{self.name}: items must be a list, got {type_name(items)}")
            await road.pay_for_items(len(items))
            started = {"items": len(items), "mode": spec.mode, "body": spec.body}
            road.emit(("map_started", visit, started, run.now()))
            passes = Passes(self, frame, visit, items, held)
            for gathering in passes.lists:
                passes.take_up(gathering, run.journal.kept(visit, gathering.part) or {})
            fanout = Fanout(road, visit, len(items), passes.run, spec.cancel_on_error, on_cancel)
            try:
                await fanout.run("as_slots_free" if spec.mode == "parallel" else "one_by_one")
            except Halt:
                for gathering in passes.lists:
                    run.journal.keep(visit, gathering.part, gathering.values)
                raise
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

    @property
    def part(self) -> str:
        return f"collect {self.name}"

    def finish(self) -> FrozenList:
        members = list(map(self.values.__getitem__, range(len(self.values))))
        return collected(members, self.size and self.size + 1)


class Passes:
    """One visit's passes, and all that is kept of the finished ones."""

    __slots__ = ("_frame", "_held", "_items", "_node", "_size", "_sizes", "_visit", "lists")

    def __init__(
        self, node: MapNode, frame: Frame, visit: Visit, items: list[Any], held: Pin
    ) -> None:
        self._node = node
        self._frame = frame
        self._sizes = None if frame.memory is None else Sizes(frame)
        self._visit = visit
        self._items = items
        self._held = held
        self.lists = [Gathering(name, {}) for name in node.collect]
        self._size = 0

    async def run(self, lane: Road, indexes: Iterator[int]) -> None:
        node, visit, items, parent = self._node, self._visit, self._items, self._frame
        now, memory = lane.run.now, parent.memory
        level, depth = visit.scope.level + 1, visit.scope.depth
        ledgers = visit.scope.ledgers
        for index in indexes:
            payload = {"index": index}
            lane.emit(("map_item_started", visit, payload, now()))
            lane.cursor.count_progress()
            try:
                given = {node.item_var: items[index]}
                if node.index_var is not None:
                    given[node.index_var] = index
                if node.has_epilogue:
                    await node.graph.check(lane, given, node.name)
                frame = Frame(memory, parent, given, self._sizes)
                try:
                    await walk(
                        lane, frame, Scope(visit, index, OPEN, level, depth, ledgers), node.body
                    )
                    for gathering in self.lists:
                        if (value := frame.get(gathering.name, MISSING)) is MISSING:
                            raise self._unwritten(gathering, index)
                        gathering.values[index] = value
                        if memory is not None:
                            self._count(memory, gathering, value)
                finally:
                    frame.close()
            except Exception as error:
                failure = lane.run.failure(error, visit)
                lane.report("map_item_failed", visit, {**payload, **failure.summary()})
                raise failure from None
            lane.emit(("map_item_completed", visit, payload, now()))

    def take_up(self, gathering: Gathering, kept: Mapping[int, Any]) -> None:
        """Add what an earlier segment collected."""
        gathering.values |= kept
        if (memory := self._frame.memory) is not None:
            for value in kept.values():
                self._count(memory, gathering, value)

    def _unwritten(self, gathering: Gathering, index: int) -> StageOutputError:
        return StageOutputError(f"{self._node.name}: item {index} did not write '{gathering.name}'")

    def _count(self, memory: ByteLimiter, gathering: Gathering, value: Any) -> None:
        size = json_size(value, memory.limit, memory.sizer) + 1
        if self._size + size >= memory.limit:  # the lists are bound for one frame
            raise memory.exceeded(self._size + size + 1)
        self._held.add(size, _MEMBER_BYTES + (0 if type(value) is int else memory.footprint(value)))
        self._size += size
        gathering.size += size
