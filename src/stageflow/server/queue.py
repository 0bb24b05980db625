"""The queue, which is DBOS: one for each plan, partitioned by tenant.

A workflow is one *stretch* of a run, from a start or an answer to the next wait or the end. It
has no DBOS steps, because the run's own journal says where to go on.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from threading import Lock
from typing import Any, Final

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from stageflow.server.db.runs import Run
from stageflow.server.jsontext import dump
from stageflow.server.plans import ServedPlan
from stageflow.storage.database import Database
from stageflow.storage.statements import Statement

_APPLICATION: Final = "stageflow"
_WORKFLOW: Final = "stretch"
# Constant, or an upgrade would strand the queued runs of the version before.
_VERSION: Final = "1"
# Only a fallback for `wake`, since each poll of each plan costs DBOS about a millisecond.
_POLL_SECONDS: Final = 1.0
# DBOS retries on a lost connection, so a ping before each statement buys nothing.
_POOL: Final = {"pool_size": 10, "pool_pre_ping": False, "pool_use_lifo": True}
# DBOS's statements differ with the number of workflows, and SQLite keeps 128 of them compiled in
# each connection: tens of megabytes, slowly reached. More connections would only poll for the lock.
_SQLITE_POOL: Final = {**_POOL, "pool_size": 3, "connect_args": {"cached_statements": 24}}
# DBOS's SQL interface, which only Postgres has. Its client takes two round trips for each run.
_ENQUEUE_ALL = Statement(
    f"SELECT dbos.enqueue_workflow('{_WORKFLOW}', queue, arguments, workflow_id => id,"
    f" queue_partition_key => tenant, app_version => '{_VERSION}',"
    f" application_name => '{_APPLICATION}')"
    " FROM json_to_recordset(CAST(:stretches AS json))"
    " AS stretch (id text, queue text, tenant text, arguments json[])"
)


class Queue:
    """Methods block unless they say otherwise."""

    def __init__(self, database: Database, plans: Mapping[str, ServedPlan]) -> None:
        self._engine = database.engine
        self._url = database.engine.url.render_as_string(hide_password=False)
        self._plans = plans
        self._pool = _SQLITE_POOL if database.backend.has_one_writer else _POOL
        self._is_consuming = False
        self._recovering = Lock()

    def open(self) -> None:
        DBOS.migrate(self._url)
        self._client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
            retry_connection_errors=False,
        )
        for plan in self._plans.values():
            self._client.register_queue(
                _name(plan.name),
                partition_concurrency=plan.max_running,
                polling_interval_sec=_POLL_SECONDS,
            )

    def close(self) -> None:
        self._client.destroy()

    def put(self, connection: sa.Connection, *runs: Run) -> None:
        """Queue each run's present stretch, if and when the transaction commits."""
        stretches = [
            {
                "id": _workflow_id(run),
                "queue": _name(run.plan),
                "tenant": run.tenant,
                "arguments": [run.tenant, run.id, run.stretch, run.plan],
            }
            for run in runs
        ]
        if connection.dialect.name == "postgresql":
            _ENQUEUE_ALL.execute(connection, stretches=dump(stretches))
        else:
            for stretch in stretches:
                self._put_one(connection, stretch)

    def _put_one(self, connection: sa.Connection, stretch: dict[str, Any]) -> None:
        self._client.enqueue_in_transaction(
            connection,
            {
                "workflow_name": _WORKFLOW,
                "workflow_id": stretch["id"],
                "queue_name": stretch["queue"],
                "queue_partition_key": stretch["tenant"],
                "app_version": _VERSION,
            },
            *stretch["arguments"],
        )

    def wake(self, plan: str) -> None:
        """Look for work now, instead of at the next poll. Does not block."""
        if self._is_consuming and plan in self._plans:
            DBOS.wake_queue(_name(plan))

    def consume(self, worker: str, perform: Callable[[str, str, int], Awaitable[None]]) -> None:
        """Start calling `perform(tenant, run_id, stretch)` on the running event loop."""

        # The worker counts crashes itself: DBOS would give up on a run without ending it.
        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=None, validate_args=_as_given)
        async def stretch(tenant: str, run_id: str, number: int, plan: str) -> None:
            task = asyncio.current_task()
            assert task
            # The tenant's slot is free only when DBOS has recorded the end of this workflow.
            task.add_done_callback(lambda _: self.wake(plan))
            await perform(tenant, run_id, number)

        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._url,
                "application_version": _VERSION,
                "executor_id": worker,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "max_executor_threads": 64,
                "db_engine_kwargs": deepcopy(self._pool),
                "log_level": "ERROR",
            }
        )
        DBOS.listen_queues([_name(plan) for plan in self._plans])
        DBOS.launch()
        self._is_consuming = True

    def stop_consuming(self) -> None:
        self._is_consuming = False
        # Let a recovery finish, unless it is waiting for a database that is down.
        if self._recovering.acquire(timeout=2):
            self._recovering.release()
        DBOS.destroy(destroy_registry=True)

    def recover(self, worker: str) -> int:
        """Queue again what a worker that is gone had taken. Returns how many."""
        with self._recovering:
            if not self._is_consuming:
                raise RuntimeError("this worker is leaving")
            count = len(DBOS.recover_workflows([worker]))
        for plan in self._plans if count else ():
            self.wake(plan)
        return count

    def busy_workers(self) -> set[str]:
        taken = self._client.list_workflows(status="PENDING", load_input=False, load_output=False)
        return {workflow.executor_id for workflow in taken if workflow.executor_id}

    def forget(self, run: Run) -> None:
        """Delete a stretch that no worker will ever take."""
        self._client.delete_workflows([_workflow_id(run)])

    def forget_finished(self, limit: int) -> int:
        """Delete some records of stretches that are long over. Returns how many."""
        old = self._client.list_workflows(
            status="SUCCESS",
            end_time=(datetime.now(UTC) - timedelta(minutes=10)).isoformat(),
            limit=limit,
            load_input=False,
            load_output=False,
        )
        if old:
            self._client.delete_workflows([workflow.workflow_id for workflow in old])
        return len(old)


def _as_given(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Without this, DBOS reads the workflow's type hints at each call, in search of dates."""
    return args, kwargs


def _workflow_id(run: Run) -> str:
    return f"{run.id}:{run.stretch}"


def _name(plan: str) -> str:
    return f"plan:{plan}"
