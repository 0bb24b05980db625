"""The SQL implementation of `Store`."""

import os
import time
from typing import ClassVar, Self

import sqlalchemy as sa

from stageflow.exceptions import CheckpointError
from stageflow.runtime.replay.store import (
    Commit,
    RunStatus,
    RunSummary,
    Store,
    Tail,
    taken,
    unknown,
)
from stageflow.storage import log
from stageflow.storage.database import Database, T, Work
from stageflow.storage.schema import RUNS, Schema
from stageflow.storage.workers import Workers


class SQLStore(Store):
    """Keeps runs in the database at `url`: `postgresql://...` or `sqlite:///runs.db`.

    The tables are created or migrated on first use. `timeout` is the seconds to wait for a lock
    or a connection. Any number of event loops, threads and processes may share the database.

    Cancelling a write does not abandon it: `CancelledError` is raised once it is stored, and its
    own error if it is not.
    """

    schemas: ClassVar[tuple[Schema, ...]] = (RUNS,)
    """A subclass that has tables of its own adds their schema."""

    def __init__(self, url: str | sa.URL, *, timeout: float = 30) -> None:
        self.database = Database(url, self.schemas, timeout)
        """Blocking access, for code that has no event loop to hold up."""
        self._workers = Workers(self.database)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.database.backend.name}>"

    async def append(self, commit: Commit) -> None:
        await self.append_with(commit, lambda _: None)

    async def append_with(self, commit: Commit, work: Work[T]) -> T:
        """Append `commit`, then run `work` in the same transaction. Both are stored, or neither.

        Other runs' appends share that transaction, so `work` should be brief.
        """
        if not log.is_storable_id(commit.run_id):
            raise CheckpointError(
                f"cannot store run {commit.run_id[:40]!r}: an id is text of at most 500 "
                "characters, without NUL"
            )
        return await self._workers.write_grouped(
            lambda connection: work(connection) if log.append(connection, commit) else taken(commit)
        )

    async def read(self, run_id: str) -> list[str]:
        entries = await self.query(lambda connection: log.read(connection, run_id))
        if not entries:
            raise unknown(run_id)
        return entries

    async def read_tail(self, run_id: str) -> Tail:
        tail = await self.query(lambda connection: log.read_tail(connection, run_id))
        if tail is None:
            raise unknown(run_id)
        return tail

    async def runs(
        self, status: RunStatus | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        return await self.query(lambda connection: log.summaries(connection, status, limit))

    async def due(self, now: float | None = None) -> list[str]:
        moment = time.time() if now is None else now
        return await self.query(lambda connection: log.due(connection, moment))

    async def delete(self, run_id: str) -> None:
        await self.transaction(lambda connection: log.delete(connection, run_id))

    async def query(self, work: Work[T]) -> T:
        """Run `work`, which only reads, on a thread."""
        return await self._workers.read(work)

    async def transaction(self, work: Work[T]) -> T:
        """Run `work` on a thread, in a transaction of its own that commits unless it raises."""
        return await self._workers.write(work)

    async def shared_transaction(self, work: Work[T], *, is_one_statement: bool = False) -> T:
        """The same for brief work, which shares a commit with the appends of that moment."""
        return await self._workers.write_grouped(work, is_one_statement)

    def close(self) -> None:
        """Release the threads and connections. The store opens them again if it is used."""
        self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SQLiteStore(SQLStore):
    """Keeps runs in the SQLite file at `path`, which is created if need be."""

    def __init__(self, path: str | os.PathLike[str], *, timeout: float = 30) -> None:
        super().__init__(sa.URL.create("sqlite", database=os.fspath(path)), timeout=timeout)
