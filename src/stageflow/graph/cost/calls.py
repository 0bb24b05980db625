"""Which subpipelines a run can reach, and how deep."""

from stageflow.document import SubpipelineNode
from stageflow.graph.graph import Graph
from stageflow.graph.walks import depth_first


class Calls:
    def __init__(self, root: Graph) -> None:
        self.root = root
        self.callees = {graph: _callees(graph) for graph in root.family()}
        """For each graph, those that it calls, and a node that calls each."""
        self.graphs = depth_first([root], self.callees).order
        """Those that a run can reach, callees first."""

    def deepest(self) -> list[tuple[Graph, SubpipelineNode]]:
        """The calls of the longest chain of subpipelines in which none comes twice."""
        depth: dict[Graph, int] = {}
        following: dict[Graph, Graph] = {}
        for graph in self.graphs:
            # A callee that has no depth yet is a recursion, which only a run can measure.
            known = [callee for callee in self.callees[graph] if callee in depth]
            if known:
                following[graph] = max(known, key=depth.__getitem__)
            depth[graph] = depth[following[graph]] + 1 if known else 0
        chain, graph = [], self.root
        while graph in following:
            chain.append((graph, self.callees[graph][following[graph]]))
            graph = following[graph]
        return chain


def _callees(graph: Graph) -> dict[Graph, SubpipelineNode]:
    found: dict[Graph, SubpipelineNode] = {}
    for call in graph.of_type(SubpipelineNode):
        if call.id in graph.reachable and (callee := graph.find_subpipeline(call.subpipeline_id)):
            found.setdefault(callee, call)
    return found
