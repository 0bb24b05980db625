"""Who answered each of a run's requests. It is kept for as long as the run is."""

import json
from typing import Any, Final

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.server.db import commands
from stageflow.server.db.ledger import storable
from stageflow.server.db.tables import answers
from stageflow.storage.statements import Insert

LONGEST_PAYLOAD: Final = 10_000
ADD: Final = Insert(answers)
_LOOKED_AT: Final = 20


class Answer(Struct):
    request_id: str
    input: str
    by: str | None
    at: float
    payload: str | None
    """As JSON. Without it, only the answer's event has it."""

    @property
    def size(self) -> int:
        return len(self.payload or "") + len(self.by or "") + len(self.input) + 100

    def to_dict(self) -> dict[str, Any]:
        shown = msgspec.structs.asdict(self)
        payload = shown.pop("payload")
        return shown if payload is None else shown | {"payload": json.loads(payload)}

    def to_row(self, run_id: str, number: int) -> dict[str, Any]:
        shown = json.dumps(self.to_dict(), separators=(",", ":"))
        return {"run_id": run_id, "number": number, "request_id": self.request_id, "data": shown}


def of_command(body: dict[str, Any], request_id: str) -> Answer:
    payload = body["payload"] if len(body["payload"]) <= LONGEST_PAYLOAD else None
    return Answer(request_id, body["type"], body["by"], body["at"], payload)


def listing(connection: sa.Connection, run_id: str, after: int, limit: int) -> list[dict[str, Any]]:
    """Oldest first, each with its `number`."""
    query = sa.select(answers.c.number, answers.c.data).order_by(answers.c.number).limit(limit)
    rows = connection.execute(query.where(answers.c.run_id == run_id, answers.c.number > after))
    return [{"number": number, **json.loads(data)} for number, data in rows]


def winner(
    connection: sa.Connection, run_id: str, kind: str, request_id: str | None
) -> dict[str, Any] | None:
    """The answer that the named request got, or else the last one of its type."""
    # In this order, since a worker moves an accepted answer from the one table to the other.
    accepted = [
        of_command(command.body, command.body["request_id"]).to_dict()
        for command in commands.open_for_run(connection, run_id)
        if command.body["action"] == "input" and not command.is_awaited
    ]
    query = sa.select(answers.c.data).where(answers.c.run_id == run_id)
    if request_id is not None:
        query = query.where(answers.c.request_id == storable(request_id))
    stored = connection.scalars(query.order_by(answers.c.number.desc()).limit(_LOOKED_AT))
    latest_first = [*reversed(accepted), *map(json.loads, stored)]
    return next(
        (a for a in latest_first if a["input"] == kind and request_id in (None, a["request_id"])),
        None,
    )
