"""Takes stretches from the queue, and hands them back when the process ends."""

import asyncio
import contextvars
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Final

import sqlalchemy as sa

from stageflow.server.db import commands, runs
from stageflow.server.db.database import logger, patiently
from stageflow.server.db.runs import Superseded
from stageflow.server.host import Host, background
from stageflow.server.watch import POLL_SECONDS, heard
from stageflow.server.worker import chores, liveness, stranded
from stageflow.server.worker.stretch import Claim, Stretch, claim

GRACE_SECONDS: Final = 10
"""How long stages in flight get to finish when the process is asked to end."""
_THREADS: Final = 128
_FRESH_SECONDS: Final = 0.3


class Worker:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(4)}"
        self._stretches: dict[Stretch, str] = {}
        self._performing: set[asyncio.Task[None]] = set()
        self._parked: set[asyncio.Future[Any]] = set()
        self._is_leaving = False

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        host = self._host
        # DBOS and the host's stages share this pool, and a handful of threads would let one
        # tenant's blocking calls hold up everyone's queue.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        async with liveness.heartbeat(host.records, self.id):
            host.queue.consume(self.id, self._take)
            try:
                async with background(
                    self._listen(),
                    liveness.replace_the_dead(host, self.id),
                    stranded.end_stranded_runs(host, self._take),
                    chores.time_out_waits(host),
                    chores.delete_old_runs(host),
                ):
                    yield
            finally:
                await self._leave()

    async def _take(self, tenant: str, run_id: str, number: int) -> None:
        if not self._is_leaving:
            # Outside DBOS's context, or a stage's own use of DBOS would join this workflow.
            performing = self._perform(tenant, run_id, number)
            task = asyncio.create_task(performing, context=contextvars.Context())
            self._performing.add(task)
            task.add_done_callback(self._performing.discard)
            await asyncio.shield(task)
        if self._is_leaving:
            # A workflow that has not returned is queued again when this worker is gone.
            parked = asyncio.get_running_loop().create_future()
            self._parked.add(parked)
            await parked

    def _claim(
        self, connection: sa.Connection, tenant: str, wanted: list[tuple[str, int]]
    ) -> list[Claim | None]:
        return claim(connection, self._host, self.id, tenant, wanted)

    async def _perform(self, tenant: str, run_id: str, number: int) -> None:
        take = partial(self._host.records.batched_writes.do, self._claim, tenant)
        while taken := await patiently(take, (run_id, number)):
            await patiently(lambda refresh: refresh(), self._host.directory.refresh)
            stretch = Stretch(self._host, taken)
            self._stretches[stretch] = run_id
            if self._is_leaving:
                stretch.hand_over(0)
            try:
                with self._host.accounts.of(tenant).running():
                    await stretch.perform()
                return
            except Superseded:
                logger.warning("run %s was taken over by another worker", run_id)
                return
            except Exception:
                # Taken again as after a crash, which ends the run if this keeps happening.
                logger.exception("run %s could not be stored", run_id)
                await asyncio.sleep(1)
            finally:
                del self._stretches[stretch]

    async def _listen(self) -> None:
        """Notice the runs that other processes have queued, and the commands for this one."""
        host = self._host
        while True:
            await heard(host.commands_sent, POLL_SECONDS)
            plans, sent = await patiently(host.records.query, self._news)
            for plan in plans:
                host.queue.wake(plan)
            for stretch, run_id in self._stretches.items() if sent else ():
                for command in sent:
                    if command.run_id == run_id:
                        stretch.receive(command)

    def _news(self, connection: sa.Connection) -> tuple[list[str], list[commands.Command]]:
        plans = runs.plans_queued_since(connection, time.time() - _FRESH_SECONDS)
        return plans, commands.open_for_worker(connection, self.id) if self._stretches else []

    async def _leave(self) -> None:
        self._is_leaving = True
        for stretch in self._stretches:
            stretch.hand_over(GRACE_SECONDS)
        await asyncio.to_thread(self._host.queue.stop_consuming)
        if self._performing:
            # Longer only if the database is down, and then the runs go on as after a crash.
            await asyncio.wait(self._performing, timeout=GRACE_SECONDS + 5)
        for unfinished in (*self._performing, *self._parked):
            unfinished.cancel()
