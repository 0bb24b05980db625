"""Validation: every rule, over a pipeline and all of its subpipelines."""

from stageflow.document import StageNode
from stageflow.exceptions import Problem
from stageflow.graph.catalog import Catalog
from stageflow.graph.ceilings import MAX_TRIAL_STEPS
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.calls import check_call
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.graph.validation.declared import check_types
from stageflow.graph.validation.plan import check_plan
from stageflow.graph.validation.reach import check_reach
from stageflow.graph.validation.structure import check_cycles, check_structure
from stageflow.graph.validation.warnings import add_warnings
from stageflow.policy import Limits, Policy

_NO_LIMITS = Limits()


def find_problems(root: Graph, policy: Policy, *, plan: bool, warnings: bool) -> list[Problem]:
    """What makes the graph unfit to run; with `plan`, what the policy refuses too."""
    report, catalog = Report(), Catalog(policy)
    flows = [Dataflow(graph, report) for graph in root.family()]
    for flow in flows:
        check_structure(flow.graph, report)
    sound, turns = not report.problems, iter(range(MAX_TRIAL_STEPS))
    for flow in flows:
        graph = flow.graph
        flow.check()
        for node in graph.of_type(StageNode):
            check_call(graph, node, catalog, report)
        check_types(graph, catalog, report, turns)
        if not policy.allow_cycles:
            check_cycles(graph, report)
        if plan:
            check_plan(graph, catalog, report)
    if sound:
        check_reach(root, policy.limits if plan else _NO_LIMITS, report)
    if warnings and not report.full:
        add_warnings(flows, catalog, report)
    return report.problems
