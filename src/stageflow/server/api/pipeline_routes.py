"""A tenant's saved graphs."""

import re
from functools import partial
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response

from stageflow.phrases import for_tenants
from stageflow.server import graphs
from stageflow.server.api import shapes
from stageflow.server.api.exchange import ApiCall, PageSize, answer, page
from stageflow.server.api.routing import Header, Routes
from stageflow.server.db import pipelines
from stageflow.server.errors import Refusal
from stageflow.server.jsontext import dump
from stageflow.server.service.pipelines import check_name

routes = Routes("/api/pipelines")

Version = Annotated[int, Meta(ge=1, le=shapes.LARGEST_INT)]
Tag = Annotated[str | None, Header()]


@routes.get("", shapes.Pipelines)
async def list_pipelines(
    call: ApiCall, limit: PageSize = 50, cursor: str | None = None
) -> Response:
    if cursor is not None:
        check_name(cursor, "cursor")
    rows = await call.query(lambda c: pipelines.listing(c, call.tenant.id, cursor, limit + 1))
    return answer(page("pipelines", rows, limit, "name"))


@routes.get("/{name}", shapes.SavedPipeline)
async def get_pipeline(call: ApiCall, name: str, version: Version | None = None) -> Response:
    check_name(name)
    saved = await call.query(lambda c: pipelines.read(c, call.tenant.id, name, version))
    head = dump({"name": name, "version": saved.version, "updated": saved.updated})
    return answer(f'{head[:-1]},"pipeline":{saved.document}}}', headers=_tag(saved.version))


@routes.get("/{name}/versions", shapes.Versions)
async def list_versions(
    call: ApiCall, name: str, limit: PageSize = 50, cursor: Version | None = None
) -> Response:
    check_name(name)
    rows = await call.query(
        lambda c: pipelines.versions(c, call.tenant.id, name, cursor, limit + 1)
    )
    return answer({"name": name, **page("versions", rows, limit, "version")})


@routes.put("/{name}", shapes.Saved, (200, 201))
async def save_pipeline(
    call: ApiCall,
    name: str,
    body: shapes.PipelineBody,
    if_match: Tag = None,
    if_none_match: Tag = None,
) -> Response:
    check_name(name)
    tenant, expected = call.tenant, _expected(if_match, if_none_match)
    document = await call.account.compute(partial(dump, body.pipeline), call.body_size, True)
    body.pipeline = None  # building the graph makes copies enough
    unset = call.host.tenant_secrets.names_unset_by(tenant)
    warnings = await graphs.warnings(call.account, document, tenant.plan, unset)
    room = tenant.plan.max_stored_bytes
    saved, is_new = await call.write(
        lambda connection: pipelines.save(connection, tenant.id, name, document, expected, room)
    )
    shown = {
        **saved,
        "warnings": [warning.to_dict(for_tenants(call.locale)) for warning in warnings],
    }
    return answer(shown, 201 if is_new else 200, _tag(saved["version"]))


@routes.delete("/{name}")
async def delete_pipeline(
    call: ApiCall, name: str, if_match: Tag = None, if_none_match: Tag = None
) -> Response:
    check_name(name)
    expected = _expected(if_match, if_none_match)
    await call.write(lambda c: pipelines.delete(c, call.tenant.id, name, expected))
    return Response(status_code=204)


def _expected(if_match: str | None, if_none_match: str | None) -> pipelines.Expected:
    return pipelines.Expected(
        _version("If-Match", if_match), _version("If-None-Match", if_none_match)
    )


def _version(header: str, tag: str | None) -> int | None:
    if tag is None:
        return None
    if tag == "*":
        return pipelines.ANY_VERSION
    # A proxy that compresses answers may have made the tag weak.
    if found := re.fullmatch(r'(?:W/)?("?)([0-9]{1,9})\1', tag):
        return int(found[2])
    raise Refusal(400, f'{header}: expected the ETag of a version, such as "3"')


def _tag(version: int) -> dict[str, str]:
    return {"ETag": f'"{version}"'}
