"""What is probably a mistake, but may run."""

from collections import defaultdict

from stageflow.document import EXPRESSION, Node, Path, StageNode, SubpipelineNode, WaitNode
from stageflow.graph.catalog import Catalog
from stageflow.graph.cost.known import Known
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report, dotted, quote
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.stages.spec import StageSpec


def add_warnings(flows: list[Dataflow], catalog: Catalog, report: Report) -> None:
    inputs = _inputs([flow.graph for flow in flows])
    known = Known(catalog)
    for flow in flows:
        graph = flow.graph
        if graph.name is not None and graph not in inputs:
            report.warn("unused_subpipeline", graph.place, "no node calls this subpipeline")
        _unreachable(graph, report)
        _unwritten(flow, inputs.get(graph, set()), report)
        _unknown_names(flow, report)
        _untyped_answers(flow, report)
        for node in graph.of_type(StageNode):
            if not report.full and (spec := catalog[node.stage].spec):
                _arguments(graph, node, spec, report)
                _reservation(graph, node, known, report)


def _inputs(graphs: list[Graph]) -> dict[Graph, set[str]]:
    """Each subpipeline that is called, and the variables that any caller gives it."""
    inputs: dict[Graph, set[str]] = defaultdict(set)
    for graph in graphs:
        for call in graph.of_type(SubpipelineNode):
            if callee := graph.find_subpipeline(call.subpipeline_id):
                inputs[callee].update(call.inputs)
    return inputs


def _unreachable(graph: Graph, report: Report) -> None:
    for node in graph.document.nodes if graph.reachable else ():
        if node.id not in graph.reachable and not report.full:
            report.warn("unreachable_node", graph.locate(node), "no road leads to this node")


def _unwritten(flow: Dataflow, inputs: set[str], report: Report) -> None:
    graph = flow.graph
    read: dict[str, tuple[Node, Path]] = dict(flow.read)
    for node, path, program, *_ in flow.expressions:
        for name in sorted(program.fields("vars") or ()):
            read.setdefault(name, (node, path))
    # Declaring a variable of the main graph says that the host supplies it.
    given = inputs if graph.name else graph.variable_types.keys()
    written = flow.written.union(given)
    advice = None if graph.name else "if the host supplies it, declare it under 'variables'"
    for name, (node, path) in read.items():
        if name not in written and not report.full:
            text = f"nothing writes the variable {quote(name)}"
            hint = report.suggest(name, written) or advice
            report.warn("unwritten_variable", graph.locate(node, *path), text, hint)


def _unknown_names(flow: Dataflow, report: Report) -> None:
    for node, path, program, *_ in flow.expressions:
        names = program.names - ({"vars", "output"} if path[0] == "outputs" else {"vars"})
        for kind, unknown in (("name", names), ("function", program.unknown_functions)):
            if unknown:
                name = min(unknown)
                hint = f"did you mean {quote('vars.' + name)}?" if kind == "name" else None
                text = f"unknown {kind} {quote(name)}"
                place, label = flow.graph.locate(node, *path), dotted(path, node.id)
                report.add(f"unknown_{kind}", place, text, hint, severity="warning", label=label)


def _untyped_answers(flow: Dataflow, report: Report) -> None:
    """With no type, an answer of "yes" is taken, and then fails the run for good."""
    graph = flow.graph
    tests = {
        program.source.lstrip("! ").rstrip()
        for _, path, program, *_ in flow.expressions
        if path[0] in ("condition", "cases")
    }
    for node in graph.of_type(WaitNode):
        for field, name in node.outputs.items():
            if f"vars.{name}" in tests and name not in graph.document.variables:
                text = f"{quote(name)} is used as a condition, and an answer may give it any value"
                hint = "declare it as 'bool' under 'variables'"
                report.warn("untyped_answer", graph.locate(node, "outputs", field), text, hint)


def _arguments(graph: Graph, node: StageNode, spec: StageSpec, report: Report) -> None:
    given: dict[str, Path] = {}
    for section, keys in (("const", node.arguments.const), ("vars", node.arguments.vars)):
        for index, key in enumerate(keys):
            step = key if isinstance(keys, dict) else index
            given[key.removesuffix(EXPRESSION)] = ("arguments", section, step)
    for name, path in given.items():
        if spec.arguments is not None and spec.arguments.keys().isdisjoint((name, "*")):
            text = f"stage {quote(node.stage)} has no argument {quote(name)}"
            hint = report.suggest(name, spec.arguments)
            report.warn("unknown_argument", graph.locate(node, *path), text, hint)
    for name in sorted(spec.required.difference(given)):
        text = f"stage {quote(node.stage)} requires the argument {quote(name)}"
        report.warn("missing_argument", graph.locate(node, "arguments"), text)


def _reservation(graph: Graph, node: StageNode, known: Known, report: Report) -> None:
    counters = known.catalog.policy.limits.counters
    for meter, amount in known.reservation(graph, node).items() if counters else ():
        if amount is not None and meter in counters and amount > counters[meter]:
            text = f"reserves {amount} {meter}, and the policy allows {counters[meter]}"
            report.warn("reservation_exceeded", graph.locate(node), text)
