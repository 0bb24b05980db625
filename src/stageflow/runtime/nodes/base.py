"""What every compiled node has. Names, links and expressions are resolved before a run starts."""

from abc import abstractmethod
from collections.abc import Awaitable, Coroutine, Generator, Iterable, Mapping, Sequence
from contextvars import copy_context
from typing import Any, Final

from stageflow import document
from stageflow.exceptions import NestingError, TypeCheckError
from stageflow.graph.ceilings import MAX_NESTING, TOO_DEEP
from stageflow.graph.graph import Graph
from stageflow.metering.memory import Pin
from stageflow.runtime.calls.callee import Callee
from stageflow.runtime.calls.formulas import Formula
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import Kind, StoredVisit, Visit
from stageflow.runtime.tasks.movable import MovableTask
from stageflow.values import MISSING, freeze

_LEVELS_PER_TASK: Final = 12
_PLAIN_PAYLOAD: Final = 800
"""About the most bytes in a payload that a history counts and does not weigh."""


class Callees(dict[str, Callee]):
    def __missing__(self, name: str) -> Callee:
        callee = self[name] = Callee(name)
        return callee


class CompiledGraph:
    """The main graph or one subpipeline. `family` has them all, by their place in the document."""

    def __init__(
        self, graph: Graph, family: Mapping[document.Path, "CompiledGraph"], stages: Callees
    ) -> None:
        self.source = graph
        self.stages = stages
        self.prefix = "" if graph.name is None else f"[{graph.name}] "
        self.types = graph.variable_types
        self.nodes: dict[str, GraphNode] = {}
        self._family = family

    @property
    def start(self) -> Node:
        return self.nodes[self.source.start]

    def node(self, id: str | None) -> Node | None:
        return None if id is None else self.nodes[id]

    def callee(self, name: str) -> "CompiledGraph":
        return self._family[self.source.subpipeline(name).place.path]

    async def check(
        self, road: Road, writes: Mapping[str, Any], where: str, in_hand: Iterable[Any] = ()
    ) -> None:
        """Hold each value to its variable's declared type.

        `in_hand` are the values that no frame has yet. They count as live while the road yields.
        """
        if doubtful := self._doubtful(writes):
            with Pin(road.run.usage.memory) as pin:
                for value in in_hand:
                    pin.hold(value)
                await road.drive(self.examine(doubtful, where))

    def examine(self, writes: Mapping[str, Any], where: str) -> Generator[None, None, None]:
        """The work of `check`, in short steps."""
        for name, value in self._doubtful(writes).items():
            if problem := (yield from self.types[name].examine(value)):
                raise TypeCheckError(f"{where}: vars.{name}{problem}")
            yield

    def _doubtful(self, writes: Mapping[str, Any]) -> dict[str, Any]:
        types = self.types
        return {
            name: value
            for name, value in writes.items()
            if name in types and value is not MISSING and not types[name].plainly_fits(value)
        }


class GraphNode(Node):
    def __init__(self, spec: document.Node, graph: CompiledGraph) -> None:
        super().__init__(spec.id, graph.prefix + spec.id, spec.type, getattr(spec, "stage", None))
        self.graph = graph
        self.siblings = graph.nodes
        self.cyclic = graph.source.cyclic
        self.expose = spec.expose
        self.consume: Sequence[str] = getattr(spec, "consume", ())
        self.has_epilogue = bool(spec.expose or graph.types or self.consume)
        self._is_wordy = False
        """Whether a fixed payload is long enough that the history must weigh it."""

    @abstractmethod
    def link(self, spec: Any) -> None:
        """Read the rest of the node's `spec`, now that the nodes that it leads to exist."""

    def kinds(self) -> list[Kind]:
        """Its own, and those of the calls that it makes."""
        return [self.kind]

    def formula(self, field: str, source: str) -> Formula:
        return Formula(self.graph.source.program(source), f"{self.name}.{field}")

    def require_fit(self, name: str, value: object) -> None:
        list(self.graph.examine({name: value}, self.name))

    def request(
        self, run: Run, id: str, origin: Visit | StoredVisit, deadline: float | None, variables: Any
    ) -> Request:
        """For a node that asks people: its question, from what the journal keeps of one."""
        raise NotImplementedError

    async def commit(self, road: Road, frame: Frame, writes: dict[str, Any]) -> None:
        """Write, consume and expose: all of it, or nothing if a type or the size forbids it."""
        if self.has_epilogue:
            await self.add_epilogue(road, frame, writes)
        frame.write(writes)

    async def add_epilogue(self, road: Road, frame: Frame, writes: dict[str, Any]) -> None:
        """Check the types of `writes`, and add to them what is consumed and exposed."""
        await self.graph.check(road, writes, self.name, writes.values())
        for name in self.consume:
            writes[name] = MISSING
        if self.expose:
            for source, destination in self.expose.items():
                value = writes[source] if source in writes else frame.get(source)
                writes[destination] = None if value is MISSING else value
            exposed = {name: writes[name] for name in self.expose.values()}
            await self.graph.check(road, exposed, self.name, writes.values())

    def fixed_payload(self, **fields: Any) -> Mapping[str, Any]:
        """A payload that is the same on each visit, for `tell`."""
        if len(ascii(fields)) <= _PLAIN_PAYLOAD:
            return fields
        self._is_wordy = True
        payload: Mapping[str, Any] = freeze(fields)  # so that it is weighed once
        return payload

    def tell(self, road: Road, type: str, visit: Visit, payload: Mapping[str, Any]) -> None:
        """Emit an event whose payload is as long as the document makes it."""
        if self._is_wordy:
            road.report(type, visit, payload)
        else:
            road.emit((type, visit, payload, road.run.now()))


class Block(GraphNode):
    """A node that runs roads of its own."""

    is_block = True

    def run(self, road: Road, frame: Frame, visit: Visit) -> Awaitable[Node | None]:
        level = visit.scope.level + 1
        if level > MAX_NESTING:
            road.run.end(NestingError(f"{self.name}: {TOO_DEEP}"), visit)
            raise Halt
        body = self.enter(road, frame, visit)
        # A new task is a new Python stack, so depth in a graph never becomes a RecursionError.
        if level % _LEVELS_PER_TASK:
            return body
        return MovableTask(road.run.loop, body, copy_context(), road.run.share.step).outcome

    @abstractmethod
    def enter(self, road: Road, frame: Frame, visit: Visit) -> Coroutine[Any, Any, Node | None]: ...
