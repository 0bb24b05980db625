"""What the tests that walk every route need to know of each. A new route fails them until it is
here. Nothing is read from the server's own table, so that a slip there shows."""

import re

from stageflow.config import Config
from stageflow.server import create_app
from tests.server.graphs import chain, wait

OPERATIONS = {
    f"{method.upper()} {path}": operation
    for path, operations in create_app(Config()).openapi()["paths"].items()
    for method, operation in operations.items()
}

PUBLIC = set()
"""For a route that takes no bearer token."""
AUTHOR = {"author"}
RUNNERS = {"runner", "author"}
READERS = {"viewer", "runner", "author"}
OPERATOR = {"operator"}

ROLES = {
    "GET /healthz": PUBLIC,
    "GET /api/caller": {"approver", *READERS, *OPERATOR},
    "GET /api/meta": READERS,
    "GET /api/stages": READERS,
    "GET /api/schema": READERS,
    "GET /api/examples": READERS,
    "POST /api/validate": READERS,
    "GET /api/usage": READERS,
    "GET /api/secrets": READERS,
    "PUT /api/secrets/{name}": AUTHOR,
    "DELETE /api/secrets/{name}": AUTHOR,
    "GET /api/pipelines": READERS,
    "GET /api/pipelines/{name}": READERS,
    "GET /api/pipelines/{name}/versions": READERS,
    "PUT /api/pipelines/{name}": AUTHOR,
    "DELETE /api/pipelines/{name}": AUTHOR,
    "POST /api/run": RUNNERS,
    "GET /api/runs": READERS,
    "GET /api/run/{id}": READERS,
    "DELETE /api/run/{id}": AUTHOR,
    "GET /api/run/{id}/pipeline": READERS,
    "GET /api/run/{id}/answers": READERS,
    "GET /api/run/{id}/events": READERS,
    "POST /api/run/{id}/control": RUNNERS,
    "POST /api/run/{id}/vars": AUTHOR,
    "POST /api/run/{id}/input": {"approver", *RUNNERS},
    "POST /mcp": {"approver", *READERS},
    "GET /api/questions": {"approver", *READERS},
    "GET /answer/{token}": PUBLIC,
    "POST /answer/{token}": PUBLIC,
    "GET /api/automations": READERS,
    "GET /api/schedule": READERS,
    "GET /api/triggers": READERS,
    "GET /api/triggers/{name}": READERS,
    "GET /api/triggers/{name}/firings": READERS,
    "PUT /api/triggers/{name}": AUTHOR,
    "DELETE /api/triggers/{name}": AUTHOR,
    "GET /api/events": READERS,
    "POST /api/events": RUNNERS,
    "POST /hooks/{token}": PUBLIC,
    "GET /metrics": OPERATOR,
    "GET /api/admin/tenants": OPERATOR,
    "GET /api/admin/tenants/{id}": OPERATOR,
    "PUT /api/admin/tenants/{id}": OPERATOR,
    "DELETE /api/admin/tenants/{id}": OPERATOR,
    "GET /api/admin/tenants/{id}/tokens": OPERATOR,
    "POST /api/admin/tenants/{id}/tokens": OPERATOR,
    "DELETE /api/admin/tenants/{id}/tokens/{token}": OPERATOR,
    "POST /api/admin/tenants/{id}/credits": OPERATOR,
    "GET /api/admin/ledger": OPERATOR,
    "GET /api/admin/plans": OPERATOR,
    "GET /api/admin/runs": OPERATOR,
    "GET /api/admin/audit": OPERATOR,
}
"""Who may call each route."""

MINE = "mine"
"""The name of whatever `furnish` makes."""

BODIES = {
    "POST /mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    "POST /api/validate": {"pipeline": chain()},
    "PUT /api/secrets/{name}": {"value": "a secret"},
    "PUT /api/pipelines/{name}": {"pipeline": chain()},
    "PUT /api/triggers/{name}": {"pipeline": MINE, "on": {"webhook": {}}},
    "POST /api/events": {"type": "ticket.created"},
    "POST /api/run": {"name": MINE},
    "POST /api/run/{id}/control": {"action": "stop"},
    "POST /api/run/{id}/vars": {"set": {"a": 1}},
    "POST /api/run/{id}/input": {"type": "approval", "payload": {"ok": True}},
    "POST /api/admin/tenants/{id}/credits": {"amount": "1"},
}
"""A body of the right shape, which the least of the route's roles may send. `{}` if left out."""

ONLY_READ = {"POST /api/validate", "POST /mcp"}
"""Routes that a suspended tenant may call, beside every GET."""


def furnish(author):
    """Give a tenant one of each thing that a path can name. Returns the value of each path's
    first parameter, by the path up to there."""
    author.ok("PUT", f"/api/pipelines/{MINE}", 201, json={"pipeline": chain(wait())})
    author.ok("PUT", f"/api/triggers/{MINE}", 201, json=BODIES["PUT /api/triggers/{name}"])
    return {
        "/api/pipelines/{name}": MINE,
        "/api/triggers/{name}": MINE,
        "/api/run/{id}": author.run(None, name=MINE)["id"],
        "/api/secrets/{name}": "CRM_TOKEN",
    }


SIGNED_IN = [route for route, roles in ROLES.items() if roles]
OF_TENANTS = [route for route in SIGNED_IN if ROLES[route] != OPERATOR]
UNKNOWN = "0" * 32


def address(route, things=None):
    """The route's path, naming one of `things`, or else something that does not exist."""
    path = route.split()[1]
    if things and (first := re.match(r"[^{]*\{\w+\}", path)):
        path = re.sub(r"\{\w+\}", things[first[0]], path, count=1)
    return re.sub(r"\{\w+\}", UNKNOWN, path)


def call(client, route, things=None, **options):
    if "content" not in options and "requestBody" in OPERATIONS[route]:
        options["json"] = BODIES.get(route, {})
    return client.request(route.split()[0], address(route, things), **options)
