"""Judging a stored run by what lies ahead of it alone."""

import re
from collections.abc import Iterator
from typing import Final
from urllib.parse import unquote

from stageflow.document import ParallelNode, SubpipelineNode, TryNode
from stageflow.exceptions import PipelineValidationError
from stageflow.graph import Graph, Pipeline
from stageflow.policy import Policy
from stageflow.runtime.replay.records import StoredRun

_THE_HOSTS: Final = frozenset({"unknown_stage", "unknown_output", "cycle_not_allowed"})
"""What a host can put right. The graph cannot be changed, so its own faults wait to be reached."""


def require_way_ahead(pipeline: Pipeline, policy: Policy, stored: StoredRun) -> None:
    """Refuse a waiting run that this host cannot see through. Any other is judged node by node."""
    paths = [*stored.timers, *(asked.visit.path for asked in stored.requests.values())]
    routes = {re.sub(r"[\[#@][^/]*", "", path) for path in paths if stored.status == "waiting"}
    ahead = [start for route in routes for start in _next_along(pipeline.root, route)]
    try:
        pipeline.require_resumable(policy, ahead=ahead)
    except PipelineValidationError as error:
        pipeline.require_resumable(policy)
        if refused := [problem for problem in error.problems if problem.code in _THE_HOSTS]:
            raise PipelineValidationError(refused) from None


def _next_along(graph: Graph, route: str) -> Iterator[tuple[Graph, str]]:
    """Where a run can go from the nodes, one inside the other, that `route` names."""
    for name in route.split("/"):
        if (node := graph.nodes.get(unquote(name))) is None:  # a call that a node makes
            return
        is_entered = isinstance(node, (TryNode, ParallelNode)) and not node.retry
        for (field, *_), target in node.links():
            if target is not None and not (is_entered and field in ("body", "branches")):
                yield graph, target
        if isinstance(node, SubpipelineNode):
            graph = graph.subpipeline(node.subpipeline_id)
            if node.retry:
                yield graph, graph.start
