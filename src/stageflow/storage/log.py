"""The statements that keep each run's log and summary."""

import json
import re
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from stageflow.runtime.durable.store import Commit, RunStatus, RunSummary
from stageflow.storage.backends import Unusable
from stageflow.storage.tables import entries, runs

# What Postgres can index, held to on SQLite too so that the two behave alike.
is_storable_id = re.compile(r"[^\x00\ud800-\udfff]{0,500}").fullmatch

# Both databases read this as it stands, where SQLAlchemy spells ON CONFLICT once for each.
_ADD_RUN = sa.text(
    "INSERT INTO stageflow_runs (id, status, deadline, updated, details)"
    " VALUES (:run_id, :status, :deadline, :updated, :details) ON CONFLICT DO NOTHING"
)
# Every durable stage runs this one, so it is spelt for each driver and skips compilation.
_ADD_NEXT_ENTRY = {
    style: (
        "INSERT INTO stageflow_entries (run_id, sequence, checksum, data)"
        f" SELECT run_id, sequence + 1, {mark}, {mark} FROM stageflow_entries"
        f" WHERE run_id = {mark} AND sequence = {mark} ON CONFLICT DO NOTHING"
    )
    for style, mark in {"qmark": "?", "pyformat": "%s"}.items()
}
_UPDATE_RUN = runs.update().where(runs.c.id == sa.bindparam("run_id"))


def append(connection: sa.Connection, commit: Commit) -> bool:
    """Add an entry. Changes nothing, and returns False, unless it is its log's next."""
    if commit.sequence == 0:
        return _add_run(connection, commit)
    statement = _ADD_NEXT_ENTRY[connection.dialect.paramstyle]
    values = _checksum(commit.data), commit.data, commit.run_id, commit.sequence - 1
    if not connection.exec_driver_sql(statement, values).rowcount:
        return False
    if commit.summary:
        connection.execute(_UPDATE_RUN, _to_row(commit.summary))
    return True


def _add_run(connection: sa.Connection, commit: Commit) -> bool:
    assert commit.summary, "a run's first entry comes with its summary"
    if not connection.execute(_ADD_RUN, _to_row(commit.summary)).rowcount:
        return False
    entry = {"run_id": commit.run_id, "sequence": 0, "data": commit.data}
    connection.execute(entries.insert(), {**entry, "checksum": _checksum(commit.data)})
    return True


def read(connection: sa.Connection, run_id: str) -> list[str]:
    if not is_storable_id(run_id):
        return []
    query = sa.select(entries.c.sequence, entries.c.checksum, entries.c.data)
    rows = connection.execute(query.where(entries.c.run_id == run_id).order_by("sequence")).all()
    for place, (sequence, checksum, data) in enumerate(rows):
        if sequence != place or not isinstance(data, str) or checksum != _checksum(data):
            raise Unusable(f"entry {place} of run {run_id!r} is damaged or missing")
    return [data for _, _, data in rows]


def summaries(
    connection: sa.Connection, status: RunStatus | None, limit: int | None = None
) -> list[RunSummary]:
    query = runs.select().order_by(runs.c.updated.desc()).limit(limit)
    rows = connection.execute(query.where(runs.c.status == status) if status else query)
    return [_from_row(row) for row in rows.all()]


def due(connection: sa.Connection, now: float) -> list[str]:
    query = sa.select(runs.c.id).where(runs.c.status == "waiting", runs.c.deadline <= now)
    return list(connection.scalars(query.order_by(runs.c.deadline, runs.c.id)))


def delete(connection: sa.Connection, run_id: str) -> None:
    if is_storable_id(run_id):
        connection.execute(runs.delete().where(runs.c.id == run_id))


def _checksum(data: str) -> int:
    return crc32(data.encode())


def _to_row(run: RunSummary) -> dict[str, Any]:
    details = {"meters": dict(run.meters), "node": run.node, "input": run.input}
    return {
        "run_id": run.id,
        "status": run.status,
        "deadline": run.deadline,
        "updated": run.updated,
        "details": json.dumps(details, separators=(",", ":")),
    }


def _from_row(row: Any) -> RunSummary:
    try:
        details = json.loads(row.details)
        return RunSummary(row.id, row.status, deadline=row.deadline, updated=row.updated, **details)
    except (ValueError, TypeError) as error:
        raise Unusable(f"the summary of run {row.id!r} is damaged") from error
