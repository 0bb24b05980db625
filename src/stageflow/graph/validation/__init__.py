"""Validation: every rule, over a pipeline and all of its subpipelines."""

from stageflow.exceptions import Problem
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.catalog import Catalog
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.graph.validation.declared import check_types
from stageflow.graph.validation.plan import check_plan
from stageflow.graph.validation.structure import check_cycles, check_structure
from stageflow.policy import Policy


def find_problems(root: Graph, policy: Policy, *, plan: bool, warnings: bool) -> list[Problem]:
    """What makes the graph unfit to run; with `plan`, what the policy refuses too."""
    report, catalog = Report(), Catalog(policy)
    for graph in root.family():
        check_structure(graph, report)
        Dataflow(graph, catalog, report).check()
        check_types(graph, catalog, report)
        if not policy.allow_cycles:
            check_cycles(graph, report)
        if plan:
            check_plan(graph, catalog, report)
    return report.problems
