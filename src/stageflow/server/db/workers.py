"""Each process's heartbeat and commit log.

A heartbeat is a count and not a time, so no two machines' clocks are ever compared. Every
transaction of a worker adds to its log, which needs its row: so one whose row has been deleted
can write nothing more.
"""

import sqlalchemy as sa

from stageflow.server.db.tables import commit_log, workers
from stageflow.storage.statements import Statement

_JOIN = Statement("INSERT INTO stageflow_workers (id, beat) VALUES (:id, 0) ON CONFLICT DO NOTHING")
_BEAT = Statement("UPDATE stageflow_workers SET beat = :beat WHERE id = :id")
_ALL = Statement(workers.select())
_APPEND = Statement(
    "INSERT INTO stageflow_commit_log (worker, number, pages) VALUES (:worker, :number, :pages)"
    " ON CONFLICT DO NOTHING"
)
_TRIM = Statement(
    "DELETE FROM stageflow_commit_log WHERE worker = :worker AND number >= :start AND number < :end"
)


def join(connection: sa.Connection, worker: str) -> None:
    _JOIN.execute(connection, id=worker)


def beat(connection: sa.Connection, worker: str, count: int | None) -> bool:
    """Show that a worker lives, or with `None` that it has left. False if it was given up."""
    return bool(_BEAT.execute(connection, id=worker, beat=count).rowcount)


def beats(connection: sa.Connection) -> dict[str, int | None]:
    return dict(_ALL.execute(connection).fetchall())


def append(connection: sa.Connection, worker: str, number: int, pages: bytes) -> bool:
    """False if the log has this number already."""
    return bool(_APPEND.execute(connection, worker=worker, number=number, pages=pages).rowcount)


def trim(connection: sa.Connection, worker: str, numbers: range) -> None:
    _TRIM.execute(connection, worker=worker, start=numbers.start, end=numbers.stop)


def give_up(connection: sa.Connection, worker: str, beat: int | None) -> list[bytes] | None:
    """Shut a worker out and return its log, unless it has beaten since or is gone already."""
    this = workers.c.id == worker
    row = connection.execute(workers.select().where(this).with_for_update()).first()
    if row is None or row.beat != beat:
        return None
    log = sa.select(commit_log.c.pages).where(commit_log.c.worker == worker)
    found = list(connection.scalars(log.order_by(commit_log.c.number)))
    connection.execute(workers.delete().where(this))
    return found
