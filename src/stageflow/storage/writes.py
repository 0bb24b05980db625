"""Writes that an event loop hands to a thread, and how several share a transaction."""

import asyncio
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from stageflow.exceptions import CheckpointConflict
from stageflow.storage.database import Database, Work


class Uncancellable(asyncio.Future[Any]):
    """A task that is cancelled while it awaits this gets its `CancelledError` afterwards."""

    def cancel(self, msg: object = None) -> bool:
        return False

    async def outcome(self) -> Any:
        """Wait until the work has ended, even if cancelled, so that the caller knows how."""
        try:
            return await self
        except asyncio.CancelledError:
            self.result()
            raise


class Write:
    """Work on its way to the database. It may return a conflict, to fail without a rollback."""

    def __init__(self, work: Work[Any], *, shares: bool, is_one_statement: bool = False) -> None:
        self.work = work
        self.shares = shares
        """Whether other writes may be in its transaction."""
        self.is_one_statement = is_one_statement
        self._future = Uncancellable()

    async def outcome(self) -> Any:
        return await self._future.outcome()

    def succeed(self, result: object) -> None:
        if isinstance(result, CheckpointConflict):
            self.fail(result)
        else:
            self._tell_loop(self._future.set_result, result)

    def fail(self, error: BaseException) -> None:
        if isinstance(error, StopIteration):  # a future refuses it, and would never end
            error = RuntimeError("the work of a transaction raised StopIteration")
        self._tell_loop(self._future.set_exception, error)

    def _tell_loop(self, setter: Any, value: object) -> None:
        with suppress(RuntimeError):  # the loop was closed with the caller still waiting
            self._future.get_loop().call_soon_threadsafe(setter, value)


def write_together(database: Database, group: list[Write]) -> None:
    """Store `group` with one sync to disk, and tell each write how it ended."""
    at_work = False

    def run_all(connection: sa.Connection) -> list[Any]:
        nonlocal at_work
        at_work = True
        results = [write.work(connection) for write in group]
        at_work = False
        return results

    is_one_statement = len(group) == 1 and group[0].is_one_statement
    try:
        results = (database.execute if is_one_statement else database.write)(run_all)
    except BaseException as error:
        # One write's failure is not its neighbours'. Failing to begin or commit is everyone's.
        for write in group:
            if at_work and len(group) > 1:
                write_together(database, [write])
            else:
                write.fail(error)
    else:
        for write, result in zip(group, results, strict=True):
            write.succeed(result)
