"""Payload schemas, written with Python types: `{"text": str, "tags": list[str]}`."""

from collections.abc import Iterable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from stageflow.values import to_json, type_name


def mismatch(schema: Any, payload: Any) -> str | None:
    """The first way in which `payload` does not fit `schema`, or `None`. No schema fits all."""
    return None if schema is None else _mismatch(schema, payload, "payload")


def _mismatch(schema: Any, value: Any, place: str) -> str | None:
    if not _is_kind(schema, value):
        return f"{place}: expected {_name(schema)}, got {type_name(value)}"
    if isinstance(schema, Mapping):
        return _first(_field_mismatch(part, value, key, place) for key, part in schema.items())
    origin, parts = _split(schema)
    if origin is UnionType:
        problems = [_mismatch(part, value, place) for part in parts if _is_kind(part, value)]
        return problems[0] if all(problems) else None
    if origin is list and parts:
        return _first(_mismatch(parts[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if origin is dict and parts:
        keys = (_mismatch(parts[0], key, f"a key of {place}") for key in value)
        members = (_mismatch(parts[1], value[key], f"{place}.{key!s:.40}") for key in value)
        return _first(keys) or _first(members)
    return None


def _field_mismatch(schema: Any, value: Mapping[str, Any], key: str, place: str) -> str | None:
    if key in value:
        return _mismatch(schema, value[key], f"{place}.{key}")
    origin, parts = _split(schema)
    return None if origin is UnionType and NoneType in parts else f"{place}: missing '{key}'"


def _first(problems: Iterable[str | None]) -> str | None:
    return next(filter(None, problems), None)


def _split(schema: Any) -> tuple[Any, tuple[Any, ...]]:
    """A schema's outer type and its parameters, the same for each way to spell them."""
    if isinstance(schema, list):
        return list, tuple(schema)
    if isinstance(schema, Mapping):
        return dict, ()
    origin = get_origin(schema) or (NoneType if schema is None else schema)
    return {Union: UnionType, Any: object, Mapping: dict}.get(origin, origin), get_args(schema)


def _is_kind(schema: Any, value: Any) -> bool:
    """Whether `value` has the schema's outer type, whatever its members are."""
    origin, parts = _split(schema)
    if origin is UnionType:
        return any(_is_kind(part, value) for part in parts)
    if origin is Literal:
        return any(type(value) is type(part) and value == part for part in parts)
    if origin in (int, float) and isinstance(value, bool):
        return False
    accepted: Any = {float: (int, float), list: (list, tuple), dict: Mapping}.get(origin, origin)
    return not isinstance(origin, type) or isinstance(value, accepted)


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
