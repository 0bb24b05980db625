"""A type as JSON Schema, and the type that a JSON Schema describes."""

from datetime import date, datetime, timedelta
from typing import Any, Final, TypeAlias

from stageflow.typesystem.bounds import Bounds
from stageflow.typesystem.model import ANY, NULL, Type, union
from stageflow.typesystem.structure import Structure
from stageflow.typesystem.syntax import BUILT_IN

Schema: TypeAlias = dict[str, Any]

DEFS: Final = "#/$defs/"

_OF_SCALAR: Final[dict[type, Schema]] = {
    type(None): {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    bytes: {"type": "string", "format": "binary"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
    timedelta: {"type": "string", "format": "duration"},
}
_SCALARS: Final = {"boolean": "bool", "integer": "int", "number": "number", "string": "string"}
_NATIVE: Final = {"binary": bytes, "date": date, "date-time": datetime, "duration": timedelta}
"""What a frame may hold in place of a string of each format."""
_LENGTHS: Final = {"string": "Length", "array": "Items", "object": "Properties"}


def to_schema(described: Type, *, inline: bool = True) -> Schema:
    """Its named types come out under `$defs`; with `inline`, only those that hold themselves."""
    defs: Schema = {}
    schema = _write(described, defs)
    return inlined(schema, defs) if inline or not defs else schema | {"$defs": defs}


def _write(described: Type, defs: Schema) -> Schema:
    if described.named:
        if described.text not in defs:
            defs[described.text] = {}  # taken, so that a type that holds itself ends
            defs[described.text] = _write(described.parts[0], defs)
        return {"$ref": DEFS + described.text}
    if described.bounds is not None:
        return _write(described.parts[0], defs) | _write_bounds(described.bounds, described)
    if described.items is not None:
        return {"type": "array", "items": _write(described.items, defs)}
    if isinstance(described.members, Structure):
        return _write_structure(described.members, defs)
    if described.members is not None:
        return {"type": "object", "additionalProperties": _write(described.members, defs)}
    scalars = [cls for cls in described.scalars if cls is not int or float not in described.scalars]
    options = [dict(_OF_SCALAR.get(cls, {})) for cls in scalars]
    options += [_write(part, defs) for part in described.parts]
    return {} if not options else options[0] if len(options) == 1 else {"anyOf": options}


def _write_bounds(bounds: Bounds, described: Type) -> Schema:
    choices = described.choices
    schema = {"enum": bounds.enum and list(bounds.enum)}
    keywords: Schema = schema | {"minimum": bounds.minimum, "maximum": bounds.maximum}
    kinds = (choices.scalars & {str, bytes}, choices.lists, choices.dicts)
    for noun, is_admitted in zip(_LENGTHS.values(), kinds, strict=True):
        keywords[f"max{noun}"] = bounds.max_length if is_admitted else None
    return {keyword: bound for keyword, bound in keywords.items() if bound is not None}


def _write_structure(structure: Structure, defs: Schema) -> Schema:
    schema: Schema = {"type": "object"}
    if structure.fields:
        schema["properties"] = {name: _write(held, defs) for name, held in structure.fields.items()}
        schema["required"] = list(structure.required)
    if structure.strict or structure.rest is not None:
        schema["additionalProperties"] = _write(structure.rest, defs) if structure.rest else False
    return schema


def references(schema: Any) -> set[str]:
    """The names in `$defs` that `schema` itself refers to."""
    if isinstance(schema, list):
        return set().union(*map(references, schema))
    if not isinstance(schema, dict):
        return set()
    target = schema.get("$ref")
    own = {target.removeprefix(DEFS)} if isinstance(target, str) else set()
    return own.union(*map(references, schema.values()))


def reachable(schema: Any, defs: Schema) -> set[str]:
    """The names in `defs` that `schema` leads to, by any number of references."""
    names = list(references(schema))
    for name in names:
        names += references(defs.get(name)).difference(names)
    return set(names)


def inlined(schema: Schema, defs: Schema) -> Schema:
    """`schema`, standing alone. Only types that hold themselves stay references."""
    recursive = sorted(n for n in reachable(schema, defs) if n in reachable(defs.get(n), defs))

    def expand(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(expand, part))
        if not isinstance(part, dict):
            return part
        expanded = {key: expand(held) for key, held in part.items()}
        target = part.get("$ref")
        name = target.removeprefix(DEFS) if isinstance(target, str) else None
        if name in defs and name not in recursive:
            del expanded["$ref"]
            return expand(defs[name]) | expanded
        if "oneOf" in part:
            expanded.pop("discriminator", None)  # it maps to references that are gone
        return expanded

    whole: Schema = expand(schema)
    return whole | {"$defs": {n: expand(defs[n]) for n in recursive}} if recursive else whole


def embedded(schema: Schema, prefix: str, defs: Schema) -> Schema:
    """`schema` as a part of a larger one, whose `defs` take its own, renamed with `prefix`."""

    def rename(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(rename, part))
        if not isinstance(part, dict):
            return part
        renamed = {key: rename(held) for key, held in part.items()}
        if isinstance(part.get("$ref"), str):
            renamed["$ref"] = part["$ref"].replace(DEFS, DEFS + prefix)
        return renamed

    copy: Schema = rename(schema)
    defs.update({prefix + name: held for name, held in copy.pop("$defs", {}).items()})
    return copy


class SchemaReader:
    """Reads a schema's kinds of value, fields and `Bounds`. Other keywords are passed over."""

    def __init__(self, defs: Schema) -> None:
        self._defs = defs
        self._named: dict[str, Type] = {}

    def read(self, schema: Schema | bool) -> Type:
        if isinstance(schema, bool):
            return ANY
        kind = self._kind(schema)
        noun = _LENGTHS.get(str(schema.get("type")))
        options = [schema["const"]] if "const" in schema else schema.get("enum", [[]])
        are_scalars = not any(isinstance(option, list | dict) for option in options)
        bounds = Bounds(
            enum=tuple(options) if are_scalars else None,
            minimum=_number(schema.get("minimum")),
            maximum=_number(schema.get("maximum")),
            max_length=schema.get(f"max{noun}"),
            is_date=schema.get("format") in ("date", "date-time"),
        )
        return kind if bounds == Bounds() else Type(kind.text, parts=[kind], bounds=bounds)

    def _kind(self, schema: Schema) -> Type:
        if "$ref" in schema:
            return self._reference(schema["$ref"].removeprefix(DEFS))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            parts = [self.read(option) for option in options]
            if len(parts) == 2 and parts[1] is NULL:
                return Type(f"{parts[0]}?", parts=parts)
            return union(parts)
        match schema.get("type"):
            case "array":
                places = [*schema.get("prefixItems", ()), *filter(None, [schema.get("items")])]
                items = union([self.read(place) for place in places]) if places else ANY
                return Type("list" if items is ANY else f"list<{items}>", items=items)
            case "object":
                return self._object(schema)
            case "null":
                return NULL
            case "string" if schema.get("format") in _NATIVE:
                return Type("string", scalars=[str, _NATIVE[schema["format"]]])
            case str(name) if name in _SCALARS:
                return BUILT_IN[_SCALARS[name]]
        return ANY

    def _reference(self, name: str) -> Type:
        target = self._defs.get(name, {})
        if target.get("type") in _SCALARS:  # an enum reads best as the kind of its values
            return self.read(target)
        if name not in self._named:
            named = self._named[name] = Type(name, named=True)
            named.parts.append(self.read(target))
        return self._named[name]

    def _object(self, schema: Schema) -> Type:
        others = schema.get("additionalProperties", True)
        rest = self.read(others)
        if "properties" not in schema:
            text = "map" if rest is ANY else f"map<{rest}>"
            return Type(text, members=Structure(rest=rest, keys=BUILT_IN["string"]))
        structure = Structure(strict=others is False, rest=None if rest is ANY else rest)
        for name, held in schema["properties"].items():
            structure.add(name, self.read(held), required=name in schema.get("required", ()))
        return Type(schema.get("title", "map"), members=structure)


def _number(bound: Any) -> float | None:
    return bound if isinstance(bound, int | float) else None
