"""A spec's fields as JSON Schema, for forms, the schema of pipelines and a model's tools."""

from collections.abc import Collection
from typing import Any

from stageflow.stages.fields import Field, Signature, translate
from stageflow.typesystem.json_schema import Schema, embedded, to_schema
from stageflow.values import MISSING, to_json


def field_schema(field: Field) -> Schema:
    """The values of one field. It stands alone, and is the caller's to change."""
    schema: Schema = to_json(to_schema(field.admits) if field.schema is None else field.schema)
    return schema


def object_schema(signature: Signature, hidden: Collection[str] = (), locale: str = "en") -> Schema:
    """All of a stage's arguments, or outputs, as one object without the fields in `hidden`."""
    defs: Schema = {}
    shown = [field for field in signature.fields.values() if field.name not in hidden]
    properties = {
        field.name: _described(field, embedded(field_schema(field), f"f{index}_", defs), locale)
        for index, field in enumerate(shown)
    }
    schema = {
        "type": "object",
        "additionalProperties": properties.pop("*", False),
        "properties": properties,
        "required": [field.name for field in shown if field.required],
    }
    return schema | {"$defs": defs} if defs else schema


def _described(field: Field, schema: Schema, locale: str) -> Any:
    if description := translate(field.description, locale):
        schema["description"] = description
    if field.default is not MISSING:
        schema["default"] = to_json(field.default)
    return schema
