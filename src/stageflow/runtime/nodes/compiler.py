"""From a checked document to nodes that are ready to run. Done once for each pipeline."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, Final

from stageflow import document
from stageflow.graph import Pipeline
from stageflow.graph.ceilings import MAX_TRIAL_STEPS
from stageflow.graph.graph import Graph
from stageflow.policy import Policy
from stageflow.runtime.core.road import TURNING_AGAIN
from stageflow.runtime.core.visits import Kind
from stageflow.runtime.nodes import (
    agent,
    choice,
    each,
    entry,
    guard,
    parallel,
    sleep,
    stage,
    subpipeline,
    terminal,
    wait,
)
from stageflow.runtime.nodes.base import Callees, CompiledGraph, GraphNode
from stageflow.runtime.nodes.retry import Retrying
from stageflow.stages.registry import generation

NODES: Final[dict[type[document.Node], type[GraphNode]]] = {
    document.EntryNode: entry.EntryNode,
    document.StageNode: stage.StageNode,
    document.ConditionNode: choice.ConditionNode,
    document.SwitchNode: choice.SwitchNode,
    document.TerminalNode: terminal.TerminalNode,
    document.ParallelNode: parallel.ParallelNode,
    document.MapNode: each.MapNode,
    document.TryNode: guard.TryNode,
    document.SubpipelineNode: subpipeline.SubpipelineNode,
    document.SleepNode: sleep.SleepNode,
    document.WaitNode: wait.WaitNode,
    document.AgentNode: agent.AgentNode,
}


class CompiledPipeline:
    def __init__(self, root: Graph) -> None:
        self.generation = generation()
        self.graphs: dict[document.Path, CompiledGraph] = {}
        stages = Callees()
        for source in root.family():
            graph = self.graphs[source.place.path] = CompiledGraph(source, self.graphs, stages)
            for spec in source.nodes.values():
                node = NODES[type(spec)](spec, graph)
                graph.nodes[spec.id] = Retrying(spec, node) if spec.retry else node
        self.main = self.graphs[root.place.path]
        self._kinds: set[Kind] = set()
        self._is_cyclic = any(graph.source.cyclic for graph in self.graphs.values())
        for graph in self.graphs.values():
            for id, node in graph.nodes.items():
                node.link(graph.source.nodes[id])
                self._kinds.update(node.kinds())

    def refusals(self, policy: Policy) -> dict[Kind, str]:
        """What the gate is to say to each kind of node here that `policy` does not allow."""
        refusals = {}
        if policy.stages is not None or policy.node_types is not None:
            refusals = {kind: refusal for kind in self._kinds if (refusal := policy.refusal(*kind))}
        if self._is_cyclic and not policy.allow_cycles:
            refusals[TURNING_AGAIN] = "a cycle is not allowed by the policy"
        return refusals


def compiled(pipeline: Pipeline) -> CompiledPipeline:
    known: CompiledPipeline | None = pipeline.compiled
    if known is None or known.generation != generation():
        known = pipeline.compiled = CompiledPipeline(pipeline.root)
    return known


def check_starting_frame(pipeline: Pipeline, variables: Mapping[str, Any]) -> None:
    """Raise the `TypeCheckError` that a run would start with, if a short trial finds one."""
    steps = compiled(pipeline).main.examine(variables, "the starting frame")
    list(islice(steps, MAX_TRIAL_STEPS))
