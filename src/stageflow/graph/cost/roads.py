"""Every way that a road can end, and what one meter can have counted by then.

This follows the graph as the walker does, with spans in place of values. A road is summed up once
for each boundary that it runs behind, so a subpipeline that is called twice is not walked twice.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Final, NamedTuple, Protocol

from stageflow.document import (
    AgentNode,
    MapNode,
    Node,
    ParallelNode,
    SubpipelineNode,
    TerminalNode,
    TryNode,
    WaitNode,
)
from stageflow.document.agent import MAX_CALLS
from stageflow.graph.ceilings import MAX_NESTING
from stageflow.graph.cost.paths import spans_from
from stageflow.graph.cost.span import FREE, Span, Total
from stageflow.graph.graph import Graph

# How a road ends, if not at a node behind its boundary. No id can be one of these.
ENDS: Final = "\0ends"
TERMINATES: Final = "\0terminates"
FAILS: Final = "\0fails"

Endings = dict[str, Span]

_SPARE_WORK: Final = 30_000
_WORK_PER_LINK: Final = 3


class Meter(Protocol):
    """What one meter counts."""

    def attempt(self, graph: Graph, node: Node) -> tuple[Span, Span]:
        """One attempt at the node itself, if it succeeds and if it fails."""

    def attempts(self, node: Node) -> int: ...

    def passes(self, graph: Graph, node: MapNode, each: Span, in_budget: bool) -> Span:
        """All the passes of a map, given one."""

    def budget(self, node: TryNode | AgentNode) -> "Total | None":
        """The most that the node lets one entry into its body count."""

    def recursion(self, graph: Graph, node: Node) -> Span:
        """A node that is reached again from inside itself."""


class TooDeep(Exception):
    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph = graph
        self.node = node


class TooTangled(Exception):
    """So many blocks share so many nodes that following them all would not be near linear."""


class Boundary(NamedTuple):
    stops: frozenset[str | None] = frozenset()
    """The `next` of each enclosing `parallel` and `try`."""
    region: frozenset[str] | None = None

    def holds(self, node_id: str) -> bool:
        return node_id not in self.stops and (self.region is None or node_id in self.region)


class Roads:
    def __init__(self, root: Graph, meter: Meter) -> None:
        self._root = root
        self._meter = meter
        links = sum(len(t) + 1 for graph in root.family() for t in graph.successors.values())
        self._work = _SPARE_WORK + _WORK_PER_LINK * links
        self._known: dict[tuple[Graph, str, Boundary, bool], tuple[Endings, int]] = {}
        """The endings of each road, and the levels of blocks in it."""
        self._open: dict[tuple[Graph, str], Node] = {}
        self._deepest = 0
        self._in_budget = False

    def finished_run(self) -> Span | None:
        """None if no run can finish. Raises `TooDeep` or `TooTangled`."""
        return _finished(self._road(self._root, self._root.start, Boundary()))

    def _road(self, graph: Graph, start: str | None, boundary: Boundary) -> Endings:
        if start is None or start not in graph.nodes:
            return {ENDS: FREE}
        if not boundary.holds(start):
            return {start: FREE}
        level, deepest = len(self._open), self._deepest
        key = graph, start, boundary, self._in_budget
        if key not in self._known:
            self._deepest = level
            endings = spans_from(start, self._moves(graph, start, boundary))
            self._known[key] = endings, self._deepest - level
        endings, levels = self._known[key]
        self._deepest = max(deepest, level + levels)
        self._check_depth()
        self._spend(len(endings))
        return endings

    def _moves(self, graph: Graph, start: str, boundary: Boundary) -> dict[str, Endings]:
        moves: dict[str, Endings] = {}
        pending = [start]
        while pending:
            name = pending.pop()
            if name not in moves and name in graph.nodes and boundary.holds(name):
                moves[name] = self._node(graph, graph.nodes[name], boundary)
                pending += moves[name]
                self._spend(len(graph.successors[name]) + 1)
        return moves

    def _node(self, graph: Graph, node: Node, boundary: Boundary) -> Endings:
        inner: Endings
        if isinstance(node, (TryNode, ParallelNode, MapNode, SubpipelineNode)):
            inner = self._block(graph, node, boundary)
        elif isinstance(node, AgentNode):
            inner = self._agent(graph, node)
        elif isinstance(node, TerminalNode):
            inner = {TERMINATES: FREE}
        else:
            inner = dict.fromkeys(_targets(graph, node), FREE)
        success, failure = self._meter.attempt(graph, node)
        # Any node may fail at once, or when all its work is done.
        failed = failure.plus(_any(inner.values()).at_least(0))
        if node.retry:
            earlier = failed.times(0, self._meter.attempts(node) - 1, node.id)
            success, failed = success.plus(earlier), failed.plus(earlier)
        endings = {ending: success.plus(span) for ending, span in inner.items()}
        endings[FAILS] = failed
        return endings

    def _block(
        self,
        graph: Graph,
        node: TryNode | ParallelNode | MapNode | SubpipelineNode,
        boundary: Boundary,
    ) -> Endings:
        if (graph, node.id) in self._open:
            return dict.fromkeys((ENDS, TERMINATES), self._meter.recursion(graph, node))
        self._open[graph, node.id] = node
        self._deepest = max(self._deepest, len(self._open))
        self._check_depth()
        onward = _target(graph, node.next)
        if isinstance(node, TryNode):
            endings = self._try(graph, node, onward, boundary)
        elif isinstance(node, ParallelNode):
            endings = self._parallel(graph, node, onward, boundary)
        elif isinstance(node, MapNode):
            endings = self._map(graph, node, onward)
        else:
            endings = self._call(graph, node, onward)
        self._open.popitem()
        return endings

    def _try(self, graph: Graph, node: TryNode, onward: str, boundary: Boundary) -> Endings:
        body = self._body(graph, node, self._boundary_of(graph, node, node.body, boundary))
        ways = list(body.items())
        for start in dict.fromkeys(h.next for h in node.except_) if FAILS in body else ():
            handler = self._road(graph, start, self._boundary_of(graph, node, start, boundary))
            ways += [(ending, body[FAILS].plus(span)) for ending, span in handler.items()]
        return _merged((onward if ending == ENDS else ending, span) for ending, span in ways)

    def _body(self, graph: Graph, node: TryNode, boundary: Boundary) -> Endings:
        budget = self._meter.budget(node)
        if budget is None:
            return self._road(graph, node.body, boundary)
        outside, self._in_budget = self._in_budget, True
        endings = self._road(graph, node.body, boundary)
        self._in_budget = outside
        return {ending: span.up_to(budget) for ending, span in endings.items()}

    def _boundary_of(
        self, graph: Graph, node: TryNode, start: str | None, outer: Boundary
    ) -> Boundary:
        region = frozenset(graph.region(node.id, start) if start else ())
        self._spend(len(region) // 32)
        region = region if outer.region is None else region & outer.region
        return Boundary(outer.stops | {node.next}, region)

    def _parallel(self, graph: Graph, node: ParallelNode, onward: str, outer: Boundary) -> Endings:
        boundary = Boundary(outer.stops | {node.next})
        branches = [self._road(graph, entry, boundary) for _, entry in node.roads()]
        together = reduce(Span.plus, (_any(branch.values()) for branch in branches))
        endings = {FAILS: together}
        ends = [[span for e, span in b.items() if e not in (TERMINATES, FAILS)] for b in branches]
        if all(ends):
            endings[onward] = reduce(Span.plus, map(_any, ends))
        # A terminal cancels the other branches, which may not have started.
        if terminals := [branch[TERMINATES].least for branch in branches if TERMINATES in branch]:
            endings[TERMINATES] = together.at_least(min(terminals))
        return endings

    def _map(self, graph: Graph, node: MapNode, onward: str) -> Endings:
        body = self._road(graph, node.body, Boundary(frozenset({node.id, node.next})))
        passes = self._meter.passes(graph, node, _any(body.values()), self._in_budget)
        ends = [span for ending, span in body.items() if ending not in (TERMINATES, FAILS)]
        finished = self._meter.passes(graph, node, _any(ends), self._in_budget)
        endings = {onward: finished, FAILS: passes}
        if TERMINATES in body:
            endings[TERMINATES] = passes.at_least(body[TERMINATES].least)
        return endings

    def _agent(self, graph: Graph, node: AgentNode) -> Endings:
        parts, budget = graph.parts_of(node), self._meter.budget(node)
        self._spend(len(parts.tools))
        outside, self._in_budget = self._in_budget, self._in_budget or budget is not None
        turn, call = self._node(graph, parts.turn, Boundary()), FREE
        for tool, part in parts.tools:
            # An approval counts what a node counts by itself, which is a step.
            asking = self._meter.attempt(graph, node)[0] if tool.approval else FREE
            call = call.either(asking.plus(_any(self._node(graph, part, Boundary()).values())))
        self._in_budget = outside
        each = _any(turn.values()).plus(call.times(0, MAX_CALLS, node.id))
        whole = each.times(0, node.max_turns if parts.tools else 1, node.id)
        ways = [(_target(graph, node.next), whole.at_least(turn[ENDS].least)), (FAILS, whole)]
        if node.on_limit is not None:
            ways.append((_target(graph, node.on_limit), whole))
        endings = _merged(ways)
        return endings if budget is None else {e: s.up_to(budget) for e, s in endings.items()}

    def _call(self, graph: Graph, node: SubpipelineNode, onward: str) -> Endings:
        callee = graph.find_subpipeline(node.subpipeline_id)
        if callee is None:
            return {onward: FREE}
        if any(caller is callee for caller, _ in self._open):
            return {onward: self._meter.recursion(graph, node)}
        inside = self._road(callee, callee.start, Boundary())
        finished = _finished(inside)
        return {FAILS: _any(inside.values()), **({onward: finished} if finished else {})}

    def _check_depth(self) -> None:
        if self._deepest > MAX_NESTING:
            (graph, _), node = self._open.popitem()
            raise TooDeep(graph, node)

    def _spend(self, units: int) -> None:
        self._work -= units
        if self._work < 0:
            raise TooTangled


def _target(graph: Graph, link: str | None) -> str:
    return link if link is not None and link in graph.nodes else ENDS


def _targets(graph: Graph, node: Node) -> list[str]:
    if isinstance(node, WaitNode) and node.timeout is None:
        return [_target(graph, node.next)]
    return [_target(graph, link) for _, link in node.links()]


def _merged(ways: Iterable[tuple[str, Span]]) -> Endings:
    endings: Endings = {}
    for ending, span in ways:
        endings[ending] = endings[ending].either(span) if ending in endings else span
    return endings


def _any(spans: Iterable[Span]) -> Span:
    listed = list(spans)
    return reduce(Span.either, listed) if listed else FREE


def _finished(endings: Endings) -> Span | None:
    spans = [span for ending, span in endings.items() if ending != FAILS]
    return _any(spans) if spans else None
