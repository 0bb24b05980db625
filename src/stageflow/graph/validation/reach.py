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
    blocks = sum(len(graph.of_type(kind)) for graph in calls.graphs for kind in BLOCKS)
    allowed = limits.counters.get("steps")
    # Without blocks, the shortest way passes no node twice.
    steps_in_doubt = allowed is not None and (blocks or len(root.nodes) > allowed)
    if blocks <= MAX_NESTING and not steps_in_doubt:
        return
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


def _check_depth(calls: Calls, limits: Limits, report: Report) -> None:
    allowed = limits.gauges.get("depth")
    if allowed is not None and len(chain := calls.deepest()) > allowed:
        graph, call = chain[0]
        text = Phrase("depth_exceeded", depth=len(chain), limit=allowed)
        report.add(graph.locate(call, "subpipeline_id"), text, label="")
