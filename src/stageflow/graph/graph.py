"""One pipeline or subpipeline, and what follows from its links."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import TypeVar

from stageflow import cel
from stageflow.document import (
    EXPRESSION,
    NODE_CLASSES,
    AgentNode,
    BaseNode,
    Document,
    EntryNode,
    MapNode,
    Node,
    StageNode,
    TryNode,
)
from stageflow.document.agent import AgentParts
from stageflow.graph.declarations import Declarations
from stageflow.graph.problems import Place, Report
from stageflow.graph.regions import Effort, Regions
from stageflow.graph.walks import Walk, depth_first, reverse
from stageflow.values.lazy import cached_property

N = TypeVar("N", bound=BaseNode)


class Graph:
    """Any document of the right shape makes one; only a valid one is fit to run."""

    def __init__(
        self, document: Document, parent: "Graph | None", place: Place, report: Report
    ) -> None:
        self.document = document
        self.place = place
        self.name = place.subpipeline
        """None for the main graph."""
        self.nodes: dict[str, Node] = {node.id: node for node in document.nodes}
        self.children: dict[str, Graph] = {}
        self.declarations: Declarations = Declarations(
            document, parent.declarations if parent else None, place, report
        )
        self.variable_types = self.declarations.variables
        self.scopes: list[dict[str, Graph]] = [self.children, *(parent.scopes if parent else ())]
        """The subpipelines that it can call, innermost first."""
        self._programs: dict[str, cel.Program] = parent._programs if parent else {}
        self._effort: Effort = parent._effort if parent else Effort()
        self._regions: dict[str, dict[str, set[str]]] = {}
        self._by_type: dict[type[BaseNode], list[Node]] = defaultdict(list)
        for node in document.nodes:
            self._by_type[type(node)].append(node)
        self.agents = [AgentParts(agent) for agent in self.of_type(AgentNode)]
        self._parts = {id(node): parts for parts in self.agents for node in parts.nodes()}
        for parts in self.agents:
            for part in parts.nodes():
                self._by_type[NODE_CLASSES[part.type]].append(part)
        entries = self.of_type(EntryNode)
        self.start = document.entry or (entries[0].id if entries else "")

    def of_type(self, kind: type[N]) -> Sequence[N]:
        """Among them are the turns and the tools of its agents."""
        return self._by_type.get(kind, ())  # type: ignore[return-value]

    def family(self) -> Iterator["Graph"]:
        """This graph, and every subpipeline declared under it."""
        pending = [self]
        while pending:
            graph = pending.pop()
            yield graph
            pending += reversed(graph.children.values())

    def find_subpipeline(self, name: str) -> "Graph | None":
        return next((scope[name] for scope in self.scopes if name in scope), None)

    def subpipeline(self, name: str) -> "Graph":
        """The subpipeline that `name` means here: this graph's own, or the nearest outwards."""
        found = self.find_subpipeline(name)
        if found is None:
            raise KeyError(name)
        return found

    def program(self, source: str) -> cel.Program:
        """An expression of this document, compiled once."""
        program = self._programs.get(source)
        if program is None:
            program = self._programs[source] = cel.compile(source)
        return program

    def locate(self, node: BaseNode, *path: str | int) -> Place:
        if (parts := self._parts.get(id(node))) is not None:
            node, path = parts.agent, parts.path_to(node, path)
        steps = (*self.place.path, "nodes", self._indexes[id(node)], *path)
        return Place(steps, self.name, node.id)

    @cached_property
    def _agents(self) -> dict[int, AgentParts]:
        return {id(parts.agent): parts for parts in self.agents}

    def parts_of(self, agent: AgentNode) -> AgentParts:
        return self._agents[id(agent)]

    @cached_property
    def _indexes(self) -> dict[int, int]:
        return {id(node): index for index, node in enumerate(self.document.nodes)}

    @cached_property
    def successors(self) -> dict[str, Sequence[str]]:
        """The ids that each node links to, whether or not they exist."""
        return {
            node.id: (node.next,)
            if type(node) is StageNode and node.next
            else [target for _, target in node.links() if target]
            for node in self.document.nodes
        }

    @cached_property
    def predecessors(self) -> dict[str, list[str]]:
        return reverse(self.successors)

    @cached_property
    def walk(self) -> Walk[str]:
        """From the start, and then from whatever that did not reach."""
        return depth_first([self.start, *self.nodes], self.successors)

    @cached_property
    def reachable(self) -> Set[str]:
        order = self.walk.order
        return set(order[: order.index(self.start) + 1]) if self.start in self.nodes else set()

    @cached_property
    def cyclic(self) -> bool:
        earlier = set()
        for name, targets in self.successors.items():
            earlier.add(name)
            if not earlier.isdisjoint(targets):  # a cycle needs a link that leads up the list
                return bool(self.walk.cycles)
        return False

    def region(self, block_id: str, start_id: str) -> set[str]:
        """What `start_id` reaches and the block's `next` does not, neither through the block."""
        if block_id not in self._regions:
            block = self.nodes[block_id]
            assert isinstance(block, (MapNode, TryNode))
            handlers = block.except_ if isinstance(block, TryNode) else ()
            starts = dict.fromkeys([block.body, *(h.next for h in handlers if h.next)])
            # All at once and once only, so that runs on all threads see the same, finished regions.
            finder = Regions(block_id, block.next, self.successors, self.predecessors, self._effort)
            self._regions.setdefault(block_id, {at: finder.starting_at(at) for at in starts})
        return self._regions[block_id][start_id]

    @cached_property
    def entry_defaults(self) -> set[str]:
        """The variables that its entry gives a literal value, unless a caller has set them."""
        keys = (key for entry in self.of_type(EntryNode) for key in entry.variables)
        return {key for key in keys if not key.endswith(EXPRESSION)}

    def entry_order(self) -> list[str]:
        """The keys of the entry node's `variables`, each after those that it reads."""
        entries = self.of_type(EntryNode)
        if not entries:
            return []
        needs, open_ended = self.entry_needs(entries[0])
        order = depth_first(needs, needs).order
        # An expression that may read any variable waits for all that do not wait for it.
        for key in order:
            if not open_ended.isdisjoint(needs[key]):
                open_ended.add(key)
        return sorted(order, key=open_ended.__contains__)

    def entry_needs(self, entry: EntryNode) -> tuple[dict[str, list[str]], set[str]]:
        """The keys that each of an entry's keys reads, and those that may read any."""
        keys = {key.removesuffix(EXPRESSION): key for key in entry.variables}
        needs: dict[str, list[str]] = {}
        open_ended = set()
        for key, source in entry.variables.items():
            computed = key.endswith(EXPRESSION) and isinstance(source, str)
            read = self.program(source).fields("vars") if computed else frozenset()
            if read is None:
                open_ended.add(key)
            needs[key] = [keys[name] for name in sorted(read or ()) if name in keys]
        return needs, open_ended
