"""From a checked document to nodes that are ready to run. Done once for each pipeline."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final

from stageflow.exceptions import TypeCheckError
from stageflow.graph import Pipeline
from stageflow.graph.ceilings import MAX_TRIAL_STEPS
from stageflow.graph.graph import Graph
from stageflow.policy import Policy
from stageflow.runtime.core.road import Road
from stageflow.runtime.nodes.base import Kind, Node
from stageflow.runtime.nodes.choice import ConditionNode, SwitchNode
from stageflow.runtime.nodes.each import MapNode
from stageflow.runtime.nodes.entry import EntryNode
from stageflow.runtime.nodes.guard import TryNode
from stageflow.runtime.nodes.parallel import ParallelNode
from stageflow.runtime.nodes.retry import Retrying
from stageflow.runtime.nodes.stage import StageNode
from stageflow.runtime.nodes.subpipeline import SubpipelineNode
from stageflow.runtime.nodes.terminal import TerminalNode
from stageflow.runtime.nodes.wait import WaitNode
from stageflow.stages.registry import generation
from stageflow.values import MISSING, json_size

_CLASSES: Final[dict[str, type[Node]]] = {
    "entry": EntryNode,
    "stage": StageNode,
    "condition": ConditionNode,
    "switch": SwitchNode,
    "terminal": TerminalNode,
    "parallel": ParallelNode,
    "map": MapNode,
    "try": TryNode,
    "subpipeline": SubpipelineNode,
    "wait": WaitNode,
}


class Routine:
    """The main graph or one subpipeline, compiled."""

    def __init__(self, graph: Graph, program: "Program") -> None:
        self.graph = graph
        self.prefix = "" if graph.name is None else f"[{graph.name}] "
        self.cyclic = graph.cyclic
        self.types = graph.variable_types
        self._program = program
        self.nodes: dict[str, Node] = {}
        for spec in graph.nodes.values():
            node = _CLASSES[spec.type](spec, self)
            self.nodes[spec.id] = Retrying(spec, node) if spec.retry else node
        self.start = self.nodes[graph.start]

    def link(self) -> None:
        for spec in self.graph.nodes.values():
            self.nodes[spec.id].link(spec)

    def node(self, id: str | None) -> Node | None:
        return None if id is None else self.nodes[id]

    def callee(self, name: str) -> "Routine":
        return self._program.routines[self.graph.subpipeline(name).place.path]

    async def check(
        self, road: Road, writes: Mapping[str, Any], where: str, in_hand: Iterable[Any] = ()
    ) -> None:
        """Hold each value to its variable's declared type.

        `in_hand` are the values that no frame has yet. They count as live while the road yields.
        """
        run, size = road.run, 0
        for _ in self.examine(writes, where):
            if run.now() >= run.pace.until:
                if (scale := run.scale) is not None and not size:
                    size = sum(json_size(value, scale.limit, scale.sizer) for value in in_hand)
                await road.breathe_holding(size)

    def examine(self, writes: Mapping[str, Any], where: str) -> Iterator[None]:
        """The work of `check`, in short steps."""
        types = self.types
        for name, value in writes.items():
            if name in types and value is not MISSING and not types[name].plainly_fits(value):
                if problem := (yield from types[name].examine(value)):
                    raise TypeCheckError(f"{where}: vars.{name}{problem}")
                yield


class Program:
    def __init__(self, root: Graph) -> None:
        self.generation = generation()
        self.routines = {graph.place.path: Routine(graph, self) for graph in root.family()}
        """By the place of each in the document."""
        self.main = self.routines[root.place.path]
        self._kinds: set[Kind] = set()
        for routine in self.routines.values():
            routine.link()
            self._kinds.update(node.kind for node in routine.nodes.values())

    def refusals(self, policy: Policy) -> dict[Kind, str]:
        """What the gate is to say to each kind of node here that `policy` does not allow."""
        if policy.stages is None and policy.node_types is None:
            return {}
        return {kind: refusal for kind in self._kinds if (refusal := policy.refusal(*kind))}


def program_of(pipeline: Pipeline) -> Program:
    program: Program | None = pipeline.compiled
    if program is None or program.generation != generation():
        program = pipeline.compiled = Program(pipeline.root)
    return program


def check_starting_frame(pipeline: Pipeline, variables: Mapping[str, Any]) -> None:
    """Raise the `TypeCheckError` that a run would start with, if a short trial finds one."""
    steps = program_of(pipeline).main.examine(variables, "the starting frame")
    list(islice(steps, MAX_TRIAL_STEPS))
