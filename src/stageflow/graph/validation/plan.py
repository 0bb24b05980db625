"""What a policy refuses in a node: its type, its stage, its model, its retries and its sleep."""

from math import inf

from stageflow.document import (
    NODE_CLASSES,
    Node,
    SleepNode,
    StageNode,
    live_retriers,
    most_attempts,
)
from stageflow.document.agent import AgentParts
from stageflow.graph.catalog import Catalog
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.phrases import Phrase
from stageflow.policy import Limits


def check_plan(graph: Graph, catalog: Catalog, report: Report) -> None:
    policy = catalog.policy
    kinds = {k for k, cls in NODE_CLASSES.items() if graph.of_type(cls) and policy.refusal(k)}
    named = {node.stage for node in graph.of_type(StageNode)}
    stages = {name for name in named if not policy.allows_stage(name)}
    for node in graph.document.nodes if kinds or stages else ():
        if node.type in kinds:
            _refuse_type(graph, node, report)
        elif isinstance(node, StageNode) and node.stage in stages:
            _refuse_stage(graph, node, catalog, report)
    for parts in graph.agents if policy.allows_node_type("agent") else ():
        _check_agent(graph, parts, catalog, report)
    if policy.models is not None:
        for node in graph.of_type(StageNode):
            _check_model(graph, node, catalog, report)
    for node in graph.document.nodes:
        if node.retry:
            _check_retry(graph, node, policy.limits, report)
    for sleep in graph.of_type(SleepNode):
        if policy.limits.sleep_refusal(seconds := sleep.seconds() or 0):
            text = Phrase("sleep_exceeded", seconds=seconds, limit=policy.limits.max_sleep_seconds)
            report.add(graph.locate(sleep, "for"), text)


def _check_agent(graph: Graph, parts: AgentParts, catalog: Catalog, report: Report) -> None:
    policy = catalog.policy
    for node in parts.nodes():
        if not isinstance(node, StageNode):
            if not policy.allows_node_type(node.type):
                _refuse_type(graph, node, report)
        elif not policy.allows_stage(node.stage):
            _refuse_stage(graph, node, catalog, report)
    if parts.turn.retry:
        _check_retry(graph, parts.turn, policy.limits, report)


def _refuse_type(graph: Graph, node: Node, report: Report) -> None:
    report.add(graph.locate(node, "type"), Phrase("node_type_not_allowed", type=node.type))


def _refuse_stage(graph: Graph, node: StageNode, catalog: Catalog, report: Report) -> None:
    text = Phrase("stage_not_allowed", stage=node.stage)
    report.add(graph.locate(node, "stage"), text, report.suggest(node.stage, catalog.names))


def _check_model(graph: Graph, node: StageNode, catalog: Catalog, report: Report) -> None:
    if (choice := catalog[node.stage].model_choice) is None:
        return
    name = node.bindings()[0].get(choice.argument)
    if isinstance(name, str) and catalog.policy.model_refusal(name):
        place = graph.locate(node, "arguments", "const", choice.argument)
        hint = report.suggest(name, sorted(catalog.policy.models or ()))
        report.add(place, Phrase("model_not_allowed", model=name), hint)


def _check_retry(graph: Graph, node: Node, limits: Limits, report: Report) -> None:
    retriers, asked = live_retriers(node), most_attempts(node)
    if limits.max_retries is not None and asked > max(limits.max_retries, 1):
        path = ("retry", 0, "max_attempts") if len(retriers) == 1 else ("retry",)
        text = Phrase("retry_attempts_exceeded", attempts=asked, limit=limits.max_retries)
        report.add(graph.locate(node, *path), text)
    pauses = [r.pause(r.max_attempts - 1) if r.max_attempts > 1 else 0 for r in retriers]
    longest, allowed = max(pauses), limits.max_delay_seconds
    if allowed is not None and longest > allowed:
        if longest == inf:
            text = Phrase("retry_delay_exceeded.unbounded", limit=allowed)
        else:
            text = Phrase("retry_delay_exceeded", seconds=longest, limit=allowed)
        report.add(graph.locate(node, "retry", pauses.index(longest)), text)
