"""Who may call which route. This table alone decides, and a route that it lacks is refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from stageflow.phrases import Phrase
from stageflow.server.callers import Role
from stageflow.server.errors import Refusal
from stageflow.server.service import links

_AUTHOR: Final = frozenset[Role]({"author"})
_RUNNER: Final = frozenset[Role]({"author", "runner"})
_VIEWER: Final = frozenset[Role]({"author", "runner", "viewer"})
_APPROVER: Final = frozenset[Role]({"approver"})
_OPERATOR: Final = frozenset[Role]({"operator"})


@dataclass(frozen=True)
class AccessRule:
    roles: frozenset[Role] = frozenset()
    """An operator that names a tenant is that tenant's author."""
    changes: bool = False
    """A suspended tenant may call only what changes nothing."""
    only: Mapping[Role, tuple[str, Callable[[Any], bool]]] = field(default_factory=dict)
    """For a role that may do part of what the route does: which part, and a test of the body."""
    blind: frozenset[Role] = frozenset()
    """Roles that are told that it was done, and nothing else."""
    is_public: bool = False
    link: links.Kind | None = None
    """For a route whose path has a token, which stands for the tenant in place of a sign-in."""

    @property
    def is_for_operators(self) -> bool:
        return self.roles == _OPERATOR

    def check_role(self, role: Role) -> None:
        if role in self.roles:
            return
        if self.is_for_operators:
            raise Refusal(403, "only an operator's token may call this")
        if role == "operator":
            raise Refusal(403, "an operator calls this with the header Stageflow-Tenant")
        raise Refusal(403, Phrase("refusal.role", role=role))

    def check_body(self, role: Role, body: Any) -> None:
        if role in self.only:
            what, allows = self.only[role]
            if not allows(body):
                raise Refusal(403, f"the role {role} may only {what}")


def _starts_saved(body: Any) -> bool:
    is_debugged = body.mode == "step" or body.delay or body.breakpoints
    return body.pipeline is None and not is_debugged


def _stops(body: Any) -> bool:
    return bool(body.action == "stop")


NOBODY: Final = AccessRule()
_PUBLIC: Final = AccessRule(is_public=True)
_READ: Final = AccessRule(_VIEWER)
_WRITE: Final = AccessRule(_AUTHOR, changes=True)
_INSPECT: Final = AccessRule(_OPERATOR)
_OPERATE: Final = AccessRule(_OPERATOR, changes=True)

RULES: Final[Mapping[str, AccessRule]] = {
    "GET /healthz": _PUBLIC,
    "GET /api/caller": AccessRule(_VIEWER | _APPROVER | _OPERATOR),
    "GET /api/meta": _READ,
    "GET /api/stages": _READ,
    "GET /api/schema": _READ,
    "GET /api/examples": _READ,
    "POST /api/validate": _READ,
    "GET /api/usage": _READ,
    "GET /api/secrets": _READ,
    "PUT /api/secrets/{name}": _WRITE,
    "DELETE /api/secrets/{name}": _WRITE,
    "GET /api/pipelines": _READ,
    "GET /api/pipelines/{name}": _READ,
    "GET /api/pipelines/{name}/versions": _READ,
    "PUT /api/pipelines/{name}": _WRITE,
    "DELETE /api/pipelines/{name}": _WRITE,
    "POST /api/run": AccessRule(
        _RUNNER, True, {"runner": ("start saved pipelines, with no debugger", _starts_saved)}
    ),
    "GET /api/runs": _READ,
    "GET /api/run/{id}": _READ,
    "GET /api/run/{id}/pipeline": _READ,
    "GET /api/run/{id}/answers": _READ,
    "GET /api/run/{id}/events": _READ,
    "DELETE /api/run/{id}": _WRITE,
    "POST /api/run/{id}/control": AccessRule(_RUNNER, True, {"runner": ("stop a run", _stops)}),
    "POST /api/run/{id}/vars": _WRITE,
    "POST /api/run/{id}/input": AccessRule(_RUNNER | _APPROVER, True, blind=_APPROVER),
    "POST /mcp": AccessRule(_VIEWER | _APPROVER),  # each tool is held to the rules of its routes
    "GET /api/questions": AccessRule(_VIEWER | _APPROVER),
    "GET /answer/{token}": AccessRule(_APPROVER, link="answer"),
    "POST /answer/{token}": AccessRule(_APPROVER, True, link="answer"),
    "GET /api/automations": _READ,
    "GET /api/schedule": _READ,
    "GET /api/triggers": _READ,
    "GET /api/triggers/{name}": _READ,
    "GET /api/triggers/{name}/firings": _READ,
    "PUT /api/triggers/{name}": _WRITE,
    "DELETE /api/triggers/{name}": _WRITE,
    "GET /api/events": _READ,
    "POST /api/events": AccessRule(_RUNNER, True),
    "POST /hooks/{token}": AccessRule(_RUNNER, True, link="hooks"),
    "GET /metrics": _INSPECT,
    "GET /api/admin/tenants": _INSPECT,
    "GET /api/admin/tenants/{id}": _INSPECT,
    "PUT /api/admin/tenants/{id}": _OPERATE,
    "DELETE /api/admin/tenants/{id}": _OPERATE,
    "GET /api/admin/tenants/{id}/tokens": _INSPECT,
    "POST /api/admin/tenants/{id}/tokens": _OPERATE,
    "DELETE /api/admin/tenants/{id}/tokens/{token}": _OPERATE,
    "POST /api/admin/tenants/{id}/credits": _OPERATE,
    "GET /api/admin/ledger": _INSPECT,
    "GET /api/admin/plans": _INSPECT,
    "GET /api/admin/runs": _INSPECT,
    "GET /api/admin/audit": _INSPECT,
}
