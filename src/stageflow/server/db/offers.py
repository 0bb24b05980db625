"""The plans that some process offers. Each changes its plans' marks for as long as it lives."""

import secrets
from collections.abc import Iterable

import sqlalchemy as sa

from stageflow.server.db.tables import offers
from stageflow.storage.statements import Insert, insert

RENEW_SECONDS = 5.0

_RENEW = Insert(offers, "ON CONFLICT (plan) DO UPDATE SET mark = excluded.mark")


def renew(connection: sa.Connection, plans: Iterable[str]) -> None:
    mark = secrets.token_hex(8)
    insert(connection, {_RENEW: [{"plan": plan, "mark": mark} for plan in sorted(plans)]})


def marks(connection: sa.Connection) -> dict[str, str]:
    return {row.plan: row.mark for row in connection.execute(offers.select())}
