"""A record for each tenant, roles on tokens in place of plans, and the audit log."""

import time
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _required(name: str, kind: Any = sa.Text, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=default)


def upgrade() -> None:
    tenants = op.create_table(
        "stageflow_tenants",
        sa.Column("id", sa.Text, primary_key=True),
        _required("plan"),
        _required("overrides"),
        _required("metadata"),
        _required("status"),
        _required("secrets"),
        _required("created", sa.Double),
        _required("updated", sa.Double),
        _required("revision", sa.BigInteger),
        sa.Index("stageflow_tenants_by_revision", "revision"),
    )
    op.bulk_insert(tenants, _tenants_of_tokens())
    counter = op.create_table(
        "stageflow_directory", sa.Column("revision", sa.BigInteger, nullable=False)
    )
    op.bulk_insert(counter, [{"revision": 1}])
    with op.batch_alter_table("stageflow_tokens") as tokens:
        tokens.drop_column("plan")
        tokens.alter_column("tenant", nullable=True)
        tokens.add_column(_required("role", default="author"))
        tokens.add_column(_required("revision", sa.BigInteger, "1"))
    op.create_index("stageflow_tokens_by_revision", "stageflow_tokens", ["revision"])
    op.create_index("stageflow_tokens_by_tenant", "stageflow_tokens", ["tenant"])
    op.create_table(
        "stageflow_audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        _required("time", sa.Double),
        _required("actor"),
        _required("action"),
        sa.Column("tenant", sa.Text),
        _required("details"),
        sa.Index("stageflow_audit_by_tenant", "tenant", "id"),
    )


def _tenants_of_tokens() -> list[dict[str, Any]]:
    """Each has the plan of its newest valid token, and is suspended if it has none."""
    query = "SELECT tenant, plan, created, revoked FROM stageflow_tokens ORDER BY created"
    blank = {"overrides": "{}", "metadata": "{}", "secrets": "{}", "revision": 1}
    found: dict[str, dict[str, Any]] = {}
    for name, plan, created, revoked in op.get_bind().execute(sa.text(query)):
        tenant = found.setdefault(name, {"id": name, "created": created, "status": "suspended"})
        if revoked is None:
            tenant.update(plan=plan, status="active")
        elif tenant["status"] == "suspended":
            tenant.update(plan=plan)
    return [{**tenant, **blank, "updated": time.time()} for tenant in found.values()]
