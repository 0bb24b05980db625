"""How work reaches a worker in another process: DBOS, with a queue for each plan.

A workflow costs more than a whole short run, so none stands for a run. One is a *call* for some
worker to come and fill a tenant's free places from its queued runs. That worker then hands each
place on, from run to run, for as long as the tenant has any.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime, timedelta
from math import inf
from threading import Lock
from typing import Any, Final

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer
from dbos._migration import ensure_dbos_schema, run_dbos_migrations, should_migrate
from dbos._sys_db_postgres import MIGRATION_LOCK_ID

from stageflow.config import ConfigError
from stageflow.storage.database import Database

_APPLICATION: Final = "stageflow"
_WORKFLOW: Final = "stageflow.call"
# Constant, or an upgrade would strand the calls of the version before.
_VERSION: Final = "1"
# Only a fallback for `wake`, since each poll of each plan costs DBOS about a millisecond.
_POLL_SECONDS: Final = 5.0
_TRY_LOCK: Final = f"SELECT pg_try_advisory_xact_lock({MIGRATION_LOCK_ID})"
_MAY_CREATE: Final = sa.text(
    "SELECT has_database_privilege(current_database(), 'CREATE')"
    " OR EXISTS (SELECT FROM pg_namespace WHERE nspname = :schema)"
)


class Queue:
    """Methods block unless they say otherwise."""

    def __init__(self, database: Database, plans: Collection[str]) -> None:
        self._database = database
        self._plans = plans
        self._schema = "dbos"
        self._is_migrated = self._is_consuming = False
        self._recovering = Lock()
        self._called_at = -inf

    def migrate(self) -> None:
        if self._is_migrated:
            return
        engine = self._database.backend.migrating_engine()
        if self._database.backend.has_one_writer:
            DBOS.migrate(engine.url.render_as_string(hide_password=False))
        else:
            self._schema = self._database.read(self._choose_schema)
            _migrate_postgres(engine, self._schema)
        self._is_migrated = True

    def _choose_schema(self, connection: sa.Connection) -> str:
        """Installations that share a database by `search_path` each have a queue of their own."""
        ours = connection.scalar(sa.select(sa.func.current_schema()))
        schema = "dbos" if ours == "public" else f"{ours}_dbos"
        if not connection.scalar(_MAY_CREATE, {"schema": schema}):
            raise ConfigError(
                f"the queue needs the schema {schema}, and this role may not create one; "
                f"run CREATE SCHEMA {schema} AUTHORIZATION with the role's name"
            )
        return schema

    def open(self) -> None:
        self.migrate()
        self._client = DBOSClient(
            system_database_engine=self._database.engine,
            dbos_system_schema=self._schema,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )
        for plan in self._plans:
            self._client.register_queue(_name(plan), polling_interval_sec=_POLL_SECONDS)

    def close(self) -> None:
        self._client.destroy()

    def call(self, connection: sa.Connection, tenant: str, plan: str) -> None:
        """Have a worker come for a tenant's runs, if and when the transaction commits."""
        self._client.enqueue_in_transaction(
            connection,
            {
                "workflow_name": _WORKFLOW,
                "workflow_id": f"stageflow-{secrets.token_hex(16)}",
                "queue_name": _name(plan),
                "app_version": _VERSION,
            },
            tenant,
        )

    def wake(self, plan: str) -> None:
        """Look for calls now, instead of at the next poll. Does not block."""
        if self._is_consuming and plan in self._plans:
            DBOS.wake_queue(_name(plan))

    def consume(self, worker: str, answer: Callable[[str], Awaitable[None]]) -> None:
        """Start calling `answer(tenant)` on the running event loop."""
        self._engine = self._database.backend.new_engine()
        # DBOS is one object for the whole process, and silently keeps its first configuration.
        DBOS(config=self._settings(worker))
        if DBOS.executor_id != worker:
            raise ConfigError(
                "this process has configured DBOS already, and a worker needs it for itself; "
                "use create_app(worker=False) here, and run `stageflow worker` beside it"
            )

        @DBOS.workflow(name=_WORKFLOW, validate_args=_as_given)
        async def call(tenant: str) -> None:
            self._called_at = inf
            try:
                await answer(tenant)
            finally:
                self._called_at = time.monotonic()

        DBOS.listen_queues([_name(plan) for plan in self._plans])
        DBOS.launch()
        self._is_consuming = True

    def _settings(self, worker: str) -> Any:
        return {
            "name": _APPLICATION,
            "system_database_engine": self._engine,
            "dbos_system_schema": self._schema,
            "application_version": _VERSION,
            "executor_id": worker,
            "serializer": DBOSPortableJSONSerializer(),
            "run_migrations": False,
            "use_listen_notify": False,  # a pooler cannot carry it, and nothing here needs it
            "log_level": "ERROR",
        }

    def stop_consuming(self) -> None:
        self._is_consuming = False
        # Let a recovery finish, unless it is waiting for a database that is down.
        if self._recovering.acquire(timeout=2):
            self._recovering.release()
        # A call that ends after this logs a traceback. Waiting takes DBOS a whole second.
        is_busy = time.monotonic() < self._called_at + 1
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=2 if is_busy else 0)
        self._engine.dispose()

    def recover(self, worker: str) -> None:
        """Queue again the calls that a worker which is gone had taken."""
        with self._recovering:
            if self._is_consuming:
                DBOS.recover_workflows([worker])

    def forget_old(self, limit: int) -> int:
        """Delete some old calls, and nothing of another program's. Returns how many."""
        old = self._client.list_workflows(
            name=_WORKFLOW,
            end_time=(datetime.now(UTC) - timedelta(minutes=10)).isoformat(),
            limit=limit,
            load_input=False,
            load_output=False,
        )
        if old:
            self._client.delete_workflows([workflow.workflow_id for workflow in old])
        return len(old)


def _migrate_postgres(engine: sa.Engine, schema: str) -> None:
    """The steps of `DBOS.migrate`, which itself cannot pass a pooler: it prepares statements,
    and locks for a session."""
    if not should_migrate(engine, schema, use_listen_notify=True):
        return
    with engine.begin() as connection:
        # An index build waits for the end of any transaction that it finds holding a snapshot.
        # So the lock is polled, unprepared, and each time in a new transaction.
        driver: Any = connection.connection.driver_connection
        while not driver.execute(_TRY_LOCK, prepare=False).fetchone()[0]:
            driver.rollback()
            time.sleep(0.05)
        driver.execute("SET LOCAL idle_in_transaction_session_timeout = 0", prepare=False)
        ensure_dbos_schema(engine, schema)
        run_dbos_migrations(engine, schema, use_listen_notify=True)


def _as_given(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Without this, DBOS reads the workflow's type hints at each call, in search of dates."""
    return args, kwargs


def _name(plan: str) -> str:
    return f"stageflow:{plan}"
