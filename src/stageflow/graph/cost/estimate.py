"""`Pipeline.estimate`: the least and the most that a finished run reserves."""

from collections.abc import Container
from typing import Any, Final, NamedTuple

from stageflow.document import AgentNode, MapNode, Node, StageNode, TryNode, most_attempts
from stageflow.exceptions import NestingError
from stageflow.graph.cost.calls import Calls
from stageflow.graph.cost.known import Known
from stageflow.graph.cost.roads import Roads, TooDeep, TooTangled
from stageflow.graph.cost.span import FREE, TOO_LARGE, Span, Total, unbounded
from stageflow.graph.graph import Graph
from stageflow.graph.walks import depth_first, reverse
from stageflow.metering.meters import COST, LARGEST, Amount, exact
from stageflow.metering.prices import counted, shown
from stageflow.policy import Limits
from stageflow.wording import quote

_ONE: Final = Span(1, 1)


class MeterEstimate(NamedTuple):
    at_least: Amount
    at_most: Amount | None
    """None where the data decides. Then `node` and `reason` say where, and how."""
    node: str | None = None
    reason: str | None = None


class NodeEstimate(NamedTuple):
    node: str
    subpipeline: str | None
    stage: str
    reserve: dict[str, Amount | None]
    """For one attempt; None where the data decides."""


class Estimate(NamedTuple):
    meters: dict[str, MeterEstimate]
    """`steps`, `iterations`, each meter that a stage in the graph reserves, and their `cost`."""
    nodes: list[NodeEstimate]
    """Each stage node that a run can reach and that reserves something."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "meters": {name: meter._asdict() for name, meter in self.meters.items()},
            "nodes": [node._asdict() | {"reserve": dict(node.reserve)} for node in self.nodes],
        }


def estimate(root: Graph, known: Known, only: Container[str] | None = None) -> Estimate:
    """For every meter, or those in `only`."""
    calls = Calls(root)
    spenders: dict[str, set[Graph]] = {
        "steps": set(calls.graphs),
        "iterations": {graph for graph in calls.graphs if graph.of_type(MapNode)},
    }
    nodes, limits = [], known.catalog.policy.limits
    for graph in reversed(calls.graphs):
        for node in graph.of_type(StageNode):
            if node.id in graph.reachable and (reserve := known.reservation(graph, node)):
                nodes.append(NodeEstimate(node.id, graph.name, node.stage, reserve))
                for name in reserve:
                    spenders.setdefault(name, set()).add(graph)
    callers = reverse(calls.callees)

    def total(name: str) -> Span:
        graphs = set(depth_first(spenders.get(name, ()), callers).order)
        return _Tally(name, known, graphs).total(root)

    spans = {name: total(name) for name in spenders if only is None or name in only}
    for name in ("steps", "iterations", "seconds") if only is None or COST in only else ():
        if price := limits.price_list.get(name):
            units = _seconds(root, limits) if name == "seconds" else spans.get(name) or total(name)
            most = units.most if units.cause else units.most * price
            spans[COST] = spans.get(COST, FREE).plus(Span(units.least * price, most, units.cause))
    return Estimate({name: _bounds(name, span, root) for name, span in spans.items()}, nodes)


def _seconds(root: Graph, limits: Limits) -> Span:
    if "seconds" in limits.counters:
        return Span(0, exact(limits.counters["seconds"]))
    return unbounded(root.start, "seconds have a price, and no limit")


def _bounds(name: str, span: Span, root: Graph) -> MeterEstimate:
    least = shown(name, exact(span.least))
    if span.most > LARGEST:
        return MeterEstimate(least, None, *span.cause or (root.start, TOO_LARGE))
    return MeterEstimate(least, shown(name, exact(span.most)))


class _Tally:
    """One meter's part in the estimate."""

    def __init__(self, name: str, known: Known, spenders: set[Graph]) -> None:
        self.name = name
        self.known = known
        self.spenders = spenders
        """The graphs that can move this meter, themselves or by a call."""
        self.limits = known.catalog.policy.limits
        self.iterations = self.limits.counters.get("iterations")
        self.dearest_pass = FREE
        """Among the maps whose length the data decides, if `iterations` is limited."""

    def total(self, root: Graph) -> Span:
        try:
            span = Roads(root, self).finished_run() if self.spenders else FREE
        except (TooDeep, TooTangled, NestingError):
            span = unbounded(root.start, "the blocks nest or overlap too much to follow")
        if span is None:
            span = unbounded(root.start, "no run of this graph can finish")
        # All those maps share the one limit, however they nest and however often they are reached.
        span = span.plus(self.dearest_pass.times(0, int(self.iterations or 0), root.start))
        least = min(span.least, LARGEST)
        if self.name == "iterations" and self.iterations is not None:
            return Span(least, max(least, min(span.most, int(self.iterations))))
        return span.at_least(least)

    def attempt(self, graph: Graph, node: Node) -> tuple[Span, Span]:
        if self.name == "steps":
            return _ONE, _ONE
        span = FREE
        if isinstance(node, StageNode):
            span = self._reserved(graph, node)
        elif isinstance(node, MapNode) and self.name == "iterations":
            span = self.passes(graph, node, _ONE, in_budget=False)
        return span, span.at_least(0)

    def attempts(self, node: Node) -> int:
        allowed = self.limits.max_retries
        return most_attempts(node) if allowed is None else min(most_attempts(node), max(allowed, 1))

    def recursion(self, graph: Graph, node: Node) -> Span:
        reason = "the data decides how often it is reached from inside itself"
        return unbounded(node.id, reason) if graph in self.spenders else FREE

    def _reserved(self, graph: Graph, node: StageNode) -> Span:
        amount = self.known.count(graph, node, self.name)
        if amount is None:
            return unbounded(node.id, f"the data decides what {quote(node.stage)} reserves")
        return Span(0 if self.known.catalog[node.stage].skipable else amount, amount)

    def budget(self, node: TryNode | AgentNode) -> "Total | None":
        return counted(self.name, node.ceilings()[self.name]) if self.name in node.budget else None

    def passes(self, graph: Graph, node: MapNode, each: Span, in_budget: bool) -> Span:
        length = self.known.length(graph, node)
        if length is not None:
            return each.times(length, length, node.id)
        if self.iterations is not None:
            if in_budget:  # counted here, where the budget can cap it
                return each.times(0, int(self.iterations), node.id)
            self.dearest_pass = self.dearest_pass.either(each)
        elif each.most:
            return unbounded(node.id, "the data decides how many items the map has")
        return FREE
