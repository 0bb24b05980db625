"""Heartbeats. Each is a count and not a time, so no two machines' clocks are ever compared."""

import sqlalchemy as sa

from stageflow.server.db.tables import workers

_BEAT = sa.text(
    "INSERT INTO stageflow_workers (id, beat) VALUES (:id, :beat)"
    " ON CONFLICT (id) DO UPDATE SET beat = excluded.beat"
)
_ALL = workers.select()


def beat(connection: sa.Connection, worker: str, count: int | None) -> None:
    """Show that a worker lives. A count of `None` says that it has left."""
    connection.execute(_BEAT, {"id": worker, "beat": count})


def beats(connection: sa.Connection) -> dict[str, int | None]:
    return {row.id: row.beat for row in connection.execute(_ALL)}


def forget(connection: sa.Connection, worker: str) -> None:
    connection.execute(workers.delete().where(workers.c.id == worker))
