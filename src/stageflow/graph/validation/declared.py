"""The rules about declared types: that they make sense, and that the graph agrees with them."""

from collections.abc import Iterator, Mapping

from stageflow.document import EXPRESSION, EntryNode, Node, Path, StageNode
from stageflow.graph.catalog import Catalog
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report, clip, dotted, quote
from stageflow.graph.walks import depth_first
from stageflow.stages.fields import Field
from stageflow.typesystem import BUILT_IN, MAX_CHOICES, Type


def check_types(graph: Graph, catalog: Catalog, report: Report, turns: Iterator[int]) -> None:
    """`turns` are the steps that the whole document has left for checking its literals."""
    _check_names(graph, report)
    _check_aliases(graph, report)
    if _check_unions(graph, report) and graph.variable_types:
        _Agreement(graph, report, turns).check(catalog)


def _check_names(graph: Graph, report: Report) -> None:
    declared = graph.declarations

    def refuse(code: str, path: Path, text: str, hint: str | None = None) -> None:
        report.add(code, graph.place.at(*path), text, hint, label=dotted(path))

    for name in declared.named:
        if name in BUILT_IN or not name.isidentifier():
            refuse("invalid_name", ("types", name), f"{quote(name)} cannot name a type")
    for name in declared.variables:
        if not name.isidentifier():
            text = f"{quote(name)} is not a valid variable name"
            refuse("invalid_name", ("variables", name), text)
    known = [*declared.named, *BUILT_IN] if declared.unknown else []
    for section, key, name in declared.unknown:
        hint = report.suggest(name, known)
        refuse("unknown_type", (section, key), f"unknown type {quote(name)}", hint)


def _check_aliases(graph: Graph, report: Report) -> None:
    """A type may hold itself in a list, a map or a field, but may not simply be itself."""
    names = {named: name for name, named in graph.declarations.named.items()}
    stands_for: dict[str, list[str]] = {}
    for named, name in names.items():
        parts, found = list(named.parts), []
        for part in parts:
            if part in names:
                found.append(names[part])
            elif not part.named:
                parts += part.parts
        stands_for[name] = found
    for cycle in depth_first(stands_for, stands_for).cycles if stands_for else ():
        path = ("types", cycle.head[0])
        text = f"the type is defined by itself: {cycle.spell(map(clip, cycle.head))}"
        report.add("invalid_type", graph.place.at(*path), text, label=dotted(path))


def _check_unions(graph: Graph, report: Report) -> bool:
    declared, sound = graph.declarations, True
    for section, types in (("types", declared.named), ("variables", declared.variables)):
        for key, whole in types.items():
            inside: set[Type] = set()
            pending = whole.inner() if section == "types" else [whole]
            for part in pending:
                if part not in inside and not part.named:
                    inside.add(part)
                    pending += part.inner()
            if any(max(len(t.choices.lists), len(t.choices.dicts)) > MAX_CHOICES for t in inside):
                text = f"a union has more than {MAX_CHOICES} kinds of list or of object"
                place = graph.place.at(section, key)
                report.add("invalid_type", place, text, label=dotted((section, key)))
                sound = False
    return sound


class _Agreement:
    def __init__(self, graph: Graph, report: Report, turns: Iterator[int]) -> None:
        self.graph = graph
        self.turns = turns
        self.types = graph.variable_types
        self.report = report
        self.conflicts: dict[tuple[Type, Type], bool] = {}

    def check(self, catalog: Catalog) -> None:
        for node in self.graph.document.nodes:
            for source, destination in node.expose.items():
                if source in self.types:
                    what = f"expose copies vars.{clip(source)}, which"
                    self.compare(node, ("expose", source), destination, self.types[source], what)
            if isinstance(node, EntryNode):
                self.literals(node)
            elif isinstance(node, StageNode) and (spec := catalog[node.stage].spec):
                self.arguments(node, spec.arguments or {})
                self.outputs(node, spec.outputs or {})

    def literals(self, entry: EntryNode) -> None:
        for name, value in entry.variables.items():
            if name in self.types and (mismatch := self.types[name].mismatch(value, self.turns)):
                place = self.graph.locate(entry, "variables", name)
                self.report.add("type_mismatch", place, f"vars.{clip(name)}{clip(mismatch, 300)}")

    def arguments(self, node: StageNode, fields: Mapping[str, Field]) -> None:
        keyed = isinstance(node.arguments.vars, dict)
        for argument, name in node.bindings()[1].items():
            if argument in fields:
                path = ("arguments", "vars", argument) if keyed else ("arguments", "vars")
                hinted = fields[argument].admits
                self.compare(node, path, name, hinted, f"argument {quote(argument)}")

    def outputs(self, node: StageNode, fields: Mapping[str, Field]) -> None:
        for output, name in node.outputs.items():
            if output in fields and not output.endswith(EXPRESSION):
                hinted = fields[output].admits
                self.compare(node, ("outputs", output), name, hinted, f"output {quote(output)}")

    def compare(self, node: Node, path: Path, name: str, other: Type, what: str) -> None:
        declared = self.types.get(name)
        if declared is None:
            return
        if (declared, other) not in self.conflicts:
            self.conflicts[declared, other] = declared.conflicts_with(other)
        if self.conflicts[declared, other]:
            text = f"{what} is {other}, but vars.{clip(name)} is declared {declared}"
            self.report.add("type_mismatch", self.graph.locate(node, *path), text)
