"""Workers' commit logs, tenants' loads, compressed events, and runs whose values stay JSON."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_RUNS = "stageflow_tenant_runs"
_BUILTIN_COUNTERS = ("steps", "iterations", "seconds")
_LATE_KEYS = {"frame_base": None, "journal_bytes": 0}
"""A state of the last release may lack these."""


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _key(name: str, kind: Any = sa.Text, *owner: sa.ForeignKey) -> sa.Column[Any]:
    return sa.Column(name, kind, *owner, primary_key=True, autoincrement=False)


def _partial(name: str, table: str, where: str, *columns: str) -> None:
    op.create_index(
        name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where)
    )


def _execute(sql: str, **values: Any) -> Any:
    return op.get_bind().execute(sa.text(sql), values)


def _dump(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def upgrade() -> None:
    op.create_table(
        "stageflow_loads",
        _key("tenant"),
        _required("working", sa.Integer),
        _required("queued", sa.Integer),
        _required("waiting", sa.Integer),
        _required("size", sa.BigInteger),
        sa.Column("called", sa.Double),
        _required("leases"),
        _required("held"),
    )
    _partial("stageflow_loads_with_a_line", "stageflow_loads", "queued > 0", "tenant")
    op.create_table(
        "stageflow_commit_log",
        _key("worker", sa.Text, sa.ForeignKey("stageflow_workers.id", ondelete="CASCADE")),
        _key("number", sa.BigInteger),
        _required("pages", sa.LargeBinary),
    )
    op.create_table(
        "stageflow_answers",
        _key("run_id", sa.Text, sa.ForeignKey(f"{_RUNS}.id", ondelete="CASCADE")),
        _key("number", sa.Integer),
        _required("request_id"),
        _required("data"),
    )
    op.create_table("stageflow_unreserved", _key("stage"), _key("meter"))
    for name in ("pipeline", "price", "cost"):
        op.add_column("stageflow_ledger", sa.Column(name, sa.Text))
    _execute(f"UPDATE stageflow_ledger SET pipeline = (SELECT name FROM {_RUNS} WHERE id = run_id)")
    _empty_the_queue()
    _compress_events()
    _convert_runs()
    _convert_commands()
    if op.get_bind().dialect.name == "postgresql":  # compressing it would cost more than its life
        _execute("ALTER TABLE stageflow_commit_log ALTER pages SET STORAGE EXTERNAL")


def _empty_the_queue() -> None:
    """A run's row says that it is queued, and nothing would take these workflows."""
    schema = "dbos" if op.get_bind().dialect.name == "postgresql" else None
    if sa.inspect(op.get_bind()).has_table("workflow_status", schema):
        _execute(
            f"DELETE FROM {'dbos.' if schema else ''}workflow_status"
            " WHERE name = 'stretch' AND application_name = 'stageflow'"
            f" AND substr(workflow_uuid, 1, 32) IN (SELECT id FROM {_RUNS})"
        )


def _run_ids() -> Iterator[str]:
    last = ""
    query = f"SELECT id FROM {_RUNS} WHERE id > :last ORDER BY id LIMIT 1000"
    while found := _execute(query, last=last).scalars().all():
        yield from found
        last = found[-1]


def _compress_events() -> None:
    packed = op.create_table(
        "stageflow_packed_events",
        _key("run_id", sa.Text, sa.ForeignKey(f"{_RUNS}.id", ondelete="CASCADE")),
        _key("last", sa.Integer),
        _required("lines", sa.LargeBinary),
    )
    for run_id in _run_ids():
        old = _execute('SELECT "last", lines FROM stageflow_events WHERE run_id = :id', id=run_id)
        rows = [
            {"run_id": run_id, "last": last, "lines": zlib.compress(lines.encode(), 1)}
            for last, lines in old
        ]
        op.bulk_insert(packed, rows)
    op.drop_table("stageflow_events")
    op.rename_table("stageflow_packed_events", "stageflow_events")


def _convert_runs() -> None:
    op.add_column(_RUNS, sa.Column("outcome", sa.Text))
    op.add_column(_RUNS, sa.Column("size", sa.BigInteger, nullable=False, server_default="0"))
    op.drop_index(f"{_RUNS}_due")
    op.drop_index(f"{_RUNS}_queued")
    _execute(f"UPDATE {_RUNS} SET stretch = claim")
    op.drop_column(_RUNS, "claim")
    for run_id in _run_ids():
        _convert_run(run_id)
    queued = "status = 'running' AND worker IS NULL"
    _execute(f"UPDATE {_RUNS} SET deadline = updated WHERE {queued}")
    _partial(f"{_RUNS}_due", _RUNS, "status = 'waiting'", "deadline")
    _partial(f"{_RUNS}_queued", _RUNS, queued, "tenant", "deadline")
    _partial(f"{_RUNS}_owned", _RUNS, "worker IS NOT NULL", "worker")
    op.drop_table("stageflow_holds")
    # No worker of the last release can write to these tables, so each counts as having left.
    _execute("DELETE FROM stageflow_workers")
    _execute(
        "INSERT INTO stageflow_workers (id)"
        f" SELECT DISTINCT worker FROM {_RUNS} WHERE worker IS NOT NULL"
    )
    _execute(
        "INSERT INTO stageflow_loads (tenant, working, queued, waiting, size, leases, held)"
        f" SELECT tenant, count(worker), count(*) FILTER (WHERE {queued}),"
        " count(*) FILTER (WHERE status = 'waiting'), sum(size), '{}', '{}'"
        f" FROM {_RUNS} GROUP BY tenant"
    )
    _execute(
        "INSERT INTO stageflow_loads (tenant, working, queued, waiting, size, leases, held)"
        " SELECT tenant, 0, 0, 0, sum(length(document) + 1000), '{}', '{}'"
        " FROM stageflow_pipelines WHERE true GROUP BY tenant"
        " ON CONFLICT (tenant) DO UPDATE SET size = stageflow_loads.size + excluded.size"
    )


def _convert_run(run_id: str) -> None:
    row = _execute(f"SELECT brief, state, updated FROM {_RUNS} WHERE id = :id", id=run_id).one()
    try:
        brief, state = json.loads(row.brief), _LATE_KEYS | json.loads(row.state)
        outcome = brief.pop("outcome")
        _convert_state(run_id, state, outcome)
        brief["questions"] = len(state["requests"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return  # that run will say that it is damaged, and the others are not held up
    _execute(
        f"UPDATE {_RUNS} SET brief = :brief, state = :state, outcome = :outcome, size = :size"
        " WHERE id = :id",
        id=run_id,
        brief=_dump(brief),
        state=(text := _dump(state)),
        outcome=outcome,
        size=state["kept_bytes"] + state["journal_bytes"] + len(text),
    )
    if state["stop"] and state["stop"].get("scope") == "month":
        keep = f"UPDATE {_RUNS} SET deadline = :until WHERE id = :id"
        _execute(keep, id=run_id, until=_week_into_next_month(row.updated))


def _week_into_next_month(moment: float) -> float:
    later = datetime.fromtimestamp(moment, UTC).replace(day=28) + timedelta(days=4)
    return datetime(later.year, later.month, 8, tzinfo=UTC).timestamp()


def _convert_state(run_id: str, state: dict[str, Any], outcome: str | None) -> None:
    base = state.pop("frame_base") or "{}"
    if base[0] == "#":
        query = "SELECT data FROM stageflow_values WHERE run_id = :id AND hash = :hash"
        base = _execute(query, id=run_id, hash=base).scalar()
    if state["frame"] is not None:
        state["frame"] = {
            k: slot for k, slot in (json.loads(base) | state["frame"]).items() if slot
        }
    state["edits"] = {k: _dump(value) for k, value in state["edits"].items()} | state.pop("drops")
    state["journal_status"] = outcome or "running"
    state["stop"] = state["result"] if outcome == "budget_exceeded" else None
    state["result"], state["artifacts"] = _dump(state["result"]), _dump(state["artifacts"])
    for request in state["requests"]:
        detail: Any = {"payload_schema": request.pop("payload_schema"), "prompt": None, "shown": {}}
        request["detail"] = _dump(detail)
    state["billed"] = {k: n for k, n in state["billed"].items() if k in _BUILTIN_COUNTERS}
    if not state.pop("has_journal"):
        state["journal_bytes"] = 0
    elif not state["journal_bytes"]:
        query = "SELECT sum(length(data)) FROM stageflow_entries WHERE run_id = :id"
        state["journal_bytes"] = _execute(query, id=run_id).scalar() or 0
    state["holds"] = holds = defaultdict[str, float](float)
    query = "SELECT meter, amount FROM stageflow_holds WHERE run_id = :id"
    for meter, amount in _execute(query, id=run_id):
        holds[meter] += amount
    state["kept_bytes"] = _execute(
        "SELECT (SELECT length(pipeline) + length(vars) FROM stageflow_sources WHERE run_id = :id)"
        " + (SELECT coalesce(sum(length(lines)), 0) FROM stageflow_events WHERE run_id = :id)"
        " + (SELECT coalesce(sum(length(data)), 0) FROM stageflow_values WHERE run_id = :id)",
        id=run_id,
    ).scalar()


def _convert_commands() -> None:
    """Only the answers that were accepted for a queued run are still wanted."""
    _execute("DELETE FROM stageflow_commands WHERE worker IS NOT NULL OR reply IS NOT NULL")
    for run_id, command_id, text in _execute(
        "SELECT run_id, id, body FROM stageflow_commands"
    ).all():
        body = json.loads(text)
        _execute(
            "UPDATE stageflow_commands SET body = :body WHERE run_id = :run AND id = :id",
            body=_dump(body | {"payload": _dump(body["payload"]), "by": None}),
            run=run_id,
            id=command_id,
        )
