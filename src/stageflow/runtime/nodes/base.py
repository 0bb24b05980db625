"""What every compiled node has. Names, links and expressions are resolved before a run starts."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Coroutine, Mapping
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from stageflow.exceptions import NestingError
from stageflow.graph import document
from stageflow.graph.ceilings import MAX_NESTING, TOO_DEEP
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.tasks.movable import Carrier
from stageflow.values import MISSING, freeze, json_size

if TYPE_CHECKING:
    from stageflow.runtime.nodes.compiler import Routine

Kind: TypeAlias = tuple[str, str | None]
"""A node's type and its stage: all that a policy judges it by."""

_LEVELS_PER_TASK: Final = 12
_PLAIN_PAYLOAD: Final = 800
"""The most bytes in a payload that a history counts and does not weigh."""


class Node(ABC):
    def __init__(self, spec: document.Node, routine: "Routine") -> None:
        self.id = spec.id
        self.type = spec.type
        self.kind: Kind = (spec.type, getattr(spec, "stage", None))
        self.name = routine.prefix + spec.id
        """How errors name the node."""
        self.routine = routine
        self.cyclic = routine.cyclic
        self.expose = spec.expose
        self.consume: tuple[str, ...] = tuple(getattr(spec, "consume", ()))
        self.has_epilogue = bool(spec.expose or routine.types or self.consume)
        self.wordy = False
        """Whether a fixed payload is long enough that the history must weigh it."""

    @abstractmethod
    def link(self, spec: Any) -> None:
        """Read the rest of the node's `spec`, now that the nodes that it leads to exist."""

    @abstractmethod
    def run(self, road: Road, frame: Frame, visit: Visit) -> Awaitable["Node | None"]:
        """Do the node's work, and give the node to go to."""

    async def commit(self, road: Road, frame: Frame, writes: dict[str, Any]) -> None:
        """Write, consume and expose: all of it, or nothing if a type or the size forbids it."""
        if self.has_epilogue:
            await self.add_epilogue(road, frame, writes)
        frame.write(writes)

    async def add_epilogue(self, road: Road, frame: Frame, writes: dict[str, Any]) -> None:
        """Check the types of `writes`, and add to them what is consumed and exposed."""
        await self.routine.check(road, writes, self.name, writes.values())
        for name in self.consume:
            writes[name] = MISSING
        if self.expose:
            for source, destination in self.expose.items():
                value = writes[source] if source in writes else frame.get(source)
                writes[destination] = None if value is MISSING else value
            exposed = {name: writes[name] for name in self.expose.values()}
            await self.routine.check(road, exposed, self.name, writes.values())

    def fixed_payload(self, **fields: Any) -> Mapping[str, Any]:
        """A payload that is the same on each visit, for `tell`."""
        payload: Mapping[str, Any] = freeze(fields)
        self.wordy |= json_size(payload, _PLAIN_PAYLOAD) > _PLAIN_PAYLOAD
        return payload

    def tell(self, road: Road, type: str, visit: Visit, payload: Mapping[str, Any]) -> None:
        """Emit an event whose payload is as long as the document makes it."""
        if self.wordy:
            road.report(type, visit, payload)
        else:
            road.emit((type, visit, payload, road.run.now()))


class Block(Node):
    """A node that runs roads of its own."""

    def run(self, road: Road, frame: Frame, visit: Visit) -> Awaitable[Node | None]:
        level = visit.scope.level + 1
        if level > MAX_NESTING:
            road.run.end(NestingError(f"{self.name}: {TOO_DEEP}"), visit)
            raise Halt
        body = self.enter(road, frame, visit)
        # A new task is a new Python stack, so depth in a graph never becomes a RecursionError.
        if level % _LEVELS_PER_TASK:
            return body
        return Carrier(road.run.loop, body, copy_context()).outcome

    @abstractmethod
    def enter(self, road: Road, frame: Frame, visit: Visit) -> Coroutine[Any, Any, Node | None]: ...


def only(frame: Mapping[str, Any], names: frozenset[str] | None) -> dict[str, Any]:
    """The part of a frame, or of some outputs, that an expression reads."""
    if names is None:
        return dict(frame)
    return {name: frame[name] for name in sorted(names) if name in frame}
