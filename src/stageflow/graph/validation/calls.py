"""The rules about a call of a stage: that the host has it, and that the node keeps to its spec."""

from stageflow.document import EXPRESSION, StageNode
from stageflow.graph.catalog import Catalog
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report, quote


def check_call(graph: Graph, node: StageNode, catalog: Catalog, report: Report) -> None:
    listed = catalog[node.stage]
    if listed.missing:
        text = f"stage {quote(node.stage)} not found in registry"
        hint = report.suggest(node.stage, catalog.names)
        report.add("unknown_stage", graph.locate(node, "stage"), text, hint)
    if listed.outputs is not None:
        for key in node.outputs:
            if key not in listed.outputs and not key.endswith(EXPRESSION):
                text = f"stage {quote(node.stage)} has no output {quote(key)}"
                hint = report.suggest(key, listed.outputs)
                report.add("unknown_output", graph.locate(node, "outputs", key), text, hint)
