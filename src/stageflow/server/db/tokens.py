"""Tokens. Only their hashes are stored."""

import secrets
import time
from hashlib import sha256
from typing import NamedTuple

import sqlalchemy as sa

from stageflow.server.db.tables import tokens
from stageflow.storage.statements import Statement


class Token(NamedTuple):
    id: str
    """How the token starts: enough to name it, and no help in guessing the rest."""
    tenant: str
    plan: str
    created: float
    revoked: float | None


_ALL = sa.select(*(tokens.c[field] for field in Token._fields))
_VALID = Statement(_ALL.where(tokens.c.hash == sa.bindparam("hash"), tokens.c.revoked.is_(None)))


def create(connection: sa.Connection, tenant: str, plan: str) -> str:
    """Make a token, and return the only copy of it."""
    token = Token(f"sf_{secrets.token_hex(5)}", tenant, plan, time.time(), None)
    text = f"{token.id}_{secrets.token_hex(24)}"
    connection.execute(tokens.insert(), {**token._asdict(), "hash": _hash(text)})
    return text


def find(connection: sa.Connection, text: str) -> Token | None:
    row = _VALID.first(connection, hash=_hash(text))
    return None if row is None else Token(*row)


def plans_of(connection: sa.Connection, tenant: str) -> list[str]:
    """The plans of a tenant's valid tokens, newest first."""
    valid = sa.select(tokens.c.plan).where(tokens.c.tenant == tenant, tokens.c.revoked.is_(None))
    return list(connection.scalars(valid.order_by(tokens.c.created.desc())))


def listing(connection: sa.Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(_ALL.order_by(tokens.c.created))]


def revoke(connection: sa.Connection, id_or_token: str) -> bool:
    """False if there is no such token."""
    named = (tokens.c.id == id_or_token) | (tokens.c.hash == _hash(id_or_token))
    revoked = sa.func.coalesce(tokens.c.revoked, time.time())
    return bool(connection.execute(tokens.update().where(named).values(revoked=revoked)).rowcount)


def _hash(text: str) -> str:
    # 192 random bits need no slow hash.
    return sha256(text.encode()).hexdigest()
