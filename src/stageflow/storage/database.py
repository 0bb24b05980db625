"""Blocking access to one database: opening it, transactions, and errors that say what is wrong."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from threading import Lock, local
from typing import TypeVar

import sqlalchemy as sa

from stageflow.exceptions import CheckpointError
from stageflow.storage.backends import Unusable, backend_for
from stageflow.storage.schema import Schema

T = TypeVar("T")
Work = Callable[[sa.Connection], T]
"""The statements of one transaction. After a rollback it may be called again."""


class _ThreadState(local):
    keeps_connection = False
    connection: sa.Connection | None = None


class Database:
    """A database that is created or migrated on first use. Any thread may use it."""

    def __init__(self, url: str | sa.URL, schemas: Sequence[Schema], timeout: float) -> None:
        self.backend = backend_for(url, timeout)
        self.engine = self.backend.engine
        self._schemas = schemas
        self._opening = Lock()
        self._is_open = False
        self._thread = _ThreadState()

    def open(self) -> None:
        """Create or migrate the tables now, instead of on first use."""
        with self._opening, self._explained():
            if not self._is_open and not self._is_current():
                self._migrate()
            self._is_open = True

    def read(self, work: Work[T]) -> T:
        """Run queries that change nothing. They wait for no writer."""
        return self._run(work, writes=False)

    def write(self, work: Work[T]) -> T:
        """Run `work` in a transaction, which commits unless it raises."""
        return self._run(work, writes=True)

    def execute(self, work: Work[T]) -> T:
        """Run `work`, whose one statement is safe to repeat, without the cost of a transaction."""
        return self._run(work, writes=False)

    @contextmanager
    def keeping_connection(self) -> Iterator[None]:
        """Let this thread's transactions reuse one connection, to spare each the pool."""
        self._thread.keeps_connection = True
        try:
            yield
        finally:
            self._thread.keeps_connection = False
            self._release()

    def _run(self, work: Work[T], writes: bool) -> T:
        if not self._is_open:
            self.open()
        with self._explained():
            thread = self._thread
            connection, thread.connection = thread.connection or self.engine.connect(), None
            try:
                result = self._transact(connection, work, writes)
            except BaseException:
                connection.close()
                raise
            thread.connection = connection
            if not thread.keeps_connection:
                self._release()
            return result

    def _release(self) -> None:
        connection, self._thread.connection = self._thread.connection, None
        if connection:
            connection.close()

    def _transact(self, connection: sa.Connection, work: Work[T], writes: bool) -> T:
        try:
            result = self._attempt(connection, work, writes)
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            # The server dropped the connection. Nothing was committed, so try a new one.
            connection.rollback()
            result = self._attempt(connection, work, writes)
        try:
            connection.commit()  # which costs nothing if SQLAlchemy has begun nothing
        except BaseException:
            connection.invalidate()  # SQLite may have left the transaction open
            raise
        return result

    def _attempt(self, connection: sa.Connection, work: Work[T], writes: bool) -> T:
        if writes:
            connection.begin()
            self.backend.begin_writing(connection)
            return work(connection)
        self.backend.set_autocommit(driver := connection.connection.driver_connection, True)
        try:
            return work(connection)
        finally:
            if not connection.invalidated:
                self.backend.set_autocommit(driver, False)

    def _is_current(self) -> bool:
        with self.backend.migrating_engine().connect() as connection:
            behind = [schema for schema in self._schemas if not schema.is_current(connection)]
            self.backend.adopt(connection)
        return not behind

    def _migrate(self) -> None:
        import_module("alembic")  # slow, so not while others wait for the lock
        with self.backend.migrating_engine().begin() as connection:
            self.backend.lock_schema(connection)
            for schema in self._schemas:
                if not schema.is_current(connection):  # another process may have been first
                    schema.upgrade(connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error, Unusable) as error:
            cause = error.orig if isinstance(error, sa.exc.StatementError) else error
            reason = str(cause).partition("\n")[0]
            raise CheckpointError(f"cannot use the store {self.backend.name}: {reason}") from cause
