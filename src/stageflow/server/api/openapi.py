"""The OpenAPI document: FastAPI's paths and parameters, with the bodies of `shapes`."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from stageflow.server.api import shapes

_REFERENCE = "#/components/schemas/{name}"
_named: dict[type, None] = {}


def documented(
    returns: type | None, takes: type | None = None, statuses: tuple[int, ...] = (200,)
) -> dict[str, Any]:
    """The arguments of a route decorator that describe the route's bodies."""
    content = _content(returns) if returns else {}
    responses = {str(status): {"description": "Done", **content} for status in statuses}
    responses["default"] = {"description": "Refused", **_content(shapes.Error)}
    extra: dict[str, Any] = {"responses": responses}
    if takes:
        extra["requestBody"] = {"required": True, **_content(takes)}
    return {"status_code": statuses[0], "openapi_extra": extra}


def documented_stream() -> dict[str, Any]:
    """`documented`, for server-sent events."""
    fields = {
        "id": {"type": "string"},
        "data": {"type": "string", "description": "An event's JSON"},
    }
    arguments = documented(None)
    schema = {"type": "object", "properties": fields}
    arguments["openapi_extra"]["responses"]["200"]["content"] = {
        "text/event-stream": {"schema": schema}
    }
    return arguments


def _content(shape: type) -> dict[str, Any]:
    schema = {"type": "object"}
    if shape is not dict:
        _named[shape] = None
        schema = {"$ref": _REFERENCE.format(name=shape.__name__)}
    return {"content": {"application/json": {"schema": schema}}}


def document(app: FastAPI) -> dict[str, Any]:
    made = get_openapi(title=app.title, version=app.version, routes=app.routes)
    for path, operations in made["paths"].items():
        for operation in operations.values():
            operation["responses"].pop("422", None)  # a bad parameter is 400
            if path.startswith("/api/"):
                operation["security"] = [{"token": []}]
    made["components"] = {
        "schemas": msgspec.json.schema_components(_named, ref_template=_REFERENCE)[1],
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    return made
