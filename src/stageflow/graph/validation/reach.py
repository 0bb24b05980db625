"""The rules about a whole run: how deep it can nest, and the fewest steps that finish it."""

from typing import Final

from stageflow.document import AgentNode, MapNode, Node, ParallelNode, SubpipelineNode, TryNode
from stageflow.exceptions import NestingError
from stageflow.graph.ceilings import MAX_NESTING, TOO_DEEP
from stageflow.graph.cost.calls import Calls
from stageflow.graph.cost.roads import Roads, TooDeep, TooTangled
from stageflow.graph.cost.span import FREE, Span
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.phrases import Phrase
from stageflow.policy import Limits

BLOCKS: Final = (AgentNode, MapNode, ParallelNode, SubpipelineNode, TryNode)
_MOST_STEPS: Final = 2**64
_STEP: Final = Span(1, 0)


class _FewestSteps:
    """Counts only what no run can avoid: one attempt at each node, and no pass of a map."""

    def attempt(self, graph: Graph, node: Node) -> tuple[Span, Span]:
        return _STEP, _STEP

    def attempts(self, node: Node) -> int:
        return 1

    def passes(self, graph: Graph, node: MapNode, each: Span, in_budget: bool) -> Span:
        return FREE

    def budget(self, node: TryNode | AgentNode) -> None:
        return None

    def recursion(self, graph: Graph, node: Node) -> Span:
        return FREE


def check_reach(root: Graph, limits: Limits, report: Report) -> None:
    """For a graph whose links and blocks are sound."""
    calls = Calls(root)
    _check_depth(calls, limits, report)
    allowed = limits.counters.get("steps")
    if not (
        _may_nest_too_deep(calls) or (allowed is not None and _generous_steps(calls) > allowed)
    ):
        return  # following every road would double the cost of checking
    try:
        run = Roads(root, _FewestSteps()).finished_run()
    except TooDeep as deep:
        report.add(deep.graph.locate(deep.node), TOO_DEEP)
    except (TooTangled, NestingError):
        pass  # a miss is safe: the run enforces both
    else:
        if run is not None and allowed is not None and run.least > allowed:
            report.add(
                root.place.at("nodes"), Phrase("steps_exceeded", steps=run.least, limit=allowed)
            )


def _may_nest_too_deep(calls: Calls) -> bool:
    """Of the blocks that are open at once, each but the innermost holds another."""
    holders = 0
    for graph in calls.graphs:
        blocks = {node.id for kind in BLOCKS for node in graph.of_type(kind)}
        holders += len(graph.of_type(ParallelNode)) + len(graph.of_type(SubpipelineNode))
        holders += sum(
            not blocks.isdisjoint(graph.region(n.id, n.body)) for n in graph.of_type(MapNode)
        )
        for node in graph.of_type(TryNode):
            starts = [node.body, *(handler.next for handler in node.except_ if handler.next)]
            holders += any(not blocks.isdisjoint(graph.region(node.id, at)) for at in starts)
    return holders >= MAX_NESTING


def _generous_steps(calls: Calls) -> int:
    """More than the shortest way takes, unless nested blocks share nodes. A miss is safe."""
    steps: dict[Graph, int] = {}
    for graph in calls.graphs:
        called = (graph.find_subpipeline(n.subpipeline_id) for n in graph.of_type(SubpipelineNode))
        once = len(graph.nodes) + sum(steps.get(callee, 0) for callee in called if callee)
        branches = sum(len(fan.branches) for fan in graph.of_type(ParallelNode))
        # Each branch may pass every node, and so may a body and then its handler.
        steps[graph] = min(2 * once * (1 + branches), _MOST_STEPS)
    return steps[calls.root]


def _check_depth(calls: Calls, limits: Limits, report: Report) -> None:
    allowed = limits.gauges.get("depth")
    if allowed is not None and len(chain := calls.deepest()) > allowed:
        graph, call = chain[0]
        text = Phrase("depth_exceeded", depth=len(chain), limit=allowed)
        report.add(graph.locate(call, "subpipeline_id"), text, label="")
