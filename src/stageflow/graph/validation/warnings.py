"""What is probably a mistake, but may run."""

from collections import defaultdict

from stageflow.document import Node, Path, SubpipelineNode, WaitNode
from stageflow.graph.catalog import Catalog
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.graph.validation.error_classes import ErrorClasses
from stageflow.graph.validation.failures import Failures
from stageflow.graph.validation.fields import check_fields
from stageflow.graph.validation.placeholders import check_placeholders
from stageflow.graph.validation.reservations import check_reservations
from stageflow.graph.validation.work import Work
from stageflow.metering.meters import ENGINE_NAMES
from stageflow.phrases import Phrase
from stageflow.wording import dotted

_MODEL_METERS = ("_input_tokens", "_cached_tokens", "_output_tokens")


def add_warnings(flows: list[Dataflow], failures: Failures, work: Work) -> None:
    catalog, report, known = failures.catalog, failures.report, failures.known
    is_valid = not report.problems
    inputs = _inputs([flow.graph for flow in flows])
    error_classes = ErrorClasses(catalog, report)
    for flow in flows:
        graph = flow.graph
        if graph.name is not None and graph not in inputs:
            report.warn(graph.place, Phrase("unused_subpipeline"))
        _unreachable(graph, report)
        _unwritten(flow, inputs.get(graph, set()), report)
        _doubtful_expressions(flow, failures)
        _untyped_answers(flow, report)
        error_classes.check(flow)
        _unknown_meters(flow, catalog, report)
    for flow in flows:
        check_fields(flow, catalog, report, work)
        check_placeholders(flow, report, work)
    check_reservations(flows[0].graph, known, report, work, together=is_valid)


def _inputs(graphs: list[Graph]) -> dict[Graph, set[str]]:
    """Each subpipeline that is called, and the variables that any caller gives it."""
    inputs: dict[Graph, set[str]] = defaultdict(set)
    for graph in graphs:
        for call in graph.of_type(SubpipelineNode):
            if callee := graph.find_subpipeline(call.subpipeline_id):
                inputs[callee].update(call.inputs)
        for tool in (tool for parts in graph.agents for tool, _ in parts.tools):
            if callee := graph.find_subpipeline(tool.subpipeline or ""):
                inputs[callee].update(callee.variable_types, *tool.bindings())
    return inputs


def _unreachable(graph: Graph, report: Report) -> None:
    for node in graph.document.nodes if graph.reachable else ():
        if node.id not in graph.reachable and not report.full:
            report.warn(graph.locate(node), Phrase("unreachable_node"))


def _unwritten(flow: Dataflow, inputs: set[str], report: Report) -> None:
    graph = flow.graph
    read: dict[str, tuple[Node, Path]] = dict(flow.read)
    firsts = {expression.program.source: expression for expression in reversed(flow.expressions)}
    for node, path, program, *_ in reversed(firsts.values()):
        for name in sorted(program.fields("vars") or ()):
            read.setdefault(name, (node, path))
    # Declaring a variable of the main graph says that the host supplies it.
    given = inputs if graph.name else graph.variable_types.keys()
    written = {*flow.written, *given}
    advice = None if graph.name else Phrase("hint.declare")
    for name, (node, path) in read.items():
        if name not in written and not report.full:
            text = Phrase("unwritten_variable", variable=name)
            hint = report.suggest(name, written) or advice
            report.warn(graph.locate(node, *path), text, hint)


def _doubtful_expressions(flow: Dataflow, failures: Failures) -> None:
    for expression in flow.expressions:
        failures.report_mistakes(flow.graph, expression, certain=False)
        node, path, program, *_ = expression
        # No error, since `1 / 0` is how an expression fails on purpose.
        if (why := failures.known.errors.get(program.source)) and not failures.explains(expression):
            text = Phrase("failing_expression", field=dotted(path), error=why)
            failures.report.warn(flow.graph.locate(node, *path), text)


def _unknown_meters(flow: Dataflow, catalog: Catalog, report: Report) -> None:
    """No error, since a stage may charge a meter that nothing declares."""
    for node, path, meter in flow.bounded:
        known = catalog.meters | catalog.policy.limits.prices.keys()
        # A named model's meters are reserved only once a run has the model.
        is_of_model = "tokens" in known and meter.endswith(_MODEL_METERS)
        if report.full or is_of_model or meter in known or meter in ENGINE_NAMES:
            continue
        hint = report.suggest(meter, known) or Phrase("hint.cost")
        report.warn(flow.graph.locate(node, *path), Phrase("unknown_meter", meter=meter), hint)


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
                text, hint = Phrase("untyped_answer", variable=name), Phrase("hint.declare_bool")
                report.warn(graph.locate(node, "outputs", field), text, hint)
