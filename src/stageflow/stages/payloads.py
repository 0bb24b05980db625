"""Payload schemas, written with Python types: `{"text": str, "tags": list[str]}`."""

from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Final, Literal, Union, get_args, get_origin

from stageflow.exceptions import TypeDeclarationError
from stageflow.stages.spellings import Names
from stageflow.typesystem import ANY, NULL, Bounds, Structure, Type, union
from stageflow.values import to_json

_MOST_KEPT: Final = 1024
_kept: dict[int, tuple[Any, Type]] = {}
"""By identity, since most schemas have no hash. Each is held so that its id stays its own."""


def mismatch(schema: Any, payload: Any) -> str | None:
    """The first way in which `payload` does not fit `schema`, or `None`. No schema fits all."""
    problem = payload_type(schema).mismatch(payload)
    return problem and f"payload{problem}"


def payload_type(schema: Any) -> Type:
    """The type that a schema stands for; `TypeDeclarationError` if it stands for none."""
    if schema is None:
        return ANY
    kept = _kept.get(id(schema))
    if kept is None:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        kept = _kept[id(schema)] = schema, _read(schema)
    return kept[1]


def _read(schema: Any) -> Type:
    if isinstance(schema, str):
        return Names({}).read(schema)
    text = _name(schema)
    if isinstance(schema, Mapping):
        structure = Structure()
        for key, part in schema.items():
            held = _read(part)
            structure.add(key, held, required=NoneType not in held.choices.scalars)
        return Type(text, members=structure)
    origin, parts = _split(schema)
    if origin is Literal:
        return Type(text, parts=[ANY], bounds=Bounds(enum=parts))
    if origin is UnionType:
        return Type(text, parts=map(_read, parts))
    if origin in (list, tuple, Sequence):
        kinds = [_read(part) for part in parts if part is not ...]
        return Type(text, items=union(kinds) if kinds else ANY)
    if origin is dict and len(parts) == 2:
        return Type(text, members=Structure(keys=_read(parts[0]), rest=_read(parts[1])))
    if origin is dict:
        return Type(text, members=ANY)
    if not isinstance(origin, type) or issubclass(origin, dict):
        raise TypeDeclarationError(f"{text} is not a type that a payload can have")
    scalars = [int, float] if origin is float else [origin]
    return {object: ANY, NoneType: NULL}.get(origin) or Type(text, scalars=scalars)


def _split(schema: Any) -> tuple[Any, tuple[Any, ...]]:
    """A schema's outer type and its parameters, the same for each way to spell them."""
    if isinstance(schema, list):
        return list, tuple(schema)
    if isinstance(schema, Mapping):
        return dict, ()
    if get_origin(schema) is Annotated:
        return _split(get_args(schema)[0])
    origin = get_origin(schema) or (NoneType if schema is None else schema)
    return {Union: UnionType, Any: object, Mapping: dict}.get(origin, origin), get_args(schema)


def _name(schema: Any) -> str:
    origin, parts = _split(schema)
    if origin is UnionType:
        return " | ".join(map(_name, parts))
    if origin is Literal:
        return " | ".join(map(repr, parts))
    name = {object: "any", NoneType: "None"}.get(origin) or getattr(origin, "__name__", str(origin))
    return f"{name}[{', '.join(map(_name, parts))}]" if parts else name


def schema_to_json(schema: Any) -> Any:
    """A schema as clients see it: `{"text": "str", "tags": ["str"]}`. For display only."""
    if schema is None:
        return None
    if isinstance(schema, Mapping):
        return to_json({key: schema_to_json(part) for key, part in schema.items()})
    origin, parts = _split(schema)
    if origin is list and parts:
        return [schema_to_json(parts[0])]
    if origin is dict and parts:
        return {"key": schema_to_json(parts[0]), "value": schema_to_json(parts[1])}
    return _name(schema)
