"""From a caller's dict to graphs that share nothing with it, and back to the dict as written."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct, convert, structs

from stageflow.document import (
    AgentNode,
    Document,
    EntryNode,
    Node,
    StageNode,
    TerminalNode,
    TryNode,
)
from stageflow.document.base import MAX_NAME, NO_KEYS
from stageflow.exceptions import NestingError, PipelineDefinitionError
from stageflow.graph.ceilings import MAX_EXPLAINED, MAX_NESTING, MAX_NODES, MAX_TYPE_PARTS
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Place, Report
from stageflow.phrases import Phrase
from stageflow.values import MAX_DEPTH, freeze, thaw
from stageflow.wording import clip, dotted


class Spelling(NamedTuple):
    """What the structs forget: which keys were written, in what order, defaults included.

    It costs far less than a copy of the document would.
    """

    keys: tuple[str, ...]
    node_keys: list[tuple[str, ...]]
    lists: dict[tuple[int, str], Any]
    """Each `retry`, `except` and `tools` as written, by the index of its node."""


class Reader:
    """Reads one document. Raises `PipelineDefinitionError` with all that is wrong in its shape."""

    def __init__(self, raw: Any, bound_types: bool = True) -> None:
        self._bound_types = bound_types
        self._report = Report()
        self._nodes = 0
        self._type_parts = 0
        self._turns = iter(range(MAX_EXPLAINED))
        self._spellings: dict[Graph, Spelling] = {}
        root = self._read(raw, None, Place(), 0)
        if root is None or self._report.problems:
            raise PipelineDefinitionError(self._report.problems)
        self.root = root

    def _read(self, raw: Any, parent: Graph | None, place: Place, level: int) -> Graph | None:
        self._count(raw, place, level)
        graph = None
        if document := self._convert(raw, place):
            if self._bound_types:
                self._count_types(document)
            graph = Graph(document, parent, place, self._report)
            self._spellings[graph] = Spelling(tuple(raw), list(map(tuple, raw["nodes"])), {})
            self._isolate(graph, raw["nodes"])
        children = raw.get("subpipelines") if isinstance(raw, Mapping) else None
        for name, child in children.items() if isinstance(children, Mapping) else ():
            if isinstance(name, str):
                inside = Place((*place.path, "subpipelines", name), name[:MAX_NAME])
                read = self._read(child, graph, inside, level + 1)
                if graph and read:
                    graph.children[name] = read
        return graph

    def _count(self, raw: Any, place: Place, level: int) -> None:
        nodes = raw.get("nodes") if isinstance(raw, Mapping) else None
        self._nodes += max(len(nodes), 1) if isinstance(nodes, (list, tuple)) else 1
        if self._nodes > MAX_NODES:
            self._report.add(Place(("nodes",)), Phrase("too_many_nodes", limit=MAX_NODES))
        elif level > MAX_NESTING:
            self._report.add(place, Phrase("too_deep.subpipelines", limit=MAX_NESTING))
        elif not self._report.full:
            return
        raise PipelineDefinitionError(self._report.problems)

    def _count_types(self, document: Document) -> None:
        pending: list[Any] = [document.types, document.variables]
        seen = set()
        while pending and self._type_parts <= MAX_TYPE_PARTS:
            declared = pending.pop()
            if isinstance(declared, str):
                self._type_parts += sum(map(declared.count, "|<(?"))
            elif isinstance(declared, dict) and id(declared) not in seen:
                seen.add(id(declared))
                self._type_parts += len(declared)
                pending += declared.values()
        if self._type_parts > MAX_TYPE_PARTS:
            self._report.add(Place(), Phrase("too_large.types", limit=MAX_TYPE_PARTS))
            raise PipelineDefinitionError(self._report.problems)

    def _convert(self, raw: Any, place: Place) -> Document | None:
        try:
            return convert(raw, Document)
        except ValueError as error:  # also from quoting half a surrogate pair, or a huge int
            from stageflow.graph.shape import explain

            before = len(self._report.problems)
            explain(raw, place, self._report, self._turns)
            if len(self._report.problems) == before:
                self._report.add(place, Phrase("invalid_value.other", detail=clip(str(error), 200)))
            return None

    def _isolate(self, graph: Graph, raw_nodes: Any) -> None:
        """Freeze the values of any type, which are all that `convert` did not copy."""
        document, lists = graph.document, self._spellings[graph].lists
        structs.force_setattr(document, "subpipelines", NO_KEYS)
        for name in ("metadata", "types", "variables"):
            self._freeze(graph, None, getattr(document, name), name)
        for index, node in enumerate(document.nodes):
            if node.metadata:
                self._freeze(graph, node, node.metadata, "metadata")
            if node.retry:
                lists[index, "retry"] = freeze(raw_nodes[index]["retry"])
            if isinstance(node, StageNode):
                if node.arguments.const:
                    self._freeze(graph, node, node.arguments.const, "arguments", "const")
            elif isinstance(node, EntryNode):
                self._freeze(graph, node, node.variables, "variables")
            elif isinstance(node, TerminalNode):
                holder = {"result": node.result}
                self._freeze(graph, node, holder)
                structs.force_setattr(node, "result", holder["result"])
            elif isinstance(node, TryNode):
                lists[index, "except"] = freeze(raw_nodes[index]["except"])
            elif isinstance(node, AgentNode):
                self._freeze(graph, node, node.schema or {}, "schema")
                for place, tool in enumerate(node.listed_tools()):
                    self._freeze(graph, node, tool.const, "tools", place, "const")
                written = {key: raw_nodes[index].get(key) for key in ("tools", "retry")}
                self._freeze(graph, node, written)
                lists |= {(index, key): value for key, value in written.items()}

    def _freeze(
        self, graph: Graph, node: Node | None, values: dict[str, Any], *path: str | int
    ) -> None:
        for key, value in values.items():
            try:
                values[key] = freeze(value)
            except NestingError:
                place = graph.locate(node, *path, key) if node else graph.place.at(*path, key)
                label = dotted((*path, key), node.id if node else "")
                self._report.add(place, Phrase("too_deep.value", limit=MAX_DEPTH), label=label)

    def write(self, graph: Graph) -> dict[str, Any]:
        """The dict that `graph` was read from."""
        spelling = self._spellings[graph]
        fields = _fields(graph.document)
        fields["nodes"] = fields["subpipelines"] = None
        written = {key: _plain(fields[key]) for key in spelling.keys}
        written["nodes"] = nodes = []
        for index, node in enumerate(graph.document.nodes):
            fields = {"type": node.type, **_fields(node)}
            keys, lists = spelling.node_keys[index], spelling.lists
            nodes.append({key: _plain(lists.get((index, key), fields[key])) for key in keys})
        if "subpipelines" in written:
            written["subpipelines"] = {n: self.write(g) for n, g in graph.children.items()}
        return written


def _fields(part: Struct) -> dict[str, Any]:
    return dict(zip(part.__struct_encode_fields__, structs.astuple(part), strict=True))


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        return {key: thaw(held) for key, held in _fields(value).items() if held is not NO_KEYS}
    return list(map(_plain, value)) if type(value) is list else thaw(value)
