"""The server's database: the journal's store, with the server's tables beside it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from stageflow.config import ConfigError
from stageflow.exceptions import CheckpointError
from stageflow.storage import Schema, SQLStore
from stageflow.storage.backends import Unusable
from stageflow.storage.database import T, Work
from stageflow.storage.log import Damaged
from stageflow.storage.statements import Statement

Given = TypeVar("Given")

logger = logging.getLogger("stageflow.server")

_SCHEMA = Schema("stageflow_server_version", Path(__file__).with_name("migrations"))
_DATABASE_ERRORS = ("Error", sa.exc.SQLAlchemyError.__name__, Unusable.__name__)
_FAULTS_OF_DATA = ("IntegrityError", "DataError", Damaged.__name__)
_LOCK_TENANT = Statement("SELECT pg_advisory_xact_lock(hashtextextended(:tenant, 0))")


class Records(SQLStore):
    schemas = (*SQLStore.schemas, _SCHEMA)

    def check_fit(self) -> None:
        """Refuse a Postgres that a plain store could use and a server cannot. Changes nothing."""
        if self.database.backend.has_one_writer:
            return
        if not self.database.engine.url.database:
            raise ConfigError("the database's URL names none; end it with /NAME")
        # If it cannot be reached, opening it says so.
        with suppress(sa.exc.DBAPIError), self.database.engine.connect() as connection:
            encoding = connection.scalar(sa.select(sa.func.current_setting("server_encoding")))
            if encoding != "UTF8":
                raise ConfigError(
                    f"the database's encoding is {encoding}, which cannot hold tenants' text; "
                    "create it with ENCODING 'UTF8'"
                )

    async def write(self, work: Work[T]) -> T:
        """Run `work` in a transaction. After a rollback it may be called again."""
        # Postgres groups its syncs by itself, and there a shared transaction would take
        # several tenants' locks in no fixed order.
        if self.database.backend.has_one_writer:
            return await self.shared_transaction(work)
        return await self.transaction(work)


def is_outage(error: BaseException) -> bool:
    """Whether waiting can help, as it cannot when the fault is in what was read or written."""
    kinds = {kind.__name__ for kind in type(error.__cause__).__mro__}  # the same in both drivers
    is_the_databases = isinstance(error, CheckpointError) and not kinds.isdisjoint(_DATABASE_ERRORS)
    return is_the_databases and kinds.isdisjoint(_FAULTS_OF_DATA)


async def retry_on_outage(attempt: Callable[[Given], Awaitable[T]], work: Given) -> T:
    """Outlast an outage. `work` must be safe to repeat: a commit's reply can be lost."""
    pause = 0.05
    while True:
        try:
            return await attempt(work)
        except CheckpointError as error:
            if not is_outage(error):
                raise
            logger.warning("%s; trying again", error)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 1)


def lock_tenant(connection: sa.Connection, tenant: str) -> None:
    """Let one transaction at a time decide what a tenant has room for."""
    if connection.dialect.name == "postgresql":  # SQLite has one writer anyway
        _LOCK_TENANT.execute(connection, tenant=tenant)
