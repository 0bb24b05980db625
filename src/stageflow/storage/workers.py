"""The threads that keep a database's waits off every event loop."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import cast
from weakref import WeakSet

from stageflow.exceptions import CheckpointConflict
from stageflow.storage.database import Database, T, Work
from stageflow.storage.writes import Write, write_together

_THREADS = 8
_LARGEST_GROUP = 256
_LINGER_SECONDS = 0.05


class Workers:
    """Runs work on a database for any number of event loops."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = _Writer(database)
        self._pool = ThreadPoolExecutor(_THREADS, "stageflow-store")
        _everyone.add(self)

    async def read(self, work: Work[T]) -> T:
        return await asyncio.wrap_future(self._pool.submit(self._database.read, work))

    async def write(self, work: Work[T]) -> T:
        """Run `work` in a transaction of its own."""
        write = Write(work, shares=False)
        if self._database.backend.has_one_writer:
            self._writer.submit(write)  # SQLite's lock is won by polling; a queue is fair
        else:
            self._pool.submit(write_together, self._database, [write])
        return cast(T, await write.outcome())

    async def write_grouped(
        self, work: Work[T | CheckpointConflict], is_one_statement: bool = False
    ) -> T:
        """Run `work` in one transaction with whatever else is queued."""
        write = Write(work, shares=True, is_one_statement=is_one_statement)
        self._writer.submit(write)
        return cast(T, await write.outcome())

    def close(self) -> None:
        """Finish the work in hand, then let go of threads and connections until next needed."""
        pool, self._pool = self._pool, ThreadPoolExecutor(_THREADS, "stageflow-store")
        pool.shutdown()
        self._writer.finish()
        self._database.engine.dispose()

    def leave_parent(self) -> None:
        """Drop what a forked child inherited, without closing the parent's connections."""
        self._writer = _Writer(self._database)
        self._pool = ThreadPoolExecutor(_THREADS, "stageflow-store")
        self._database.engine.dispose(close=False)


class _Writer:
    """A thread that lives while writes keep coming. An executor would add a fifth to each."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: SimpleQueue[Write | None] = SimpleQueue()
        self._thread: Thread | None = None
        self._lock = Lock()

    def submit(self, write: Write) -> None:
        with self._lock:
            if self._thread is None:
                thread = Thread(target=self._serve, name="stageflow-store-writer", daemon=False)
                thread.start()
                self._thread = thread
            self._queue.put(write)

    def finish(self) -> None:
        """Wait for the writes that are queued, and for the thread to end."""
        with self._lock:
            thread = self._thread
            if thread is None:
                return
            self._queue.put(None)
        thread.join()

    def _serve(self) -> None:
        while True:
            with self._database.keeping_connection():
                while self._write_queued():
                    pass
            with self._lock:
                if self._queue.empty():
                    self._thread = None
                    return

    def _write_queued(self) -> bool:
        """Write what is queued. False once nothing more comes, or `finish` was called."""
        try:
            taken = [self._queue.get(timeout=_LINGER_SECONDS)]
        except Empty:
            return False
        taken += [self._queue.get() for _ in range(min(self._queue.qsize(), _LARGEST_GROUP))]
        if shared := [write for write in taken if write and write.shares]:
            write_together(self._database, shared)
        for write in taken:
            if write and not write.shares:
                write_together(self._database, [write])
        return None not in taken


_everyone: WeakSet[Workers] = WeakSet()


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes that it holds the parent's locks.
    for workers in list(_everyone):
        workers.close()


def _in_forked_child() -> None:
    for workers in _everyone:
        workers.leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
