"""Heartbeats, and queueing again the runs of a worker whose heart has stopped."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import Final

from stageflow.exceptions import CheckpointError
from stageflow.server.db import workers
from stageflow.server.db.database import Records, logger
from stageflow.server.host import Host
from stageflow.server.worker.silence import Silence

SILENCE_SECONDS = 15.0
"""How long a worker's heartbeat may stand still before the others take its runs."""
_BEAT_SECONDS: Final = 1
_LOOK_SECONDS: Final = 0.5
_LOOKS_BETWEEN_AUDITS: Final = 120


@asynccontextmanager
async def heartbeat(records: Records, worker: str) -> AsyncIterator[None]:
    """Beat from a thread, so that a stage that blocks the event loop does not pass for a crash."""
    done = threading.Event()

    def beat(number: int | None) -> None:
        records.database.write(partial(workers.beat, worker=worker, count=number))

    def keep_beating() -> None:
        for number in count(1):
            is_last = done.wait(_BEAT_SECONDS)
            with suppress(CheckpointError):
                beat(None if is_last else number)
            if is_last:
                return

    await asyncio.to_thread(beat, 0)
    thread = threading.Thread(target=keep_beating, name="stageflow-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        await asyncio.to_thread(thread.join, 5)


async def replace_the_dead(host: Host, me: str) -> None:
    lookout = _Lookout(host, me)
    for look in count():
        try:
            await asyncio.to_thread(lookout.look, audit=look % _LOOKS_BETWEEN_AUDITS == 0)
        except Exception as error:
            logger.warning("cannot check on other workers: %s", str(error).partition("\n")[0])
            lookout.start_over()
            await asyncio.sleep(2)
        await asyncio.sleep(_LOOK_SECONDS)


class _Lookout:
    def __init__(self, host: Host, me: str) -> None:
        self._host = host
        self._me = me
        self.start_over()

    def start_over(self) -> None:
        """Silence counts only while the database can be reached: in an outage all are silent."""
        self._silence = Silence(SILENCE_SECONDS)
        self._unlisted: set[str] = set()

    def look(self, audit: bool) -> None:
        beats = self._host.records.database.read(workers.beats)
        if audit:  # finds a worker that was given up for dead, took a run, and then did die
            self._unlisted = self._host.queue.busy_workers() - beats.keys()
        beats = {**dict.fromkeys(self._unlisted, -1), **beats}
        beats.pop(self._me, None)
        left = [worker for worker, beat in beats.items() if beat is None]
        for worker in {*left, *self._silence.among(beats)}:
            self._replace(worker)

    def _replace(self, worker: str) -> None:
        if recovered := self._host.queue.recover(worker):
            logger.info("queued %d runs of worker %s again", recovered, worker)
        else:
            self._host.records.database.write(partial(workers.forget, worker=worker))
            self._unlisted.discard(worker)
