"""The open requests of all runs, a row for each, so that they can be listed and linked to."""

import time
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow.server.db.runs import ENDED, OpenRequest, new_id
from stageflow.server.db.tables import questions, runs
from stageflow.storage.statements import Insert, Statement

ADD: Final = Insert(questions)

_CLOSE = Statement("DELETE FROM stageflow_questions WHERE run_id = :run_id AND id = :id")
_VALUE = Statement(
    "SELECT data FROM stageflow_values"
    " WHERE run_id = :run_id AND hash = :slot AND length(data) <= :most"
)


class Question(NamedTuple):
    key: str
    """Sorts by age. A request that is asked again, after a retry, gets another."""
    tenant: str
    run_id: str
    id: str
    opened: float
    deadline: float | None
    brief: str
    """A JSON object of its short keys, as they are listed."""
    detail: str
    """The slot of an object with the others. What is read from here has the object itself."""

    @property
    def json(self) -> str:
        return f'{self.brief[:-1]},"opened":{self.opened},{self.detail[1:]}'


def new(tenant: str, run_id: str, request: OpenRequest, brief: str) -> Question:
    return Question(
        new_id(), tenant, run_id, request.id, time.time(), request.deadline, brief, request.detail
    )


def close(connection: sa.Connection, run_id: str, request_ids: Iterable[str]) -> None:
    for id in request_ids:
        _CLOSE.execute(connection, run_id=run_id, id=id)


def read(connection: sa.Connection, tenant: str, key: str) -> Question | None:
    found = _with_details(connection, _open(tenant).where(questions.c.key == key), 0)
    return found[0][0] if found[0] else None


def listing(
    connection: sa.Connection, tenant: str, after: str, limit: int, most_bytes: int
) -> tuple[list[Question], bool]:
    """A page, oldest first, and whether more follow."""
    query = _open(tenant).where(questions.c.key > after).order_by(questions.c.key)
    found, is_cut = _with_details(connection, query.limit(limit + 1), most_bytes)
    return found[:limit], is_cut or len(found) > limit


def detail(connection: sa.Connection, run_id: str, slot: str, most: int = 2**31 - 1) -> str | None:
    """The JSON in a slot, unless it is longer than `most` or its run is gone."""
    if not slot.startswith("#"):
        return slot
    row = _VALUE.first(connection, run_id=run_id, slot=slot, most=most)
    return None if row is None else str(row[0])


def _open(tenant: str) -> sa.Select[Any]:
    # A timer closes a late one a moment after its deadline, or not until a suspension ends.
    is_in_time = questions.c.deadline.is_(None) | (questions.c.deadline > time.time())
    query = questions.select().join(runs).where(runs.c.status.not_in(ENDED))
    return query.where(questions.c.tenant == tenant, is_in_time)


def _with_details(
    connection: sa.Connection, query: sa.Select[Any], most_bytes: int
) -> tuple[list[Question], bool]:
    found: list[Question] = []
    size = 0
    for question in map(Question._make, connection.execute(query).all()):
        if size > most_bytes:
            return found, True
        if text := detail(connection, question.run_id, question.detail):
            found.append(question._replace(detail=text))
            size += len(text)
    return found, False
