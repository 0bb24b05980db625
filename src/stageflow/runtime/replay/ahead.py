"""Judging a stored run by what lies ahead of it alone."""

import re
from collections.abc import Iterator
from typing import Final
from urllib.parse import unquote

from stageflow.document import AgentNode, MapNode, ParallelNode, SubpipelineNode, TryNode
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

    A run that does not wait meets a missing stage at its node. One that crashed may be anywhere.
    """
    if not plan and pipeline.is_runnable(policy):
        return
    waits = stored.status == "waiting"
    paths = [*stored.timers, *(asked.visit.path for asked in stored.requests.values())]
    if not waits:
        paths = [stored.ended_at] if stored.ended_at else []
    ahead = _ahead_of(pipeline, paths, waits, is_passed=waits)
    places = _places(ahead)

    def is_ahead(problem: Problem) -> bool:
        if not waits and problem.code.startswith("unknown"):
            return False
        return not paths or _place_of(problem) in places

    problems = find_problems(pipeline.root, policy, plan=plan, ahead=ahead)
    if refused := [p for p in problems if _THE_HOSTS.fullmatch(p.code) and is_ahead(p)]:
        raise PipelineValidationError(refused)


def those_ahead(
    problems: list[Problem], pipeline: Pipeline, stored: StoredRun, reached: str | None
) -> list[Problem]:
    """The problems at the nodes that a run which does not wait may yet come to.

    `reached` is the path of any visit that it is known to have come to.
    """
    if stored.status == "failed":
        stored.forget_failure()
    passed = [
        path
        for (path, part), (form, _) in stored.results.items()
        if part == "stage" and form != "failure"
    ]
    # All that is ahead of the run is ahead of each place where it has been.
    for paths, is_passed in ((passed[-1:], True), ([reached] if reached else [], False)):
        if paths:
            places = _places(_ahead_of(pipeline, paths, False, is_passed))
            problems = [problem for problem in problems if _place_of(problem) in places]
    return problems


def _ahead_of(
    pipeline: Pipeline, paths: list[str], waits: bool, is_passed: bool
) -> dict[Graph, set[str]]:
    routes = {re.sub(r"[\[#@][^/]*", "", path) for path in paths}
    return nodes_ahead(
        at for route in routes for at in _next_along(pipeline.root, route, waits, is_passed)
    )


def _places(ahead: dict[Graph, set[str]]) -> set[tuple[str, str | None]]:
    return {(graph.place.pointer, id) for graph, ids in ahead.items() for id in ids}


def _place_of(problem: Problem) -> tuple[str, str | None]:
    return problem.pointer.rpartition("/nodes/")[0], problem.node


def _next_along(
    graph: Graph, route: str, waits: bool, is_passed: bool
) -> Iterator[tuple[Graph, str]]:
    """Where a run can go from the nodes, one inside the other, that `route` names.

    The last of them has yet to run unless it `is_passed`. Unless the run `waits`, other branches
    may be anywhere.
    """
    names = route.split("/")
    for depth, name in enumerate(names, 1):
        if (node := graph.nodes.get(unquote(name))) is None:  # a call that a node makes
            return
        # An agent's next turn may call any of its tools.
        if isinstance(node, AgentNode) or (depth == len(names) and not is_passed):
            yield graph, node.id
            return
        if isinstance(node, MapNode):  # it may have passes to come
            yield graph, node.id
        is_entered = isinstance(node, (TryNode, ParallelNode) if waits else TryNode)
        is_entered = is_entered and not node.retry
        for (field, *_), target in node.links():
            if target is not None and not (is_entered and field in ("body", "branches")):
                yield graph, target
        if isinstance(node, SubpipelineNode):
            graph = graph.subpipeline(node.subpipeline_id)
            if node.retry:
                yield graph, graph.start
