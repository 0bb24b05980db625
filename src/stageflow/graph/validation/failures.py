"""The rules about nodes that are certain to fail when a run reaches them.

A run would pay for every stage before such a node, so each is an error.
"""

from collections.abc import Set
from heapq import nlargest
from operator import attrgetter
from typing import Any, Final

from stageflow import cel
from stageflow.document import (
    EXPRESSION,
    AgentNode,
    EntryNode,
    Node,
    Path,
    StageNode,
    SubpipelineNode,
    TerminalNode,
)
from stageflow.document.agent import CHAT_STAGE, OUTPUTS
from stageflow.graph.catalog import Catalog
from stageflow.graph.cost.known import Known
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report, Severity
from stageflow.graph.validation.dataflow import Dataflow, Expression
from stageflow.graph.validation.work import Literals, Work, compiling
from stageflow.phrases import Phrase
from stageflow.stages.spec import StageSpec
from stageflow.typesystem import BUILT_IN, Type
from stageflow.values import MISSING, type_name
from stageflow.wording import dotted

_VARS: Final = frozenset({"vars"})
_WITH_OUTPUT: Final = _VARS | {"output"}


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
            elif type(node) is AgentNode:
                self._agent(node)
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
        bound = _WITH_OUTPUT if sees_output else _VARS
        if program.is_sound(bound):
            return
        if (program.source, sees_output) not in self._mistakes:
            self._work.spend(2 * compiling(program))
            found = program.mistakes(bound)
            # The gravest few are enough, and a long expression may have thousands.
            self._mistakes[program.source, sees_output] = nlargest(3, found, attrgetter("certain"))
        for mistake in self._mistakes[program.source, sees_output]:
            if mistake.certain is not certain or self.report.full:
                continue
            text, hint = self._describe(mistake)
            place, label = graph.locate(node, *path), dotted(path, node.id)
            severity: Severity = "error" if certain else "warning"
            self.report.add(place, text, hint, severity=severity, label=label)

    def explains(self, expression: Expression) -> bool:
        """Whether `report_mistakes` has found any in it."""
        return bool(self._mistakes.get((expression.program.source, expression.sees_output)))

    def _describe(self, mistake: cel.Mistake) -> tuple[Phrase, Phrase | None]:
        kind, name, _ = mistake
        if isinstance(name, Phrase):
            return name, None
        if kind == "function":
            hint = self.report.suggest(name, cel.function_names())
            if meant := cel.counterpart(name):
                hint = Phrase("hint.meant", meant=meant)
            return Phrase("unknown_function", name=name), hint
        if name == "output":
            hint = Phrase("hint.output")
        else:
            hint = self.report.suggest(name, ("vars", "output", "true", "false", "null"))
            hint = hint or Phrase("hint.meant", meant=f"vars.{name}")
        return Phrase("unknown_name", name=name), hint

    def _expression(self, expression: Expression) -> None:
        self.report_mistakes(self._graph, expression, certain=True)
        node, path, program, wanted, _ = expression
        if program.names or (value := self.known.constant(program)) is MISSING:
            return
        if wanted is not None:
            is_stray_bool = type(value) is bool and bool not in wanted.classes
            if is_stray_bool or not isinstance(value, wanted.classes):
                text = Phrase("type_mismatch.result", expected=wanted.words, got=type_name(value))
                place, label = self._graph.locate(node, *path), dotted(path, node.id)
                self.report.add(place, text, label=label)
            return
        name = str(path[-1]).removesuffix(EXPRESSION)
        if path[0] in ("variables", "outputs"):
            self._assign(node, path, name, value)
        elif isinstance(node, StageNode) and (spec := self.catalog[node.stage].spec):
            self._pass(node, path, spec, name, value)

    def _stage(self, node: StageNode) -> None:
        listed = self.catalog[node.stage]
        if (spec := listed.spec) is None:
            if listed.missing:
                hint = self.report.suggest(node.stage, self.catalog.names)
                hint = Phrase("hint.no_model") if node.stage == CHAT_STAGE else hint
                self._refuse(node, ("stage",), Phrase("unknown_stage", stage=node.stage), hint)
            return
        constants, variables, keys = node.arguments.const, node.arguments.vars, listed.argument_keys
        if keys is not None and not (keys.issuperset(variables) and keys.issuperset(constants)):
            self._unknown_arguments(node, spec, keys)
        for key in constants:
            if not key.endswith(EXPRESSION):
                self._pass(node, ("arguments", "const", key), spec, key, constants[key])
        for name in spec.required:
            if not (name in variables or name in constants or name + EXPRESSION in constants):
                self._missing_arguments(node, spec)
                break
        if listed.outputs is not None and not listed.outputs.issuperset(node.outputs):
            self._unknown_outputs(node, listed.outputs)
        if self._types:
            self._typed_variables(node, spec)

    def _unknown_arguments(self, node: StageNode, spec: StageSpec, known: Set[str]) -> None:
        for section, keys in (("vars", node.arguments.vars), ("const", node.arguments.const)):
            for index, key in enumerate(keys):
                if key not in known and not self.report.full:
                    name = key.removesuffix(EXPRESSION)
                    path = ("arguments", section, key if isinstance(keys, dict) else index)
                    text = Phrase("unknown_argument", stage=node.stage, argument=name)
                    hint = self.report.suggest_among(
                        name,
                        spec.takes.fields,
                        lambda names: Phrase("hint.arguments", choices=names),
                    )
                    self._refuse(node, path, text, hint)

    def _missing_arguments(self, node: StageNode, spec: StageSpec) -> None:
        keys = (*node.arguments.vars, *node.arguments.const)
        missing = spec.required.difference([key.removesuffix(EXPRESSION) for key in keys])
        for name in sorted(missing) if missing and not node.leaves_open(missing) else ():
            text = Phrase("missing_argument", stage=node.stage, argument=name)
            self._refuse(node, ("arguments",), text)

    def _unknown_outputs(self, node: StageNode, known: frozenset[str]) -> None:
        for key in node.outputs:
            if key not in known and not key.endswith(EXPRESSION) and not self.report.full:
                text = Phrase("unknown_output", stage=node.stage, output=key)
                hint = self.report.suggest_among(
                    key, known, lambda names: Phrase("hint.outputs", choices=names)
                )
                self._refuse(node, ("outputs", key), text, hint)

    def _typed_variables(self, node: StageNode, spec: StageSpec) -> None:
        variables = node.arguments.vars
        for index, key in enumerate(variables):
            if field := spec.takes.fields.get(key):
                step, variable = (
                    (key, variables[key]) if isinstance(variables, dict) else (index, key)
                )
                self._read(node, ("arguments", "vars", step), key, field.admits, variable)
        for key, name in node.outputs.items():
            if field := spec.gives.fields.get(key):
                self._output(node, key, name, field.admits)

    def _output(self, node: Node, key: str, name: str, given: Type) -> None:
        if self._conflict(name, given):
            text = Phrase(
                "type_mismatch.output",
                output=key,
                variable=name,
                type=given.text,
                declared=self._types[name].text,
            )
            self._refuse(node, ("outputs", key), text)

    def _agent(self, agent: AgentNode) -> None:
        for node in self._graph.parts_of(agent).nodes():
            if isinstance(node, StageNode):
                self._stage(node)
        for key, name in agent.outputs.items():
            if key in OUTPUTS:
                self._output(agent, key, name, BUILT_IN[OUTPUTS[key]])

    def _read(self, node: Node, path: Path, name: str, expected: Type, variable: str) -> None:
        """A variable for an argument."""
        if self._conflict(variable, expected):
            text = Phrase(
                "type_mismatch.read",
                argument=name,
                variable=variable,
                type=expected.text,
                declared=self._types[variable].text,
            )
            self._refuse(node, path, text)

    def _pass(self, node: StageNode, path: Path, spec: StageSpec, name: str, value: Any) -> None:
        """A value for an argument, which the document alone decides."""
        expected = spec.argument_type(name)
        if expected is None or not (misfit := self._literals.misfit(expected, value)):
            return
        if path[1] == "vars" or {name, name + EXPRESSION}.isdisjoint(node.arguments.vars):
            text = Phrase(
                "type_mismatch.argument", argument=name, path=misfit.path, reason=misfit.reason
            )
            self._refuse(node, path, text)

    def _assign(self, node: Node, path: Path, name: str, value: Any) -> None:
        if name in self._types and (misfit := self._literals.misfit(self._types[name], value)):
            text = Phrase(
                "type_mismatch.variable", variable=name, path=misfit.path, reason=misfit.reason
            )
            self._refuse(node, path, text)

    def _copies(self, node: Node) -> None:
        for source, destination in node.expose.items():
            if source in self._types and self._conflict(destination, self._types[source]):
                text = Phrase(
                    "type_mismatch.expose",
                    source=source,
                    variable=destination,
                    type=self._types[source].text,
                    declared=self._types[destination].text,
                )
                self._refuse(node, ("expose", source), text)

    def _conflict(self, variable: str, other: Type) -> bool:
        """Whether the variable is declared with a type that no value of `other` can have."""
        declared = self._types.get(variable)
        if declared is None:
            return False
        if (declared, other) not in self._conflicts:
            self._work.spend(10)
            self._conflicts[declared, other] = declared.conflicts_with(other)
        return self._conflicts[declared, other]

    def _subpipeline(self, node: SubpipelineNode) -> None:
        callee = self._graph.find_subpipeline(node.subpipeline_id)
        if callee is None or not node.artifact_outputs:
            return
        if callee not in self._artifacts:
            terminals = callee.of_type(TerminalNode)
            self._artifacts[callee] = {name for end in terminals for name in end.artifacts}
        for outer, inner in node.artifact_outputs.items():
            if inner not in self._artifacts[callee]:
                text = Phrase("unknown_artifact", subpipeline=node.subpipeline_id, artifact=inner)
                hint = self.report.suggest_among(
                    inner,
                    self._artifacts[callee],
                    lambda names: Phrase("hint.artifacts", choices=names),
                )
                self._refuse(node, ("artifact_outputs", outer), text, hint)

    def _refuse(self, node: Node, path: Path, text: Phrase, hint: Phrase | None = None) -> None:
        self.report.add(self._graph.locate(node, *path), text, hint)
