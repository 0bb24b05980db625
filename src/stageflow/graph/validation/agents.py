"""The rules about an agent that those for its turn and its tools, as nodes, do not cover."""

from stageflow.document import EXPRESSION, AgentNode, SubpipelineNode
from stageflow.document.agent import OUTPUTS
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.tools import MAX_PARAMETER_PARTS, are_too_large, parameters
from stageflow.graph.validation.work import PER_TYPE, Work, following
from stageflow.phrases import Phrase


class Agents:
    """Checks the graphs of one document, each in turn."""

    def __init__(self, report: Report, work: Work) -> None:
        self._report = report
        self._work = work
        self._too_large: dict[Graph, bool] = {}

    def check(self, graph: Graph) -> None:
        for parts in graph.agents:
            self._outputs(graph, parts.agent)
            for _, node in parts.tools:
                if isinstance(node, SubpipelineNode):
                    self._subpipeline(graph, node)

    def _outputs(self, graph: Graph, agent: AgentNode) -> None:
        for key in agent.outputs:
            place = graph.locate(agent, "outputs", key)
            if key == "data" and agent.schema is None:
                self._report.add(place, Phrase("unknown_output.data"))
            elif key not in OUTPUTS and not key.endswith(EXPRESSION):
                hint = self._report.suggest_among(
                    key, OUTPUTS, lambda names: Phrase("hint.outputs", choices=names)
                )
                self._report.add(place, Phrase("unknown_output.agent", output=key), hint)

    def _subpipeline(self, graph: Graph, node: SubpipelineNode) -> None:
        if (callee := graph.find_subpipeline(node.subpipeline_id)) is None:
            return
        if callee not in self._too_large:
            self._work.spend(following(callee) + PER_TYPE * len(callee.variable_types))
            self._too_large[callee] = are_too_large(parameters(callee).values())
        if self._too_large[callee]:
            self._report.add(
                graph.locate(node), Phrase("invalid_tool.types", limit=MAX_PARAMETER_PARTS)
            )
