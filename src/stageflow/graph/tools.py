"""What a model may pass to a subpipeline that is its tool."""

from collections.abc import Collection
from typing import Final
from weakref import WeakKeyDictionary

from stageflow.document import EXPRESSION, EntryNode, Path
from stageflow.document.base import Wanted
from stageflow.graph.graph import Graph
from stageflow.stages.fields import Field
from stageflow.typesystem import Structure, Type
from stageflow.typesystem.json_schema import Schema, to_schema

MAX_PARAMETER_PARTS: Final = 200
"""In the parameters of one tool. Their schema is written by recursion, and sent on every turn."""

_parameters: "WeakKeyDictionary[Graph, dict[str, Field]]" = WeakKeyDictionary()


def parameters(graph: Graph) -> dict[str, Field]:
    """Its declared variables, less those that it works out itself. Its entry gives defaults."""
    if graph not in _parameters:
        _parameters[graph] = _find_parameters(graph)
    return _parameters[graph]


def _find_parameters(graph: Graph) -> dict[str, Field]:
    defaults, writes = graph.entry_defaults, _Writes()
    for node in graph.document.nodes:
        writes.written.update(node.expose.values())
        if isinstance(node, EntryNode):
            writes.written |= {key.removesuffix(EXPRESSION) for key in node.variables} - defaults
        else:
            node.declare(writes)
    return {
        name: Field(name, str(held), name in defaults or not held.mismatch(None), admits=held)
        for name, held in graph.variable_types.items()
        if name not in writes.written
    }


def are_too_large(fields: Collection[Field]) -> bool:
    """A named type counts once, and any other wherever it appears."""
    pending, named = [field.admits for field in fields], set[Type]()
    for part in pending:
        if len(pending) > MAX_PARAMETER_PARTS:
            return True
        if part not in named:
            named.update([part] if part.named else ())
            pending += part.inner()
    return False


def parameters_schema(fields: Collection[Field]) -> Schema:
    structure = Structure(strict=True)
    for field in fields:
        structure.add(field.name, field.admits, required=field.required)
    # Not inlined: types that each name the one before twice would double at every level.
    return {"properties": {}} | to_schema(Type("map", members=structure), inline=False)


class _Writes:
    """The `Uses` that hears only which variables are written."""

    def __init__(self) -> None:
        self.written: set[str | None] = set()

    def writes(self, name: str | None, path: Path) -> None:
        self.written.add(name)

    def _ignore(self, *_: object, wanted: Wanted | None = None, output: bool = False) -> None: ...

    reads = names = evaluates = passes_on = catches = bounds = refuse = _ignore
