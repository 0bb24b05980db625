"""Triggers and their firings, notices for the host, and a row for each open question."""

import json
import secrets
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _of_a_run() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["run_id"], ["stageflow_tenant_runs.id"], ondelete="CASCADE")


def _index_where_set(name: str, table: str, column: str, columns: list[str]) -> None:
    where = sa.text(f"{column} IS NOT NULL")
    op.create_index(name, table, columns, sqlite_where=where, postgresql_where=where)


def upgrade() -> None:
    _create_triggers()
    _create_questions()
    op.create_table(
        "stageflow_notices",
        _key("id"),
        _required("tenant"),
        _required("type"),
        _required("time", sa.Double),
        _required("due", sa.Double),
        _required("data"),
        sa.Column("question", sa.Text),
        sa.Column("detail", sa.Text),
        sa.Index("stageflow_notices_due", "due"),
        sa.Index("stageflow_notices_by_tenant", "tenant", "due"),
    )
    link_key = op.create_table("stageflow_link_key", _required("key"))
    op.bulk_insert(link_key, [{"key": secrets.token_hex(32)}])
    _index_where_set(
        "stageflow_tenant_runs_by_name", "stageflow_tenant_runs", "name", ["tenant", "name", "id"]
    )
    _index_where_set(
        "stageflow_tenant_runs_by_name_alone", "stageflow_tenant_runs", "name", ["name", "id"]
    )
    _index_where_set(
        "stageflow_tenant_runs_by_outcome", "stageflow_tenant_runs", "outcome", ["outcome", "id"]
    )
    is_over = sa.text("outcome = 'budget_exceeded'")
    op.create_index(
        "stageflow_tenant_runs_over_budget",
        "stageflow_tenant_runs",
        ["tenant", "status", "outcome", "id"],
        sqlite_where=is_over,
        postgresql_where=is_over,
    )


def _create_triggers() -> None:
    op.create_table(
        "stageflow_triggers",
        _key("tenant"),
        _key("name"),
        _required("pipeline"),
        sa.Column("version", sa.Integer),
        _required("vars"),
        _required("cause"),
        _required("created", sa.Double),
        _required("updated", sa.Double),
        sa.Column("hook", sa.Text),
        sa.Column("event", sa.Text),
        sa.Column("spacing", sa.Double),
        sa.Column("due", sa.Double),
        _required("enabled", sa.Boolean),
        sa.Column("paused", sa.Text),
        _required("failures", sa.Integer),
        _required("firings", sa.BigInteger),
        sa.Column("last_run", sa.Text),
        sa.Index("stageflow_triggers_by_age", "tenant", "created"),
    )
    for column in ("hook", "event", "due"):
        name = f"stageflow_triggers_by_{column}"
        _index_where_set(name, "stageflow_triggers", column, [column, "tenant"])
    op.create_table(
        "stageflow_firings",
        _key("tenant"),
        _key("trigger"),
        _key("number", sa.BigInteger),
        _required("time", sa.Double),
        _required("status"),
        sa.Column("run_id", sa.Text),
        sa.Column("reason", sa.Text),
        sa.ForeignKeyConstraint(
            ["tenant", "trigger"],
            ["stageflow_triggers.tenant", "stageflow_triggers.name"],
            ondelete="CASCADE",
        ),
    )
    op.create_table(
        "stageflow_keyed_runs",
        _key("run_id"),
        _required("key"),
        _required("request_hash"),
        _of_a_run(),
        sa.Index("stageflow_keyed_runs_by_key", "key"),
    )


def _create_questions() -> None:
    questions = op.create_table(
        "stageflow_questions",
        _required("key"),
        _required("tenant"),
        _key("run_id"),
        _key("id"),
        _required("opened", sa.Double),
        sa.Column("deadline", sa.Double),
        _required("brief"),
        _required("detail"),
        _of_a_run(),
        sa.Index("stageflow_questions_oldest", "tenant", "key"),
    )
    op.bulk_insert(questions, list(_open_questions()))


def _open_questions() -> Iterator[dict[str, Any]]:
    query = (
        "SELECT id, tenant, name, updated, state FROM stageflow_tenant_runs"
        " WHERE status IN ('running', 'waiting')"
    )
    for run_id, tenant, name, updated, state in op.get_bind().execute(sa.text(query)).all():
        try:
            requests = json.loads(state).get("requests", ())
        except ValueError:  # a worker will fail the run, and say so
            continue
        for request in requests:
            brief = {key: request[key] for key in ("id", "input", "node", "deadline")}
            yield {
                "key": f"{int(updated * 1e6):014x}{secrets.token_hex(9)}",
                "tenant": tenant,
                "run_id": run_id,
                "opened": updated,
                "brief": json.dumps({"run": run_id, "name": name, **brief}),
                **{key: request[key] for key in ("id", "deadline", "detail")},
            }
