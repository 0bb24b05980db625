"""The rules about what each node reads and writes: names, expressions and stage outputs."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from stageflow.cel.errors import CompileError
from stageflow.graph.catalog import Catalog
from stageflow.graph.ceilings import MAX_NAME, MAX_WAIT_SECONDS
from stageflow.graph.document import (
    EXPRESSION,
    ConditionNode,
    EntryNode,
    MapNode,
    Node,
    Path,
    StageNode,
    SubpipelineNode,
    SwitchNode,
    TerminalNode,
    TryNode,
    WaitNode,
)
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report, clip, dotted, quote
from stageflow.graph.walks import depth_first


class Dataflow:
    """Checks one graph's nodes, and remembers what they use for the warnings."""

    def __init__(self, graph: Graph, catalog: Catalog, report: Report) -> None:
        self.graph = graph
        self.catalog = catalog
        self.report = report
        self.written: set[str] = set()
        self.read: dict[str, tuple[Node, Path]] = {}
        """Each variable that is read, and the first place that reads it."""
        self.expressions: list[tuple[Node, Path, str]] = []
        """Those that compile."""

    def check(self) -> None:
        for node in self.graph.document.nodes:
            if node.expose:
                self._copies(node, node.expose.items(), "expose")
        for kind, rule in _RULES.items():
            for node in self.graph.of_type(kind):
                rule(self, node)

    def _stage(self, node: StageNode) -> None:
        given = node.arguments
        if given.const:
            self._constants(node, given.const)
        if isinstance(given.vars, dict):
            for key, name in given.vars.items():
                if key.endswith(EXPRESSION):
                    self._computed(node, given.vars, key, "arguments", "vars")
                elif name not in self.read:
                    self._reads(node, name, "arguments", "vars", key)
        else:
            self._reads_each(node, given.vars, "arguments", "vars")
        if node.consume:
            self._reads_each(node, node.consume, "consume")
        listed = self.catalog[node.stage]
        if listed.missing:
            text = f"stage {quote(node.stage)} not found in registry"
            hint = self.report.suggest(node.stage, self.catalog.names)
            self.report.add("unknown_stage", self.graph.locate(node, "stage"), text, hint)
        self._outputs(node, listed.outputs)

    def _constants(self, node: StageNode, constants: dict[str, Any]) -> None:
        for key in constants:
            if key.endswith(EXPRESSION):
                self._computed(node, constants, key, "arguments", "const")

    def _outputs(self, node: StageNode | WaitNode, fields: frozenset[str] | None) -> None:
        for key, name in node.outputs.items():
            if key.endswith(EXPRESSION):
                self._writes(node, key.removesuffix(EXPRESSION), "outputs", key)
                self._expression(node, name, "outputs", key)
                continue
            if name not in self.written:
                self._writes(node, name, "outputs", key)
            if fields is not None and key not in fields and isinstance(node, StageNode):
                text = f"stage {quote(node.stage)} has no output {quote(key)}"
                place, hint = (
                    self.graph.locate(node, "outputs", key),
                    self.report.suggest(key, fields),
                )
                self.report.add("unknown_output", place, text, hint)

    def _entry(self, node: EntryNode) -> None:
        compiles = True
        for key in node.variables:
            self._writes(node, key.removesuffix(EXPRESSION), "variables", key)
            if key.endswith(EXPRESSION):
                compiles &= self._computed(node, node.variables, key, "variables")
        if compiles:
            needs, _ = self.graph.entry_needs(node)
            for cycle in depth_first(needs, needs).cycles:
                names = cycle.spell(clip(key.removesuffix(EXPRESSION)) for key in cycle.head)
                place = self.graph.locate(node, "variables", cycle.head[0])
                self.report.add("variable_cycle", place, f"variables depend on each other: {names}")

    def _condition(self, node: ConditionNode) -> None:
        self._expression(node, node.condition, "condition")

    def _switch(self, node: SwitchNode) -> None:
        for index, case in enumerate(node.cases):
            self._expression(node, case.when, "cases", index, "when")

    def _terminal(self, node: TerminalNode) -> None:
        self._reads_each(node, node.artifacts, "artifacts")

    def _map(self, node: MapNode) -> None:
        self._expression(node, node.items, "items")
        self._writes(node, node.item_var, "item_var")
        self._writes(node, node.index_var, "index_var")
        if node.index_var == node.item_var:
            text = f"item_var and index_var are both {quote(node.item_var)}"
            self.report.add("name_clash", self.graph.locate(node, "index_var"), text)
        if isinstance(node.collect, list):
            # The list takes the name of what a pass wrote, so it is no new variable.
            self._reads_each(node, node.collect, "collect")
            return
        self._copies(node, node.collect.items(), "collect")
        if len(set(node.collect.values())) < len(node.collect):
            text = "collect gathers two names into one list"
            self.report.add("name_clash", self.graph.locate(node, "collect"), text)

    def _try(self, node: TryNode) -> None:
        for index, handler in enumerate(node.except_):
            self._writes(node, handler.result_var, "except", index, "result_var")

    def _subpipeline(self, node: SubpipelineNode) -> None:
        for inner, outer in node.inputs.items():
            self._is_name(node, inner, ("inputs", inner))
            self._reads(node, outer, "inputs", inner)
        for outer, inner in node.artifact_outputs.items():
            self._is_name(node, inner, ("artifact_outputs", outer))
            self._writes(node, outer, "artifact_outputs", outer)
        self._writes(node, node.result_output, "result_output")

    def _wait(self, node: WaitNode) -> None:
        self._outputs(node, None)
        seconds = node.seconds()
        if seconds is None and node.on_timeout is not None:
            field, text = "timeout", "on_timeout needs a timeout"
        elif seconds is not None and node.on_timeout is None:
            field, text = "on_timeout", "timeout needs on_timeout, the node to go to"
        elif seconds is not None and not 0 < seconds <= MAX_WAIT_SECONDS:
            field, text = "timeout", "timeout must be more than 0 and at most 100 years"
        else:
            return
        self.report.add("invalid_timeout", self.graph.locate(node, field), text)

    def _copies(self, node: Node, pairs: Iterable[tuple[str, str]], field: str) -> None:
        for source, destination in pairs:
            self._reads(node, source, field, source)
            if destination != source:
                self._writes(node, destination, field, source)

    def _reads_each(self, node: Node, names: list[str], *path: str) -> None:
        for index, name in enumerate(names):
            self._reads(node, name, *path, index)

    def _reads(self, node: Node, name: str, *path: str | int) -> None:
        if self._is_name(node, name, path):
            self.read.setdefault(name, (node, path))

    def _writes(self, node: Node, name: str | None, *path: str | int) -> None:
        if name is not None and self._is_name(node, name, path):
            self.written.add(name)

    def _is_name(self, node: Node, name: str, path: Path) -> bool:
        if len(name) <= MAX_NAME and name.isidentifier():
            return True
        text = f"{quote(name)} is not a valid variable name"
        hint = f"a name is up to {MAX_NAME} letters, digits and '_'; an expression's key ends in .$"
        place = self.graph.locate(node, *path)
        self.report.add("invalid_name", place, text, hint, label=dotted(path, node.id))
        return False

    def _computed(self, node: Node, values: dict[str, Any], key: str, *path: str) -> bool:
        if (name := key.removesuffix(EXPRESSION)) in values:
            text = f"{dotted(path)} gives both {quote(name)} and {quote(key)}"
            self.report.add("name_clash", self.graph.locate(node, *path, key), text)
        return self._expression(node, values[key], *path, key)

    def _expression(self, node: Node, source: Any, *path: str | int) -> bool:
        position = None
        try:
            if isinstance(source, str):
                self.graph.program(source)
                self.expressions.append((node, path, source))
                return True
            text = f"an expression is a string, not {quote(source)}"
        except CompileError as error:
            text = clip(str(error).partition("\n")[0], 300)
            position = (error.line, error.column)
        place, label = self.graph.locate(node, *path), dotted(path, node.id)
        self.report.add("invalid_expression", place, text, label=label, position=position)
        return False


_RULES: Final[dict[type[Node], Callable[[Dataflow, Any], None]]] = {
    EntryNode: Dataflow._entry,
    StageNode: Dataflow._stage,
    ConditionNode: Dataflow._condition,
    SwitchNode: Dataflow._switch,
    MapNode: Dataflow._map,
    TryNode: Dataflow._try,
    SubpipelineNode: Dataflow._subpipeline,
    WaitNode: Dataflow._wait,
    TerminalNode: Dataflow._terminal,
}
