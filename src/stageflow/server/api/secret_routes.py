"""A tenant's own secrets. No route gives a value back."""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta, Struct
from starlette.responses import Response

from stageflow.phrases import Phrase
from stageflow.server.api.exchange import ApiCall, answer
from stageflow.server.api.routing import Routes
from stageflow.server.errors import Refusal, about
from stageflow.server.plans import OPEN_TENANT

routes = Routes("/api/secrets")


class SecretBody(Struct):
    value: Annotated[str, Meta(min_length=1, max_length=16_000)]


class Secrets(TypedDict):
    names: list[str]
    missing: NotRequired[list[str]]
    source: str


@routes.get("", Secrets)
async def list_secrets(call: ApiCall) -> Response:
    secrets = call.host.tenant_secrets
    if not secrets.names:
        return answer({"names": [], "source": "env"})
    await call.host.directory.refresh()  # another process may have just stored one
    tenant = call.host.directory.get(call.tenant.id) or call.tenant
    names, missing = secrets.names_set_by(tenant), secrets.names_unset_by(tenant)
    return answer({"names": names, "missing": missing, "source": "tenant"})


@routes.put("/{name}", statuses=(204,))
async def set_secret(call: ApiCall, name: str, body: SecretBody) -> Response:
    # A pasted key, or one read from a file, often brings a line break along.
    if not (value := body.value.strip()):
        raise Refusal(400, about("value", Phrase("refusal.blank_secret")))
    return await _change(call, name, value)


@routes.delete("/{name}")
async def delete_secret(call: ApiCall, name: str) -> Response:
    return await _change(call, name, None)


async def _change(call: ApiCall, name: str, value: str | None) -> Response:
    host, tenant = call.host, call.tenant
    if tenant.id == OPEN_TENANT:
        raise Refusal(403, Phrase("refusal.open_secret"))
    await call.write(lambda c: host.tenant_secrets.change(c, call.actor, tenant, name, value))
    await host.directory.refresh()
    return Response(status_code=204)
