"""All that differs between SQLite and Postgres."""

import sqlite3
import time
from abc import ABC, abstractmethod
from math import ceil
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from stageflow.exceptions import CheckpointError
from stageflow.extras import require

_MIGRATING_SECONDS = 600
"""How long a migration may go without a statement, as on a machine that starts many things."""
_SEVERAL_HOSTS = (
    "a database URL names several hosts as postgresql://user@/name?host=one:5432&host=two:5432"
)


class Unusable(Exception):
    """Why a database cannot serve as a store. `Database` adds which one."""


class Backend(ABC):
    """One kind of database. Nothing here connects until it is asked to."""

    name: str
    """Where the database is, for messages. Never holds a password."""
    has_one_writer: bool

    def __init__(self, url: sa.URL, timeout: float, /, **connect_args: Any) -> None:
        self.timeout = timeout
        self._url, self._connect_args = url, connect_args
        self.engine = self.new_engine()

    def new_engine(self) -> sa.Engine:
        """Another pool of connections that are set up in the same way."""
        engine = sa.create_engine(
            self._url,
            connect_args=self._connect_args,
            hide_parameters=True,
            pool_size=10,
            pool_use_lifo=True,  # the last one used has the statements prepared
            pool_timeout=self.timeout,
        )
        sa.event.listen(engine, "connect", lambda driver, _: self.configure(driver))
        return engine

    def migrating_engine(self) -> sa.Engine:
        """The same pool, for transactions that may compute for long between their statements."""
        return self.engine

    @abstractmethod
    def configure(self, driver: Any) -> None:
        """Set up a new connection of the driver's own."""

    @abstractmethod
    def begin_writing(self, connection: sa.Connection) -> None:
        """Start a transaction that may read and then write."""

    @abstractmethod
    def set_autocommit(self, driver: Any, is_on: bool) -> None:
        """For statements that need no transaction, and so are spared its BEGIN and COMMIT."""

    @abstractmethod
    def adopt(self, connection: sa.Connection) -> None:
        """Check that the database may be used as a store, and make it fit for that."""

    @abstractmethod
    def lock_schema(self, connection: sa.Connection) -> None:
        """Begin to write, and keep other processes from migrating until the transaction ends."""


class SQLite(Backend):
    has_one_writer = True

    def __init__(self, url: sa.URL, timeout: float) -> None:
        if not url.database or url.database == ":memory:":
            raise CheckpointError("an SQLite store needs a file; for none, use MemoryStore")
        if sqlite3.sqlite_version_info < (3, 35):
            raise CheckpointError(
                f"this Python has SQLite {sqlite3.sqlite_version}, and a store needs 3.35; "
                "install a newer one, or use Postgres"
            )
        self.name = str(Path(url.database).expanduser().absolute())
        url = url.set(drivername="sqlite", database=self.name)
        super().__init__(url, timeout, timeout=timeout, isolation_level="IMMEDIATE")
        sa.event.listen(self.engine, "do_connect", self._require_folder)

    def _require_folder(self, *_: object) -> None:
        folder = Path(self.name).parent
        if not folder.is_dir():
            raise Unusable(f"there is no folder {folder}")

    def configure(self, driver: Any) -> None:
        # Without `fullfsync`, macOS reports a write as done while the drive still caches it.
        for setting in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON"):
            driver.execute(f"PRAGMA {setting}")
        # In KB. A connection's cache is void once another has written, so a large one is waste.
        driver.execute("PRAGMA cache_size = -256")

    def begin_writing(self, connection: sa.Connection) -> None:
        # A transaction that takes the lock only at its first write fails instead of waiting.
        # Going straight to the driver saves a statement's worth of SQLAlchemy on each append.
        driver: Any = connection.connection.driver_connection
        driver.execute("BEGIN IMMEDIATE")

    def set_autocommit(self, driver: Any, is_on: bool) -> None:
        driver.isolation_level = None if is_on else "IMMEDIATE"

    def adopt(self, connection: sa.Connection) -> None:
        tables = sa.inspect(connection).get_table_names()
        if tables and not any(table.startswith("stageflow_") for table in tables):
            raise Unusable("the file is another program's database")
        deadline = time.monotonic() + self.timeout
        while not self._try_wal(connection, deadline):
            time.sleep(0.01)

    def _try_wal(self, connection: sa.Connection, deadline: float) -> bool:
        # Of two processes that switch a new file at once, SQLite fails one without waiting.
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
        except sa.exc.OperationalError as error:
            busy = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
            if busy and time.monotonic() < deadline:
                return False
            raise
        return True

    def lock_schema(self, connection: sa.Connection) -> None:
        self.begin_writing(connection)  # which has the file to itself


class Postgres(Backend):
    has_one_writer = False
    _SCHEMA_LOCK = int.from_bytes(b"stageflo")
    _is_pooled = False

    def __init__(self, url: sa.URL, timeout: float) -> None:
        if "@" in f"{url.host}{url.database}":
            raise CheckpointError("in a database URL, an @ in the password is written %40")
        if "," in (url.host or ""):
            raise CheckpointError(_SEVERAL_HOSTS)
        self.name = sa.URL.create(
            "postgresql", url.username, None, url.host, url.port, url.database
        ).render_as_string()
        # A server that vanished without closing its connections must not be waited for forever.
        silence = max(ceil(timeout), 5)  # less would take a busy one for gone
        defaults = {
            "connect_timeout": silence,
            "keepalives_idle": silence,
            "tcp_user_timeout": silence * 1000,
            "client_encoding": "utf8",
        }
        options = {name: value for name, value in defaults.items() if name not in url.query}
        require("postgres", "psycopg")
        super().__init__(url.set(drivername="postgresql+psycopg"), timeout, **options)

    def configure(self, driver: Any) -> None:
        from psycopg import IsolationLevel

        # Whatever the database's default: a query after a lock must see what its last holder wrote.
        driver.isolation_level = IsolationLevel.READ_COMMITTED
        # A pooler answers with a process id of its own. Behind one, the next transaction may get
        # another session, so none can keep a setting or a prepared statement.
        (process,) = driver.execute("SELECT pg_backend_pid()").fetchone()
        self._is_pooled = process != driver.info.backend_pid
        if self._is_pooled:
            driver.prepare_threshold = None
        else:
            driver.execute(self._settings("SESSION"))
        driver.commit()

    def begin_writing(self, connection: sa.Connection) -> None:
        """The driver begins one with the first statement."""
        if self._is_pooled:
            connection.exec_driver_sql(self._settings("LOCAL"))

    def migrating_engine(self) -> sa.Engine:
        engine, settings = (
            self.engine.execution_options(),
            self._settings("LOCAL", _MIGRATING_SECONDS),
        )
        sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(settings))
        return engine

    def _settings(self, scope: str, least_idle_seconds: float = 5) -> str:
        # A process frozen in mid-write loses its locks before those who wait for them give up.
        idle = ceil(max(self.timeout / 3, least_idle_seconds) * 1000)
        return (
            f"SET {scope} lock_timeout = {ceil(self.timeout * 1000)};"
            f"SET {scope} idle_in_transaction_session_timeout = {idle}"
        )

    def set_autocommit(self, driver: Any, is_on: bool) -> None:
        if is_on or not driver.closed:
            driver.autocommit = is_on

    def adopt(self, connection: sa.Connection) -> None:
        """It may be another program's too: the tables are prefixed, and no setting changes."""
        if connection.scalar(sa.select(sa.func.current_setting("server_encoding"))) == "SQL_ASCII":
            raise Unusable("its encoding is SQL_ASCII; create the database with ENCODING 'UTF8'")

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(self._SCHEMA_LOCK)))
        if not connection.scalar(
            sa.text("SELECT has_schema_privilege(current_schema(), 'CREATE')")
        ):
            raise Unusable(
                "its tables must be created or migrated, and this role has no schema that it may "
                "create them in; GRANT CREATE ON SCHEMA public to it"
            )


_BACKENDS: dict[str, type[SQLite | Postgres]] = {
    "sqlite": SQLite,
    "postgresql": Postgres,
    "postgres": Postgres,
}


def backend_for(url: str | sa.URL, timeout: float) -> Backend:
    try:
        parsed = sa.make_url(url)
        return _BACKENDS[parsed.get_backend_name()](parsed, timeout)
    except (sa.exc.ArgumentError, ValueError, KeyError):
        if "," in str(url).rpartition("@")[2].partition("/")[0]:
            raise CheckpointError(_SEVERAL_HOSTS) from None
        # The URL and the parser's complaint may both hold a password.
        raise CheckpointError(
            "a database URL looks like postgresql://user:password@host/name or sqlite:///runs.db"
        ) from None
