"""Notices for the host. Each is stored by the transaction that causes it, and kept until sent."""

import time
from collections.abc import Collection, Mapping
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow.config import Config
from stageflow.config.automations import NoticeType
from stageflow.server.db.database import Records
from stageflow.server.db.runs import new_id
from stageflow.server.db.tables import notices
from stageflow.server.jsontext import dump
from stageflow.storage.statements import Insert, Statement, among_ids, insert

ADD: Final = Insert(notices)

_WANTED: Final = "stageflow_notices"
_ANY_DUE = Statement("SELECT 1 FROM stageflow_notices WHERE due <= :now LIMIT 1")
_IN_TURN = Statement(
    "SELECT tenant, id FROM stageflow_notices WHERE tenant > :after AND due <= :now"
    " ORDER BY tenant, due LIMIT :count"
)
_DELETE = Statement(notices.delete().where(among_ids(notices.c.id)))
_POSTPONE = notices.update().where(notices.c.id == sa.bindparam("notice"))


class Notice(NamedTuple):
    id: str
    tenant: str
    type: NoticeType
    time: float
    due: float
    """When it is next to be sent."""
    data: str
    question: str | None = None
    """The key of the question that its link is for."""
    detail: str | None = None
    """The slot of what that question shows, which can be large and is often shared."""


def subscribe(records: Records, config: Config) -> None:
    """Make the types that the host wants an option of every connection to the database."""
    wanted = config.notify.types if config.notify else ()
    records.database.engine.update_execution_options(**{_WANTED: wanted})


def is_wanted(connection: sa.Connection, type: NoticeType) -> bool:
    return type in connection.get_execution_options().get(_WANTED, ())


def new(tenant: str, type: NoticeType, data: Mapping[str, Any]) -> Notice:
    now = time.time()
    return Notice(new_id(), tenant, type, now, now, dump({"tenant": tenant, **data}))


def add(connection: sa.Connection, tenant: str, type: NoticeType, data: Mapping[str, Any]) -> None:
    """Tell the host, if it wants to know, and if and when the transaction commits."""
    if is_wanted(connection, type):
        insert(connection, {ADD: [new(tenant, type, data)._asdict()]})


def next_in_turn(connection: sa.Connection, after: str, count: int) -> list[tuple[str, str]]:
    """The tenant and id of some that are due, from the tenant that follows `after`.

    Tenants take turns, so that one's thousand notices do not make another's late.
    """
    now = time.time()
    for start in (after, "") if _ANY_DUE.first(connection, now=now) else ():
        if found := _IN_TURN.execute(connection, after=start, now=now, count=count).fetchall():
            return list(found)
    return []


def take(connection: sa.Connection, ids: Collection[str], seconds: float) -> list[Notice]:
    """Those that are still due. For `seconds` no other worker takes them."""
    now = time.time()
    due = notices.select().where(notices.c.id.in_(ids), notices.c.due <= now).order_by("id")
    taken = list(map(Notice._make, connection.execute(due.with_for_update(skip_locked=True))))
    settle(connection, (), {notice.id: now + seconds for notice in taken})
    return taken


def settle(connection: sa.Connection, sent: Collection[str], due: Mapping[str, float]) -> None:
    """Forget those that were `sent`, and set when the others are `due` again."""
    if sent:
        _DELETE.execute(connection, list(sent))
    if due:
        connection.execute(_POSTPONE, [{"notice": id, "due": at} for id, at in due.items()])


def give_up(connection: sa.Connection, before: float, limit: int) -> int:
    """Delete some that are older than a time. Returns how many."""
    oldest = sa.select(notices.c.id, notices.c.time).order_by(notices.c.id).limit(limit).subquery()
    old = sa.select(oldest.c.id).where(oldest.c.time < before)
    return connection.execute(notices.delete().where(notices.c.id.in_(old))).rowcount


def erase_tenant(connection: sa.Connection, tenant: str) -> None:
    connection.execute(notices.delete().where(notices.c.tenant == tenant))
