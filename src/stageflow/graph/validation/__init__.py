"""Validation: every rule, over a pipeline and all of its subpipelines."""

from collections.abc import Mapping, Set
from contextlib import suppress
from math import inf

from stageflow.exceptions import Problem
from stageflow.graph.catalog import Catalog
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.agents import Agents
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.graph.validation.declared import check_types
from stageflow.graph.validation.failures import Failures
from stageflow.graph.validation.plan import check_plan
from stageflow.graph.validation.reach import check_reach
from stageflow.graph.validation.structure import check_cycles, check_structure
from stageflow.graph.validation.warnings import add_warnings
from stageflow.graph.validation.work import MAX_WORK, OutOfWork, Work, following
from stageflow.phrases import Phrase
from stageflow.policy import Limits, Policy

_NO_LIMITS = Limits()


def find_problems(
    root: Graph,
    policy: Policy,
    *,
    plan: bool,
    warnings: bool = False,
    ahead: Mapping[Graph, Set[str]] | None = None,
) -> list[Problem]:
    """What makes the graph unfit to run; with `plan`, what the policy refuses too.

    `ahead` is for a run that is under way, and has the ids of the nodes that it can still reach.
    No other node is refused for failing when reached, and the work has no bound.
    """
    report, catalog = Report(), Catalog(policy)
    work = Work(MAX_WORK if ahead is None else inf)
    flows = [Dataflow(graph, report, work) for graph in root.family()]
    failures, agents = Failures(catalog, report, work), Agents(report, work)
    try:
        for flow in flows:
            work.spend(following(flow.graph))
            check_structure(flow.graph, report)
        sound = not report.problems
        for flow in flows:
            graph = flow.graph
            flow.check()
            typed = check_types(graph, report, work)
            failures.check(flow, None if ahead is None else ahead.get(graph, set()), typed=typed)
            agents.check(graph)
            if not policy.allow_cycles:
                check_cycles(graph, report)
            if plan:
                check_plan(graph, catalog, report)
    except OutOfWork:
        report.add(root.place, Phrase("too_large"), Phrase("hint.split"))
        return report.problems
    if sound:
        check_reach(root, policy.limits if plan else _NO_LIMITS, report)
    if warnings and not report.full:
        with suppress(OutOfWork):  # warnings never change the verdict
            add_warnings(flows, failures, Work(MAX_WORK // 2))
    return report.problems
