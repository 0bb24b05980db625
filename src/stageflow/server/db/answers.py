"""Who answered each of a run's requests. It is kept for as long as the run is."""

import json
from collections.abc import Callable
from typing import Any, Final

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from stageflow.server.db.ledger import storable
from stageflow.server.db.runs import RunRecord
from stageflow.server.db.tables import answers
from stageflow.storage.statements import Insert

LONGEST_PAYLOAD: Final = 10_000
ADD: Final = Insert(answers)
_LOOKED_AT: Final = 20


class StoredAnswer(Struct):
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


def of_command(body: dict[str, Any], request_id: str, mask: Callable[[str], str]) -> StoredAnswer:
    """`mask` takes the run's secrets out of a text."""
    text = body["payload"]
    is_shown = len(text) <= LONGEST_PAYLOAD and mask(text) == text
    return StoredAnswer(
        request_id, body["type"], body["by"], body["at"], text if is_shown else None
    )


def next_row(run: RunRecord, answer: StoredAnswer) -> dict[str, Any]:
    """Count one more answer to a run, and return it as it is to be stored."""
    state, shown = run.state, json.dumps(answer.to_dict(), separators=(",", ":"))
    state.answers += 1
    state.kept_bytes += answer.size
    key = {"run_id": run.id, "number": state.answers}
    return key | {"request_id": answer.request_id, "data": shown}


def listing(connection: sa.Connection, run_id: str, after: int, limit: int) -> list[dict[str, Any]]:
    """Oldest first, each with its `number`."""
    query = sa.select(answers.c.number, answers.c.data).order_by(answers.c.number).limit(limit)
    rows = connection.execute(query.where(answers.c.run_id == run_id, answers.c.number > after))
    return [{"number": number, **json.loads(data)} for number, data in rows]


def winner(
    connection: sa.Connection, run_id: str, kind: str, request_id: str | None
) -> dict[str, Any] | None:
    """The answer that the named request got, or else the last one of its type."""
    query = sa.select(answers.c.data).where(answers.c.run_id == run_id)
    if request_id is not None:
        query = query.where(answers.c.request_id == storable(request_id))
    stored = connection.scalars(query.order_by(answers.c.number.desc()).limit(_LOOKED_AT))
    return next((answer for answer in map(json.loads, stored) if answer["input"] == kind), None)
