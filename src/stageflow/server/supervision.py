"""What keeps a process's background work going, and knows when it is not."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from typing import Final

from stageflow.exceptions import CheckpointError
from stageflow.server.commits.stream import CommitStream
from stageflow.server.db import workers
from stageflow.server.db.database import Records, logger

Loop = Callable[[], Awaitable[None]]

_RESTART_SECONDS: Final = 1.0
_BEAT_SECONDS: Final = 1.0


class Loops:
    """Starts a loop again whenever it fails or ends."""

    def __init__(self) -> None:
        self._failing_until = 0.0

    @property
    def is_failing(self) -> bool:
        return time.monotonic() < self._failing_until

    @asynccontextmanager
    async def running(self, *loops: Loop) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._supervise(loop)) for loop in loops]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _supervise(self, loop: Loop) -> None:
        while True:
            try:
                await loop()
            except Exception:
                logger.exception("a background task failed, and is started again")
                self._failing_until = time.monotonic() + 3 * _RESTART_SECONDS
                await asyncio.sleep(_RESTART_SECONDS)


class Heartbeat:
    """Beats from a thread, so that a stage that blocks the event loop does not pass for a crash."""

    def __init__(self, records: Records, stream: Callable[[], CommitStream]) -> None:
        self.failure: CheckpointError | None = None
        self._records = records
        self._stream = stream
        self._done = threading.Event()

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        beat = partial(self._keep_beating, asyncio.get_running_loop())
        thread = threading.Thread(target=beat, name="stageflow-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._done.set()
            await asyncio.to_thread(thread.join, 5)

    def _keep_beating(self, loop: asyncio.AbstractEventLoop) -> None:
        for number in count(1):
            is_last, stream = self._done.wait(_BEAT_SECONDS), self._stream()
            beat = partial(workers.beat, worker=stream.worker, count=None if is_last else number)
            try:
                is_known, self.failure = self._records.database.write(beat), None
            except CheckpointError as error:
                is_known, self.failure = True, error
            if is_last:
                return
            if not is_known:
                loop.call_soon_threadsafe(stream.superseded.set)
