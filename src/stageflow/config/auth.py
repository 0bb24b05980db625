"""`[auth]`: how the server checks the JWTs of the host's own login."""

from collections.abc import Collection
from dataclasses import dataclass, fields

from stageflow.config.errors import no_such_plan
from stageflow.config.table import Table


@dataclass(frozen=True)
class Auth:
    """Has either `jwks_url` or `secret`, which decides the algorithms that are accepted."""

    issuer: str
    audience: str
    jwks_url: str | None = None
    secret: str | None = None
    """The name of the environment variable that holds an HS256 key."""
    tenant_claim: str = "tenant"
    role_claim: str = "role"
    default_plan: str | None = None
    """The plan of a tenant that is created when it first signs in."""


def read_auth(table: Table, plans: Collection[str]) -> Auth:
    table.only(*(each.name for each in fields(Auth)))
    given = {key: text for key in table.values if (text := table.text(key))}
    for key in ("issuer", "audience"):
        if key not in given:
            raise table.error(key, "this is needed, or a JWT meant for another service would pass")
    if ("jwks_url" in given) == ("secret" in given):
        raise table.error("jwks_url", "give either this or secret, and not both")
    auth = Auth(**given)
    if auth.default_plan is not None and auth.default_plan not in plans:
        raise table.error("default_plan", no_such_plan(auth.default_plan, plans))
    return auth
