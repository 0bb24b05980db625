"""The server's tables, beside the journal's and the queue's."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _run_key() -> sa.Column[str]:
    owner = sa.ForeignKey("stageflow_tenant_runs.id", ondelete="CASCADE")
    return sa.Column("run_id", sa.Text, owner, primary_key=True)


def _partial(name: str, where: str, *columns: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


runs = sa.Table(
    "stageflow_tenant_runs",
    metadata,
    _key("id"),
    _required("tenant"),
    _required("plan"),
    _required("status"),
    sa.Column("worker", sa.Text),
    _required("stretch", sa.Integer),
    _required("revision", sa.Integer),
    _required("events", sa.Integer),
    sa.Column("deadline", sa.Double),
    _required("created", sa.Double),
    _required("updated", sa.Double),
    sa.Column("name", sa.Text),
    sa.Column("version", sa.Integer),
    _required("brief"),
    _required("state"),
    sa.Column("outcome", sa.Text),
    sa.Column("size", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index("stageflow_tenant_runs_newest", "tenant", "id"),
    sa.Index("stageflow_tenant_runs_by_status", "tenant", "status", "id"),
    _partial("stageflow_tenant_runs_by_name", "name IS NOT NULL", "tenant", "name", "id"),
    _partial("stageflow_tenant_runs_by_name_alone", "name IS NOT NULL", "name", "id"),
    _partial("stageflow_tenant_runs_by_outcome", "outcome IS NOT NULL", "outcome", "id"),
    # These share their status with the completed ones, which are most.
    _partial(
        "stageflow_tenant_runs_over_budget",
        "outcome = 'budget_exceeded'",
        *("tenant", "status", "outcome", "id"),
    ),
    _partial("stageflow_tenant_runs_due", "status = 'waiting'", "deadline"),
    _partial(
        "stageflow_tenant_runs_queued",
        "status = 'running' AND worker IS NULL",
        "tenant",
        "deadline",
    ),
    _partial("stageflow_tenant_runs_owned", "worker IS NOT NULL", "worker"),
)

loads = sa.Table(
    "stageflow_loads",
    metadata,
    _key("tenant"),
    _required("working", sa.Integer),
    _required("queued", sa.Integer),
    _required("waiting", sa.Integer),
    _required("size", sa.BigInteger),
    sa.Column("called", sa.Double),
    sa.Column("credit", sa.Text, nullable=False, server_default="0"),
    sa.Column("last_top_up", sa.Text, nullable=False, server_default="0"),
    _required("leases"),
    _required("held"),
    _partial("stageflow_loads_with_a_line", "queued > 0", "tenant"),
)

# Apart from `runs`, whose rows are rewritten.
sources = sa.Table(
    "stageflow_sources",
    metadata,
    _run_key(),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("request_hash", sa.Text),
    _required("pipeline"),
    _required("vars"),
)

events = sa.Table(
    "stageflow_events",
    metadata,
    _run_key(),
    _key("last", sa.Integer),
    _required("lines", sa.LargeBinary),
)

values = sa.Table("stageflow_values", metadata, _run_key(), _key("hash"), _required("data"))

commands = sa.Table(
    "stageflow_commands",
    metadata,
    _run_key(),
    _key("id"),
    _required("position", sa.Integer),
    sa.Column("worker", sa.Text, index=True),
    _required("body"),
    sa.Column("reply", sa.Text),
)

answers = sa.Table(
    "stageflow_answers",
    metadata,
    _run_key(),
    _key("number", sa.Integer),
    _required("request_id"),
    _required("data"),
)

ledger = sa.Table(
    "stageflow_ledger",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    _required("tenant"),
    _required("run_id"),
    sa.Column("path", sa.Text),
    sa.Column("stage", sa.Text),
    _required("meter"),
    _required("amount", sa.Double),
    _required("charged", sa.Boolean),
    _required("time", sa.Double),
    sa.Column("pipeline", sa.Text),
    # Decimals as text, which both databases keep exactly.
    sa.Column("price", sa.Text),
    sa.Column("cost", sa.Text),
    sa.Column("prepaid", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("note", sa.Text),
    sa.Index("stageflow_ledger_by_tenant", "tenant", "time"),
)

# A row for a tenant's month, and one for each day and each pipeline of it.
sums = sa.Table(
    "stageflow_sums",
    metadata,
    _key("id"),
    *map(_required, ("month", "tenant", "kind", "name", "data")),
    sa.Index("stageflow_sums_by_month", "month", "kind", "tenant", "name"),
)

credits = sa.Table(
    "stageflow_credits",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    *map(_required, ("tenant", "key", "amount")),
    sa.Column("note", sa.Text),
    _required("time", sa.Double),
    sa.Column("balance", sa.Text),
    sa.Column("month", sa.Text),
    sa.Index("stageflow_credits_by_key", "tenant", "key", unique=True),
    sa.Index("stageflow_credits_by_month", "month", "tenant"),
)

# The ledger's rows up to this one were written before it held prices, and have yet to get them.
unpriced = sa.Table("stageflow_unpriced", metadata, _required("last_id", sa.BigInteger))

# A stage in here needs the meter, though it reserves none of it.
unreserved = sa.Table("stageflow_unreserved", metadata, _key("stage"), _key("meter"))

pipelines = sa.Table(
    "stageflow_pipelines",
    metadata,
    _key("tenant"),
    _key("name"),
    _key("version", sa.Integer),
    _required("updated", sa.Double),
    _required("document"),
)

offers = sa.Table("stageflow_offers", metadata, _key("plan"), _required("mark"))

workers = sa.Table("stageflow_workers", metadata, _key("id"), sa.Column("beat", sa.BigInteger))

commit_log = sa.Table(
    "stageflow_commit_log",
    metadata,
    sa.Column("worker", sa.Text, sa.ForeignKey(workers.c.id, ondelete="CASCADE"), primary_key=True),
    _key("number", sa.BigInteger),
    _required("pages", sa.LargeBinary),
)

triggers = sa.Table(
    "stageflow_triggers",
    metadata,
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
    _partial("stageflow_triggers_by_hook", "hook IS NOT NULL", "hook", "tenant"),
    _partial("stageflow_triggers_by_event", "event IS NOT NULL", "event", "tenant"),
    _partial("stageflow_triggers_by_due", "due IS NOT NULL", "due", "tenant"),
)

firings = sa.Table(
    "stageflow_firings",
    metadata,
    _key("tenant"),
    _key("trigger"),
    _key("number", sa.BigInteger),
    _required("time", sa.Double),
    _required("status"),
    sa.Column("run_id", sa.Text),
    sa.Column("reason", sa.Text),
    sa.ForeignKeyConstraint(
        ["tenant", "trigger"], [triggers.c.tenant, triggers.c.name], ondelete="CASCADE"
    ),
)

# The runs of a webhook or an event that came with an idempotency key. An event may have several.
keyed_runs = sa.Table(
    "stageflow_keyed_runs",
    metadata,
    _run_key(),
    _required("key"),
    _required("request_hash"),
    sa.Index("stageflow_keyed_runs_by_key", "key"),
)

questions = sa.Table(
    "stageflow_questions",
    metadata,
    _required("key"),
    _required("tenant"),
    _run_key(),
    _key("id"),
    _required("opened", sa.Double),
    sa.Column("deadline", sa.Double),
    _required("brief"),
    _required("detail"),
    sa.Index("stageflow_questions_oldest", "tenant", "key"),
)

notices = sa.Table(
    "stageflow_notices",
    metadata,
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

link_key = sa.Table("stageflow_link_key", metadata, _required("key"))
