"""Judging a stored run by what lies ahead of it alone."""

import re
from collections.abc import Iterator
from typing import Final
from urllib.parse import unquote

from stageflow.document import AgentNode, ParallelNode, SubpipelineNode, TryNode
from stageflow.exceptions import PipelineValidationError, Problem
from stageflow.graph import Graph, Pipeline
from stageflow.graph.ahead import nodes_ahead
from stageflow.graph.validation import find_problems
from stageflow.policy import Policy
from stageflow.runtime.replay.records import StoredRun

_THE_HOSTS: Final = re.compile(r"unknown_stage|unknown_output|.*_not_allowed|.*_exceeded")
"""What a host can put right. The graph cannot be changed, so its own faults wait to be reached."""


def require_way_ahead(pipeline: Pipeline, policy: Policy, stored: StoredRun, plan: bool) -> None:
    """Refuse a run that this host cannot see through; with `plan`, under this policy.

    Only a waiting run is known to be past anything. Any other meets a missing stage at its node.
    """
    if not plan and pipeline.is_runnable(policy):
        return
    paths = [*stored.timers, *(asked.visit.path for asked in stored.requests.values())]
    routes = {re.sub(r"[\[#@][^/]*", "", path) for path in paths if stored.status == "waiting"}
    ahead = nodes_ahead(start for route in routes for start in _next_along(pipeline.root, route))
    places = {(graph.place.pointer, id) for graph, ids in ahead.items() for id in ids}

    def is_ahead(problem: Problem) -> bool:
        if not routes:
            return not problem.code.startswith("unknown")
        return (problem.pointer.rpartition("/nodes/")[0], problem.node) in places

    problems = find_problems(pipeline.root, policy, plan=plan, ahead=ahead)
    if refused := [p for p in problems if _THE_HOSTS.fullmatch(p.code) and is_ahead(p)]:
        raise PipelineValidationError(refused)


def _next_along(graph: Graph, route: str) -> Iterator[tuple[Graph, str]]:
    """Where a run can go from the nodes, one inside the other, that `route` names."""
    for name in route.split("/"):
        if (node := graph.nodes.get(unquote(name))) is None:  # a call that a node makes
            return
        if isinstance(node, AgentNode):  # its next turn may call any of its tools
            yield graph, node.id
            return
        is_entered = isinstance(node, (TryNode, ParallelNode)) and not node.retry
        for (field, *_), target in node.links():
            if target is not None and not (is_entered and field in ("body", "branches")):
                yield graph, target
        if isinstance(node, SubpipelineNode):
            graph = graph.subpipeline(node.subpipeline_id)
            if node.retry:
                yield graph, graph.start
