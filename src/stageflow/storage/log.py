"""The statements that keep each run's log and summary."""

import json
import re
from itertools import pairwise
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from stageflow.runtime.replay.store import Commit, RunStatus, RunSummary, Tail
from stageflow.storage.backends import Unusable
from stageflow.storage.statements import Insert, Statement, replacing
from stageflow.storage.tables import entries, runs

# What Postgres can index, held to on SQLite too so that the two behave alike.
is_storable_id = re.compile(r"[^\x00\ud800-\udfff]{0,500}").fullmatch

# Both databases read these as they stand, where SQLAlchemy spells ON CONFLICT once for each.
_ADD_RUN = Statement(
    "INSERT INTO stageflow_runs (id, status, deadline, updated, details)"
    " VALUES (:id, :status, :deadline, :updated, :details) ON CONFLICT DO NOTHING"
)
_UPDATE_RUN = Statement(
    "UPDATE stageflow_runs SET status = :status, deadline = :deadline, updated = :updated,"
    " details = :details WHERE id = :id"
)
_ADD_FIRST_ENTRY = Statement(entries.insert())
_ADD_NEXT_ENTRY = Statement(
    "INSERT INTO stageflow_entries (run_id, sequence, checksum, data)"
    " SELECT run_id, sequence + 1, :checksum, :data FROM stageflow_entries"
    " WHERE run_id = :run_id AND sequence = :sequence - 1 ON CONFLICT DO NOTHING"
)
# Emptied and not deleted: a former owner must still find its next place taken.
_TAIL_START = (
    "coalesce((SELECT sequence FROM stageflow_entries WHERE run_id = :run_id AND data = ''"
    " ORDER BY sequence DESC LIMIT 1), 0) + 1"
)
_EMPTY_REPLACED = Statement(
    "UPDATE stageflow_entries SET data = '', checksum = 0"
    f" WHERE run_id = :run_id AND sequence >= {_TAIL_START}"
    " AND sequence > :after AND sequence < :before"
)
_ENTRIES = "SELECT sequence, checksum, data FROM stageflow_entries WHERE run_id = :run_id"
_READ = Statement(f"{_ENTRIES} ORDER BY sequence")
_READ_TAIL = Statement(
    f"{_ENTRIES} AND sequence = 0"
    f" UNION ALL {_ENTRIES} AND sequence >= {_TAIL_START} - 1 AND sequence > 0 ORDER BY sequence"
)
_DELETE_RUN = Statement(runs.delete().where(runs.c.id == sa.bindparam("id")))

ADD_ENTRIES = Insert(entries)
PUT_SUMMARIES = replacing(runs)
"""With `ADD_ENTRIES`, for a caller that knows by other means that it owns the runs."""


class Damaged(Unusable):
    """One run's log cannot be read, though the database can."""


def append(connection: sa.Connection, commit: Commit) -> bool:
    """Add an entry. Changes nothing, and returns False, unless it is its log's next."""
    if commit.sequence == 0:
        return _add_run(connection, commit)
    if not _ADD_NEXT_ENTRY.execute(connection, **entry_row(commit)).rowcount:
        return False
    if commit.checkpoint:
        empty_replaced(connection, commit)
    if commit.summary:
        _UPDATE_RUN.execute(connection, **summary_row(commit.summary))
    return True


def empty_replaced(connection: sa.Connection, checkpoint: Commit) -> None:
    for after, before in pairwise([0, *checkpoint.spared, checkpoint.sequence]):
        _EMPTY_REPLACED.execute(connection, run_id=checkpoint.run_id, after=after, before=before)


def _add_run(connection: sa.Connection, commit: Commit) -> bool:
    assert commit.summary, "a run's first entry comes with its summary"
    if not _ADD_RUN.execute(connection, **summary_row(commit.summary)).rowcount:
        return False
    _ADD_FIRST_ENTRY.execute(connection, **entry_row(commit))
    return True


def read(connection: sa.Connection, run_id: str) -> list[str]:
    return _checked(run_id, _rows(_READ, connection, run_id), 0)


def read_tail(connection: sa.Connection, run_id: str) -> Tail | None:
    rows = _rows(_READ_TAIL, connection, run_id)
    if not rows:
        return None
    [first] = _checked(run_id, rows[:1], 0)
    # The last emptied entry comes too, as proof that none is missing after it.
    if len(rows) > 1 and rows[1][2] == "":
        start = rows[1][0] + 1
        return Tail(first, start, _checked(run_id, rows[1:], start - 1)[1:])
    return Tail(first, 1, _checked(run_id, rows[1:], 1))


def _rows(query: Statement, connection: sa.Connection, run_id: str) -> list[Any]:
    return query.execute(connection, run_id=run_id).fetchall() if is_storable_id(run_id) else []


def _checked(run_id: str, rows: list[Any], start: int) -> list[str]:
    for place, (sequence, checksum, data) in enumerate(rows, start):
        if sequence != place or not isinstance(data, str) or checksum != _checksum(data):
            raise Damaged(f"entry {place} of run {run_id!r} is damaged or missing")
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
        _DELETE_RUN.execute(connection, id=run_id)


def _checksum(data: str) -> int:
    return crc32(data.encode())


def entry_row(commit: Commit) -> dict[str, Any]:
    place = {"run_id": commit.run_id, "sequence": commit.sequence}
    return {**place, "checksum": _checksum(commit.data), "data": commit.data}


def summary_row(run: RunSummary) -> dict[str, Any]:
    details = {"meters": dict(run.meters), "node": run.node, "input": run.input}
    return {
        "id": run.id,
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
