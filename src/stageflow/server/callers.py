"""Who is calling."""

from dataclasses import dataclass
from typing import Final, Literal, get_args

TenantRole = Literal["approver", "viewer", "runner", "author"]
Role = Literal[TenantRole, "operator"]
TENANT_ROLES: Final[tuple[TenantRole, ...]] = get_args(TenantRole)


@dataclass(frozen=True)
class Caller:
    """What a credential stands for. A host's `authenticate` function returns one."""

    tenant: str | None
    """The tenant's id. An operator has none."""
    role: Role = "viewer"
    subject: str | None = None
    """Who it is, for the record: a token's id, or a user's."""
    expires: float | None = None
    """The Unix time at which the credential ends, and its event streams with it."""

    def __post_init__(self) -> None:
        if self.role not in (*TENANT_ROLES, "operator"):
            raise ValueError(f"no role {self.role!r} (roles: {', '.join(get_args(Role))})")
        for what, value in (("a tenant's id", self.tenant), ("a subject", self.subject)):
            if not isinstance(value, str | None):
                raise TypeError(f"{what} is a string, and not {type(value).__name__}")
        if (self.tenant is None) != (self.role == "operator"):
            raise ValueError("an operator has no tenant, and every other caller has one")
