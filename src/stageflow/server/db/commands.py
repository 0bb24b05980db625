"""Messages for a run's worker, which may be in any process, and its replies."""

import json
import secrets
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from stageflow.server.db.runs import RunRecord
from stageflow.server.db.tables import commands
from stageflow.server.jsontext import dump, parse_object
from stageflow.storage.statements import Statement, among_ids


class Command(NamedTuple):
    run_id: str
    id: str
    body: dict[str, Any]
    """A tenant's values are in it as JSON."""
    is_awaited: bool
    """False for one that was accepted while the run had no worker."""


class CommandReply(NamedTuple):
    status: int = 200
    error: str = ""


_OF_RUN = commands.c.run_id == sa.bindparam("run")
_THIS = _OF_RUN & (commands.c.id == sa.bindparam("command"))
_IS_OPEN = commands.c.reply.is_(None)
_OPEN = (
    sa.select(commands.c.run_id, commands.c.id, commands.c.body, commands.c.worker)
    .where(_IS_OPEN)
    .order_by(commands.c.position)
)
_OPEN_FOR_RUN = Statement(_OPEN.where(_OF_RUN))
_OPEN_FOR_WORKER = Statement(
    _OPEN.with_only_columns(commands.c.run_id, commands.c.id).where(
        commands.c.worker == sa.bindparam("worker")
    )
)
_WITHDRAW = commands.delete().where(among_ids(commands.c.run_id), _IS_OPEN)
_WITHDRAW_OPEN = Statement(_WITHDRAW)
_WITHDRAW_AWAITED = Statement(_WITHDRAW.where(commands.c.worker.is_not(None)))


def send(connection: sa.Connection, run: RunRecord, body: dict[str, Any]) -> str:
    """Leave a command for the worker of `run`, whose tenant is locked, or else for its next."""
    last = sa.select(sa.func.max(commands.c.position)).where(_OF_RUN)
    position = (connection.scalar(last, {"run": run.id}) or 0) + 1
    command_id = secrets.token_hex(8)
    row = {"run_id": run.id, "id": command_id, "position": position, "worker": run.worker}
    connection.execute(commands.insert(), {**row, "body": dump(body)})
    return command_id


def open_for_run(connection: sa.Connection, run_id: str) -> list[Command]:
    rows = _OPEN_FOR_RUN.execute(connection, run=run_id).fetchall()
    return [Command(run, id, _body(body), to is not None) for run, id, body, to in rows]


def _body(text: str) -> dict[str, Any]:
    """One that cannot be read must not keep the rest of its tenant's line from being taken."""
    body = parse_object(text)
    return body if body and "action" in body else {"action": "unreadable"}


def open_for_worker(connection: sa.Connection, worker: str) -> list[tuple[str, str]]:
    """The run and id of each."""
    return list(_OPEN_FOR_WORKER.execute(connection, worker=worker).fetchall())


def reply(
    connection: sa.Connection, run_id: str, replies: Mapping[str, CommandReply | None]
) -> None:
    """`None` is for a command that nobody waits for."""
    for command_id, answer in replies.items():
        if answer is None:
            discard(connection, run_id, command_id)
        else:
            change = commands.update().where(_THIS).values(reply=dump(answer), body="{}")
            connection.execute(change, {"run": run_id, "command": command_id})


def outcome(
    connection: sa.Connection, run_id: str, command_id: str
) -> tuple[bool, CommandReply | None]:
    """Whether a command is still there, and its reply if it has one."""
    query = sa.select(commands.c.reply).where(_THIS)
    row = connection.execute(query, {"run": run_id, "command": command_id}).first()
    return row is not None, CommandReply(*json.loads(row.reply)) if row and row.reply else None


def discard(connection: sa.Connection, run_id: str, command_id: str) -> None:
    connection.execute(commands.delete().where(_THIS), {"run": run_id, "command": command_id})


def withdraw_open(
    connection: sa.Connection, run_ids: Collection[str], *, keep_accepted: bool = False
) -> None:
    """Drop what a worker leaves undone. Each sender notices, and looks at the run afresh."""
    if run_ids:
        (_WITHDRAW_AWAITED if keep_accepted else _WITHDRAW_OPEN).execute(connection, list(run_ids))
