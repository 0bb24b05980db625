"""The threads that keep a database's waits off every event loop."""

import asyncio
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakSet

import sqlalchemy as sa

from stageflow.exceptions import CheckpointConflict
from stageflow.storage.database import Database, T, Work

_THREADS = 8
_LARGEST_GROUP = 256


class _Job(NamedTuple):
    work: Work[Any]
    outcome: Future[Any]


class Workers:
    """Runs work on a database for any number of event loops."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: deque[_Job] = deque()
        self._renew_threads()
        _everyone.add(self)

    def _renew_threads(self) -> None:
        self._writer = ThreadPoolExecutor(1, "stageflow-store-writer")
        self._pool = ThreadPoolExecutor(_THREADS, "stageflow-store")

    async def read(self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self._pool.submit(self._database.read, work))

    async def write(self, work: Work[T]) -> T:
        """Run `work` in a transaction of its own."""
        # SQLite's lock is won by polling, so its writers take turns on one thread instead.
        threads = self._writer if self._database.backend.has_one_writer else self._pool
        return await _see_through(threads.submit(self._database.write, work))

    async def write_grouped(self, work: Work[T | CheckpointConflict]) -> T:
        """Run `work` in one transaction, and one sync to disk, with whatever else is queued.

        It returns a conflict to have it raised, since raising would undo its neighbours' work.
        """
        job = _Job(work, Future())
        self._queue.append(job)
        self._writer.submit(self._write_queued)
        result: T = await _see_through(job.outcome)
        return result

    def close(self) -> None:
        """Finish the work in hand, then let go of threads and connections until next needed."""
        threads = self._writer, self._pool
        self._renew_threads()
        for executor in threads:
            executor.shutdown()
        self._database.engine.dispose()

    def _write_queued(self) -> None:
        group: list[_Job] = []
        with suppress(IndexError):
            while len(group) < _LARGEST_GROUP:
                group.append(self._queue.popleft())
        if group:
            self._write_group(group)

    def _write_group(self, group: list[_Job]) -> None:
        at_work = False

        def run_all(connection: sa.Connection) -> list[Any]:
            nonlocal at_work
            at_work = True
            results = [job.work(connection) for job in group]
            at_work = False
            return results

        try:
            results = self._database.write(run_all)
        except BaseException as error:
            # One job's failure is not its neighbours'. Failing to begin or commit is everyone's.
            for job in group:
                if at_work and len(group) > 1:
                    self._write_group([job])
                else:
                    job.outcome.set_exception(error)
        else:
            for job, result in zip(group, results, strict=True):
                if isinstance(result, CheckpointConflict):
                    job.outcome.set_exception(result)
                else:
                    job.outcome.set_result(result)


async def _see_through(outcome: Future[T]) -> T:
    """Wait for a write to end even if cancelled, so that the caller knows how it ended.

    The cancellation is raised once the write is stored. If the write fails, its error is raised.
    """
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # the loop was closed with the caller still waiting
            loop.call_soon_threadsafe(ended.set)

    outcome.add_done_callback(wake)
    cancellation = None
    while not ended.is_set():
        try:
            await ended.wait()
        except asyncio.CancelledError as error:
            cancellation = error
    result = outcome.result()
    if cancellation:
        raise cancellation
    return result


_everyone: WeakSet[Workers] = WeakSet()


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes it holds the parent's locks.
    for workers in list(_everyone):
        workers._database.engine.dispose()


def _in_forked_child() -> None:
    for workers in _everyone:
        workers._database.engine.dispose(close=False)
        workers._queue.clear()
        workers._renew_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
