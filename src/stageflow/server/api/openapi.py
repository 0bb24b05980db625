"""The OpenAPI document, made from the same declarations that requests are checked against."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec

from stageflow.server.api import access, bodies, shapes
from stageflow.server.api.routing import Route, RouteParameter
from stageflow.version import __version__

_REFERENCE = "#/components/schemas/{name}"
_EVENT = {
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "data": {"type": "string", "description": "An event's JSON"},
    },
}
_TENANT_HEADER = {
    "name": "Stageflow-Tenant",
    "in": "header",
    "required": False,
    "description": "The tenant that an operator calls as",
    "schema": {"type": "string"},
}


def document(routes: Sequence[Route]) -> dict[str, Any]:
    used = (shape for route in routes for shape in (route.takes, route.returns) if shape)
    used = (shape for shape in used if shape is not bodies.Raw)
    named = list(dict.fromkeys([shapes.Error, *used]))
    references, schemas = msgspec.json.schema_components(named, ref_template=_REFERENCE)
    schema_of: dict[type, Any] = dict(zip(named, references, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schema_of)
    return {
        "openapi": "3.1.0",
        "info": {"title": "StageFlow", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": _without_closed_tuples(schemas),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _without_closed_tuples(schema: Any) -> Any:
    """Client generators refuse `"items": false`, and `maxItems` says the same."""
    if isinstance(schema, list):
        return list(map(_without_closed_tuples, schema))
    if not isinstance(schema, dict):
        return schema
    kept = (item for item in schema.items() if item != ("items", False))
    return {key: _without_closed_tuples(value) for key, value in kept}


def _operation(route: Route, schema_of: dict[type, Any]) -> dict[str, Any]:
    def content(schema: Any, media_type: str = "application/json") -> dict[str, Any]:
        return {"content": {media_type: {"schema": schema}}}

    rule, name = access.RULES.get(route.name, access.NOBODY), route.handler.__name__
    returned = _EVENT if route.is_stream else route.returns and schema_of[route.returns]
    done = content(returned, route.media_type) if returned else {}
    operation: dict[str, Any] = {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "parameters": [_parameter(parameter) for parameter in route.parameters],
        "responses": {
            **{
                str(n): {"description": HTTPStatus(n).phrase, **({} if n == 204 else done)}
                for n in route.statuses
            },
            "default": {"description": "Refused", **content(schema_of[shapes.Error])},
        },
    }
    if route.takes is bodies.Raw:
        forms = {"application/json": {}, "application/x-www-form-urlencoded": {"type": "object"}}
        operation["requestBody"] = {"content": {kind: {"schema": s} for kind, s in forms.items()}}
    elif route.takes:
        operation["requestBody"] = {"required": True, **content(schema_of[route.takes])}
    if not (rule.is_public or rule.link):
        operation["security"] = [{"token": []}]
        operation["description"] = f"Roles: {', '.join(sorted(rule.roles))}."
        if not rule.is_for_operators:
            operation["parameters"].append(_TENANT_HEADER)
    return operation


def _parameter(parameter: RouteParameter) -> dict[str, Any]:
    schema = msgspec.json.schema(parameter.kind)
    if not parameter.is_required and parameter.default is not None:
        schema["default"] = parameter.default
    return {
        "name": parameter.name,
        "in": parameter.place,
        "required": parameter.is_required,
        "schema": schema,
    }
