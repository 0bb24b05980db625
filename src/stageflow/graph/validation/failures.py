"""The rules about nodes that are certain to fail when a run reaches them.

A run would pay for every stage before such a node, so each is an error.
"""

from collections.abc import Set
from heapq import nlargest
from operator import attrgetter
from typing import Any

from stageflow import cel
from stageflow.document import (
    EXPRESSION,
    EntryNode,
    Node,
    Path,
    StageNode,
    SubpipelineNode,
    TerminalNode,
)
from stageflow.graph.catalog import Catalog
from stageflow.graph.cost.known import Known
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report, Severity
from stageflow.graph.validation.dataflow import Dataflow, Expression
from stageflow.graph.validation.work import Literals, Work, compiling
from stageflow.stages.spec import StageSpec
from stageflow.typesystem import Type
from stageflow.values import MISSING, type_name
from stageflow.wording import clip, dotted, quote


class Failures:
    """Checks the graphs of one document, each in turn."""

    _graph: Graph
    _types: dict[str, Type]

    def __init__(self, catalog: Catalog, report: Report, work: Work) -> None:
        self.catalog = catalog
        self.report = report
        self.known = Known(catalog)
        self._work = work
        self._literals = Literals()
        self._mistakes: dict[tuple[str, bool], list[cel.Mistake]] = {}
        self._conflicts: dict[tuple[Type, Type], bool] = {}
        self._artifacts: dict[Graph, set[str]] = {}

    def check(self, flow: Dataflow, only: Set[str] | None, *, typed: bool) -> None:
        """Check the nodes whose ids are in `only`, or all. `typed`: the declarations are sound."""
        self._graph = graph = flow.graph
        self._types = graph.variable_types if typed else {}
        for node in graph.document.nodes:
            if only is not None and node.id not in only:
                continue
            if type(node) is StageNode:
                self._stage(node)
            elif type(node) is SubpipelineNode:
                self._subpipeline(node)
            elif type(node) is EntryNode:
                for name, value in node.variables.items():
                    self._assign(node, ("variables", name), name, value)
            if self._types:
                self._copies(node)
        for expression in flow.expressions:
            if only is None or expression.node.id in only:
                self._expression(expression)

    def report_mistakes(self, graph: Graph, expression: Expression, *, certain: bool) -> None:
        """An expression's certain mistakes as errors, or the others as warnings."""
        node, path, program, _, sees_output = expression
        if (program.source, sees_output) not in self._mistakes:
            bound = {"vars", "output"} if sees_output else {"vars"}
            if not program.is_sound(bound):
                self._work.spend(2 * compiling(program))
            found = program.mistakes(bound)
            # The gravest few are enough, and a long expression may have thousands.
            self._mistakes[program.source, sees_output] = nlargest(3, found, attrgetter("certain"))
        for mistake in self._mistakes[program.source, sees_output]:
            if mistake.certain is not certain or self.report.full:
                continue
            code, text, hint = self._describe(mistake)
            place, label = graph.locate(node, *path), dotted(path, node.id)
            severity: Severity = "error" if certain else "warning"
            self.report.add(code, place, text, hint, severity=severity, label=label)

    def explains(self, expression: Expression) -> bool:
        """Whether `report_mistakes` has found any in it."""
        return bool(self._mistakes[expression.program.source, expression.sees_output])

    def _describe(self, mistake: cel.Mistake) -> tuple[str, str, str | None]:
        kind, name, _ = mistake
        if kind == "operand":
            return "type_mismatch", name, None
        if kind == "function":
            hint = self.report.suggest(name, cel.function_names())
        elif name == "output":
            hint = "only a node's 'outputs' can read it"
        else:
            hint = self.report.suggest(name, ("vars", "output", "true", "false", "null"))
            hint = hint or f"did you mean {quote('vars.' + name)}?"
        return f"unknown_{kind}", f"unknown {kind} {quote(name)}", hint

    def _expression(self, expression: Expression) -> None:
        self.report_mistakes(self._graph, expression, certain=True)
        node, path, program, wanted, _ = expression
        if program.names or (value := self.known.constant(program)) is MISSING:
            return
        if wanted is not None:
            is_stray_bool = type(value) is bool and bool not in wanted.classes
            if is_stray_bool or not isinstance(value, wanted.classes):
                text = f"must give {wanted.words}, not {type_name(value)}"
                place, label = self._graph.locate(node, *path), dotted(path, node.id)
                self.report.add("type_mismatch", place, text, label=label)
            return
        name = str(path[-1]).removesuffix(EXPRESSION)
        if path[0] in ("variables", "outputs"):
            self._assign(node, path, name, value)
        elif isinstance(node, StageNode) and (spec := self.catalog[node.stage].spec):
            self._pass(node, path, spec, name, value)

    def _stage(self, node: StageNode) -> None:
        listed = self.catalog[node.stage]
        if listed.missing:
            hint = self.report.suggest(node.stage, self.catalog.names)
            text = f"stage {quote(node.stage)} not found in registry"
            self._refuse("unknown_stage", node, ("stage",), text, hint)
        if (spec := listed.spec) is None:
            return
        if spec.arguments is not None:
            self._arguments(node, spec)
        for key, name in node.outputs.items():
            if listed.outputs is not None and key not in listed.outputs:
                if not key.endswith(EXPRESSION):
                    text = f"stage {quote(node.stage)} has no output {quote(key)}"
                    hint = self.report.suggest_among(key, listed.outputs, "outputs")
                    self._refuse("unknown_output", node, ("outputs", key), text, hint)
            elif name in self._types and (field := spec.gives.fields.get(key)):
                self._compare(node, ("outputs", key), name, field.admits, f"output {quote(key)}")

    def _arguments(self, node: StageNode, spec: StageSpec) -> None:
        fields, given = spec.takes.fields, set()
        constants, variables = node.arguments.const, node.arguments.vars
        for section, keys in (("vars", variables), ("const", constants)):
            for index, key in enumerate(keys):
                name = key.removesuffix(EXPRESSION)
                path = ("arguments", section, key if isinstance(keys, dict) else index)
                if name not in fields and "*" not in fields:
                    text = f"stage {quote(node.stage)} has no argument {quote(name)}"
                    hint = self.report.suggest_among(name, fields, "arguments")
                    self._refuse("unknown_argument", node, path, text, hint)
                elif name == key and section == "const":
                    self._pass(node, path, spec, name, constants[key])
                elif name == key and self._types and name in fields:
                    variable = variables[key] if isinstance(variables, dict) else key
                    what = f"argument {quote(name)}"
                    self._compare(node, path, variable, fields[name].admits, what)
                given.add(name)
        if not spec.required <= given:
            for name in sorted(spec.required - given):
                text = f"stage {quote(node.stage)} requires the argument {quote(name)}"
                self._refuse("missing_argument", node, ("arguments",), text)

    def _pass(self, node: StageNode, path: Path, spec: StageSpec, name: str, value: Any) -> None:
        """A value for an argument, which the document alone decides."""
        expected = spec.argument_type(name)
        if expected is None or not (mismatch := self._literals.mismatch(expected, value)):
            return
        if path[1] == "vars" or {name, name + EXPRESSION}.isdisjoint(node.arguments.vars):
            text = f"argument {quote(name)}{clip(mismatch, 300)}"
            self._refuse("type_mismatch", node, path, text)

    def _assign(self, node: Node, path: Path, name: str, value: Any) -> None:
        if name in self._types and (mismatch := self._literals.mismatch(self._types[name], value)):
            self._refuse("type_mismatch", node, path, f"vars.{clip(name)}{clip(mismatch, 300)}")

    def _copies(self, node: Node) -> None:
        for source, destination in node.expose.items():
            if source in self._types:
                what = f"expose copies vars.{clip(source)}, which"
                self._compare(node, ("expose", source), destination, self._types[source], what)

    def _compare(self, node: Node, path: Path, name: str, other: Type, what: str) -> None:
        declared = self._types.get(name)
        if declared is None:
            return
        if (declared, other) not in self._conflicts:
            self._work.spend(10)
            self._conflicts[declared, other] = declared.conflicts_with(other)
        if self._conflicts[declared, other]:
            text = f"{what} is {other}, but vars.{clip(name)} is declared {declared}"
            self._refuse("type_mismatch", node, path, text)

    def _subpipeline(self, node: SubpipelineNode) -> None:
        callee = self._graph.find_subpipeline(node.subpipeline_id)
        if callee is None or not node.artifact_outputs:
            return
        if callee not in self._artifacts:
            terminals = callee.of_type(TerminalNode)
            self._artifacts[callee] = {name for end in terminals for name in end.artifacts}
        for outer, inner in node.artifact_outputs.items():
            if inner not in self._artifacts[callee]:
                text = f"no terminal of {quote(node.subpipeline_id)} returns {quote(inner)}"
                hint = self.report.suggest_among(inner, self._artifacts[callee], "artifacts")
                self._refuse("unknown_artifact", node, ("artifact_outputs", outer), text, hint)

    def _refuse(
        self, code: str, node: Node, path: Path, text: str, hint: str | None = None
    ) -> None:
        self.report.add(code, self._graph.locate(node, *path), text, hint)
