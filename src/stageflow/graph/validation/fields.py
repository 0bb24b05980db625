"""Warnings about an expression that reads a field which the value's type does not have."""

from collections.abc import Collection, Sequence

from stageflow.document import Node, StageNode
from stageflow.graph.catalog import Catalog
from stageflow.graph.problems import Report
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.graph.validation.work import Work
from stageflow.phrases import Phrase
from stageflow.typesystem import Structure, Type
from stageflow.wording import dotted


def check_fields(flow: Dataflow, catalog: Catalog, report: Report, work: Work) -> None:
    types = _written_types(flow, catalog) | flow.graph.variable_types
    for node, path, program, _, sees_output in flow.expressions:
        work.spend(3 * len(program.paths))
        outputs = _output_types(node, catalog) if sees_output else None
        for binding, first, *rest in program.paths:
            lack = None
            if binding == "vars" and first in types:
                lack = _lack(types[first], rest, ["vars", first])
            elif binding == "output" and outputs is not None:
                known = outputs.get(first) or outputs.get("*")
                lack = _lack(known, rest, ["output", first]) if known else ([], first, outputs)
            if lack is not None and not report.full:
                holder, field, fields = lack
                if holder:
                    text = Phrase("missing_member", holder=dotted(holder), field=field)
                else:
                    text = Phrase("missing_member.output", field=field)
                hint = report.suggest_among(
                    field, fields, lambda names: Phrase("hint.fields", choices=names)
                )
                report.warn(flow.graph.locate(node, *path), text, hint, dotted(path, node.id))


def _output_types(node: Node, catalog: Catalog) -> dict[str, Type] | None:
    spec = catalog[node.stage].spec if isinstance(node, StageNode) else None
    return spec and {name: field.admits for name, field in spec.gives.fields.items()}


def _written_types(flow: Dataflow, catalog: Catalog) -> dict[str, Type]:
    """The type of each variable that one output of one stage writes, and nothing else does."""
    types = {}
    for node in flow.graph.of_type(StageNode):
        spec = catalog[node.stage].spec
        for key, name in node.outputs.items() if spec else ():
            if flow.written.get(name) == 1 and spec and key in spec.gives.fields:
                types[name] = spec.gives.fields[key].admits
    return types


def _lack(
    held: Type, steps: Sequence[str], holder: list[str]
) -> tuple[list[str], str, Collection[str]] | None:
    """The first value along `steps` that cannot have the next: its path, that step, its fields."""
    for step in steps:
        shapes = held.choices.dicts
        if held.choices.anything:
            return None
        structures = [s for s in shapes if isinstance(s, Structure) and s.rest is None and s.fields]
        inner = [s for s in shapes if isinstance(s, Type)]
        if len(structures) + len(inner) < len(shapes):
            return None
        inner += [s.fields[step] for s in structures if step in s.fields]
        if not inner:
            return holder, step, structures[0].fields if structures else ()
        if len(inner) > 1:
            return None
        held, holder = inner[0], [*holder, step]
    return None
