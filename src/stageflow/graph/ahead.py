"""The nodes that a run which is under way can still reach."""

from collections.abc import Iterable

from stageflow.document import AgentNode, SubpipelineNode
from stageflow.graph.graph import Graph


def nodes_ahead(starts: Iterable[tuple[Graph, str]]) -> dict[Graph, set[str]]:
    """The ids of `starts`, and of all that they lead to or call."""
    reached: dict[Graph, set[str]] = {}
    pending = list(starts)
    while pending:
        graph, name = pending.pop()
        if name in graph.nodes and name not in reached.setdefault(graph, set()):
            reached[graph].add(name)
            pending += [(graph, target) for target in graph.successors[name]]
            node = graph.nodes[name]
            for part in graph.parts_of(node).nodes() if isinstance(node, AgentNode) else (node,):
                if isinstance(part, SubpipelineNode) and (
                    callee := graph.find_subpipeline(part.subpipeline_id)
                ):
                    pending.append((callee, callee.start))
    return reached
