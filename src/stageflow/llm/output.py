"""Reads a reply as JSON, and holds it to the plain keywords of its JSON Schema.

The schema is a tenant's, so nothing that can take long is followed: no `$ref`, `anyOf` or
`pattern`. Those are left to the provider.
"""

import json
from collections.abc import Iterator
from typing import Any, Final

from stageflow.llm.errors import LlmBadOutput
from stageflow.values import freeze

_TYPES: Final = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    type(None): {"null"},
    int: {"integer", "number"},
    float: {"number"},
}


def parse(text: str, schema: dict[str, Any]) -> Any:
    """The value in `text`; `LlmBadOutput` if there is none or it does not fit."""
    try:
        data = json.loads(text)
        freeze(data)  # refuses what is too deep for a frame
        json.dumps(data, allow_nan=False)
    except (ValueError, RecursionError):
        raise LlmBadOutput("the reply is not JSON") from None
    problem = next(_problems(schema, [data], "data"), None)
    if problem:
        raise LlmBadOutput(f"the reply does not fit the schema: {problem}")
    return data


def _problems(schema: Any, values: list[Any], place: str) -> Iterator[str]:
    """Takes all the values under one part of the schema together, so each part is read once."""
    if not (values and isinstance(schema, dict)):
        return
    named = schema.get("type")
    kinds = {kind for kind in _listed(named) or [named] if isinstance(kind, str)}
    if kinds and any(kinds.isdisjoint(_TYPES[type(_whole(value))]) for value in values):
        yield f"{place} must be {' or '.join(sorted(kinds)):.80}"
    choices = set(
        map(_key, [schema["const"]] if "const" in schema else _listed(schema.get("enum")))
    )
    if choices and not choices.issuperset(map(_key, values)):
        yield f"{place} is none of the allowed values"
    items = [item for value in values if isinstance(value, list) for item in value]
    if "prefixItems" not in schema:
        yield from _problems(schema.get("items"), items, f"{place}[]")
    yield from _object_problems(schema, [v for v in values if isinstance(v, dict)], place)


def _object_problems(
    schema: dict[str, Any], objects: list[dict[str, Any]], place: str
) -> Iterator[str]:
    columns: dict[str, list[Any]] = {}
    for entries in objects:
        for name, value in entries.items():
            columns.setdefault(name, []).append(value)
    for name in _listed(schema.get("required")):
        if isinstance(name, str) and len(columns.get(name, ())) < len(objects):
            yield f"{place} lacks '{name:.80}'"
    properties = schema.get("properties")
    closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    for name, values in columns.items():
        if isinstance(properties, dict) and name in properties:
            yield from _problems(properties[name], values, f"{place}.{name:.80}")
        elif closed:
            yield f"{place} may not have '{name:.80}'"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _key(value: Any) -> str:
    return json.dumps(_whole(value), sort_keys=True)
