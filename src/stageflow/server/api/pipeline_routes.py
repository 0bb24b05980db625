"""A tenant's saved graphs."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Response

from stageflow.server import graphs
from stageflow.server.api import shapes
from stageflow.server.api.exchange import Identified, PageSize, answer, page
from stageflow.server.api.openapi import documented
from stageflow.server.db import pipelines
from stageflow.server.errors import Refusal
from stageflow.server.jsontext import dump

router = APIRouter(prefix="/api/pipelines")

Version = Annotated[int | None, Query(ge=1, le=shapes.LARGEST_INT)]


async def _name(call: Identified, name: str) -> str:
    return _checked("name", name)


def _checked(what: str, name: str) -> str:
    if not re.fullmatch(shapes.NAME_PATTERN, name):
        rule = "1 to 100 letters, digits, spaces, '_', '-' and '.', starting with a letter or digit"
        raise Refusal(400, f"{what}: a pipeline's name is {rule}")
    return name


async def _expected(
    call: Identified, if_match: Annotated[str | None, Header()] = None
) -> int | None:
    if if_match is None:
        return None
    if if_match == "*":
        return pipelines.ANY_VERSION
    # A proxy that compresses answers may have made the tag weak.
    if found := re.fullmatch(r'(?:W/)?("?)([0-9]{1,9})\1', if_match):
        return int(found[2])
    raise Refusal(400, 'If-Match: expected the ETag of a version, such as "3"')


Name = Annotated[str, Depends(_name)]
Expected = Annotated[int | None, Depends(_expected)]


@router.get("", **documented(shapes.Pipelines))
async def list_pipelines(
    call: Identified, limit: PageSize = 50, cursor: str | None = None
) -> Response:
    after = None if cursor is None else _checked("cursor", cursor)
    rows = await call.query(
        lambda connection: pipelines.listing(connection, call.caller.tenant, after, limit + 1)
    )
    return answer(page("pipelines", rows, limit, "name"))


@router.get("/{name}", **documented(shapes.SavedPipeline))
async def get_pipeline(call: Identified, name: Name, version: Version = None) -> Response:
    row = await call.query(
        lambda connection: pipelines.read(connection, call.caller.tenant, name, version)
    )
    head = dump({"name": name, "version": row.version, "updated": row.updated})
    return answer(f'{head[:-1]},"pipeline":{row.document}}}', headers=_tag(row.version))


@router.get("/{name}/versions", **documented(shapes.Versions))
async def list_versions(
    call: Identified, name: Name, limit: PageSize = 50, cursor: Version = None
) -> Response:
    rows = await call.query(
        lambda c: pipelines.versions(c, call.caller.tenant, name, cursor, limit + 1)
    )
    return answer({"name": name, **page("versions", rows, limit, "version")})


@router.put("/{name}", **documented(shapes.Saved, shapes.PipelineBody, (200, 201)))
async def save_pipeline(call: Identified, name: Name, expected: Expected) -> Response:
    (tenant, plan), body = call.caller, await call.body(shapes.PipelineBody)

    def validate() -> tuple[str, list[dict[str, Any]]]:
        document = dump(body.pipeline)
        return document, [warning.to_dict() for warning in graphs.warnings(document, plan)]

    document, warnings = await call.compute(validate)
    saved, is_new = await call.write(
        lambda connection: pipelines.save(connection, tenant, name, document, expected)
    )
    status = 201 if is_new else 200
    return answer({**saved, "warnings": warnings}, status, _tag(saved["version"]))


@router.delete("/{name}", **documented(None, statuses=(204,)))
async def delete_pipeline(call: Identified, name: Name, expected: Expected) -> Response:
    await call.write(
        lambda connection: pipelines.delete(connection, call.caller.tenant, name, expected)
    )
    return Response(status_code=204)


def _tag(version: int) -> dict[str, str]:
    return {"ETag": f'"{version}"'}
