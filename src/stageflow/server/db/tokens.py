"""Tokens. Only their hashes are stored."""

import secrets
import time
from hashlib import sha256
from typing import Final, NamedTuple

import sqlalchemy as sa

from stageflow.server.callers import Role
from stageflow.server.db.tables import metadata
from stageflow.server.db.tenants import next_revision

PREFIX: Final = "sf_"

tokens = sa.Table(
    "stageflow_tokens",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    sa.Column("tenant", sa.Text),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("revoked", sa.Double),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Index("stageflow_tokens_by_revision", "revision"),
    sa.Index("stageflow_tokens_by_tenant", "tenant"),
)


class Token(NamedTuple):
    id: str
    """How the token starts: enough to name it, and no help in guessing the rest."""
    hash: str
    tenant: str | None
    role: Role
    created: float
    revoked: float | None


_ALL = sa.select(*(tokens.c[field] for field in Token._fields))


def create(connection: sa.Connection, tenant: str | None, role: Role) -> tuple[str, str]:
    """Make a token. Returns its id, and the only copy of it."""
    token_id = f"{PREFIX}{secrets.token_hex(5)}"
    text = f"{token_id}_{secrets.token_hex(24)}"
    token = Token(token_id, hash_of(text), tenant, role, time.time(), None)
    connection.execute(tokens.insert(), {**token._asdict(), "revision": next_revision(connection)})
    return token_id, text


def find(connection: sa.Connection, id_or_token: str) -> Token | None:
    named = (tokens.c.id == id_or_token) | (tokens.c.hash == hash_of(id_or_token))
    row = connection.execute(_ALL.where(named)).first()
    return None if row is None else Token(*row)


def listing(connection: sa.Connection, tenant: str | None = None) -> list[Token]:
    """One tenant's tokens, or all that there are."""
    query = _ALL if tenant is None else _ALL.where(tokens.c.tenant == tenant)
    return [Token(*row) for row in connection.execute(query.order_by(tokens.c.created))]


def changed_since(connection: sa.Connection, seen: int) -> list[Token]:
    return [Token(*row) for row in connection.execute(_ALL.where(tokens.c.revision > seen))]


def revoke(connection: sa.Connection, token_id: str) -> None:
    _revoke(connection, tokens.c.id == token_id)


def revoke_all(connection: sa.Connection, tenant: str) -> None:
    _revoke(connection, tokens.c.tenant == tenant)


def _revoke(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    changes = {"revoked": time.time(), "revision": next_revision(connection)}
    connection.execute(tokens.update().where(which, tokens.c.revoked.is_(None)), changes)


def hash_of(text: str) -> str:
    # 192 random bits need no slow hash.
    return sha256(text.encode()).hexdigest()
