"""Leadbook's own users, sessions and notices. Nothing here knows of StageFlow."""

import hashlib
import json
import os
import secrets
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import Request

COOKIE = "leadbook"

db = sqlite3.connect(Path(os.environ["LEADBOOK_DATA"], "leadbook.db"), isolation_level=None)
db.executescript("""
    CREATE TABLE IF NOT EXISTS users (id TEXT PRIMARY KEY, email TEXT UNIQUE, password BLOB);
    CREATE TABLE IF NOT EXISTS sessions (token TEXT PRIMARY KEY, user TEXT);
    CREATE TABLE IF NOT EXISTS notices (id TEXT PRIMARY KEY, user TEXT, body TEXT);
""")


class User(NamedTuple):
    id: str
    email: str


def register(email: str, password: str) -> User | None:
    """`None` if the address is taken."""
    user = User(secrets.token_hex(16), email)
    row = (*user, _hashed(password, user))
    return user if db.execute("INSERT OR IGNORE INTO users VALUES (?,?,?)", row).rowcount else None


def recognise(email: str, password: str) -> User | None:
    row = db.execute("SELECT id, password FROM users WHERE email = ?", [email]).fetchone()
    user = row and User(row[0], email)
    return user if user and secrets.compare_digest(row[1], _hashed(password, user)) else None


def open_session(user: User) -> str:
    token = secrets.token_urlsafe()
    db.execute("INSERT INTO sessions VALUES (?, ?)", [token, user.id])
    return token


def close_session(request: Request) -> None:
    db.execute("DELETE FROM sessions WHERE token = ?", [request.cookies.get(COOKIE)])


def signed_in(request: Request) -> User | None:
    query = "SELECT id, email FROM users JOIN sessions ON user = id WHERE token = ?"
    row = db.execute(query, [request.cookies.get(COOKIE)]).fetchone()
    return User(*row) if row else None


def keep_notice(id: str, user_id: str, body: Any) -> None:
    """One that comes twice is kept once."""
    db.execute("INSERT OR IGNORE INTO notices VALUES (?, ?, ?)", [id, user_id, json.dumps(body)])


def notices(user: User) -> list[Any]:
    query = "SELECT body FROM notices WHERE user = ? ORDER BY rowid DESC LIMIT 50"
    return [json.loads(body) for (body,) in db.execute(query, [user.id])]


def _hashed(password: str, user: User) -> bytes:
    return hashlib.scrypt(password.encode(), salt=user.id.encode(), n=2**14, r=8, p=1)
