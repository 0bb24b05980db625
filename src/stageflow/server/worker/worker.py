"""Performs the segments that its process takes, and hands them back when the process ends."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import Final

import sqlalchemy as sa

from stageflow.server.commits.batch import Claim, Superseded, is_awaited
from stageflow.server.db import commands, loads
from stageflow.server.db.database import logger, retry_on_outage
from stageflow.server.host import Host
from stageflow.server.supervision import Loop
from stageflow.server.watch import POLL_SECONDS, heard
from stageflow.server.worker import scheduler, timers
from stageflow.server.worker.segment import Segment

GRACE_SECONDS = 10.0
"""How long stages in flight get to finish when the process is asked to end."""
MOST_SEGMENTS = 2_000
_THREADS: Final = 128
_TICK_SECONDS: Final = 0.025
_TICK_SECONDS_EACH: Final = 0.0001
"""A tick looks at every run, so with many of them it comes less often."""
_CLOCK_SECONDS: Final = 0.3
_POST_SECONDS_EACH: Final = 0.005
_POST_SECONDS: Final = 5.0
"""A worker with few runs posts each at every tick. A busy one lets most end first."""
_LOOKS_BETWEEN_SWEEPS: Final = 12
_IDLE_AFTER_SECONDS: Final = 5.0
_IDLE_POLL_SECONDS: Final = 0.2
"""Looking as often as a busy worker does would be most of what an idle one costs."""
_TRIAL_SECONDS: Final = 5.0


class Worker:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._segments: dict[Segment, asyncio.Task[None]] = {}
        self._behind: dict[Segment, float] = {}
        self._suspects: list[Segment] = []
        self._has_segments = asyncio.Event()
        self._has_suspects = asyncio.Event()
        self._is_leaving = False
        host.directory.on_change(self._follow_tenant)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        host = self._host
        # DBOS and the host's stages share this pool, and a handful of threads would let one
        # tenant's blocking calls hold up everyone's queue.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        host.queue.consume(host.commits.worker, self._answer_call)
        host.worker = self
        async with host.loops.running(self._tick):
            try:
                async with host.loops.running(
                    self._listen,
                    self._try_suspects,
                    partial(timers.wake_due_runs, host),
                    partial(timers.find_removed_plans, host),
                    partial(timers.delete_old_runs, host),
                    partial(timers.give_up_notices, host),
                    partial(scheduler.fire_schedules, host),
                    *_notifiers(host),
                ):
                    yield
            finally:
                await self._leave()

    def room(self) -> int:
        return 0 if self._is_leaving else MOST_SEGMENTS - len(self._segments)

    def begin(self, claim: Claim) -> None:
        segment = Segment(self._host, claim)
        self._host.watch.live[claim.run.id] = segment.live
        self._host.watch.ring_page(claim.run.id)
        # Outside the request's context and DBOS's, or a stage's own use of DBOS would join it.
        task = asyncio.create_task(self._perform(segment), context=contextvars.Context())
        self._segments[segment] = task
        self._has_segments.set()
        if self._is_leaving or not self._host.terms(claim.run.tenant).may_run:
            segment.hand_over(0)
        elif segment.turn:
            self._suspects.append(segment)
            self._has_suspects.set()

    def drop_all(self) -> None:
        """Others have these runs."""
        for segment in self._segments:
            segment.hand_over(0)
            segment.leave_if_ready()

    async def _perform(self, segment: Segment) -> None:
        run, watch = segment.run, self._host.watch
        try:
            await segment.perform()
        except Exception:
            logger.exception("run %s of tenant %r could not be stored", run.id, run.tenant)
        finally:
            del self._segments[segment]
            segment.live.is_gone = True
            if watch.live.get(run.id) is segment.live:
                del watch.live[run.id]
            watch.ring(run.id)

    async def _answer_call(self, tenant: str) -> None:
        await retry_on_outage(lambda _: self._host.directory.refresh(), None)
        with suppress(Superseded):
            await self._host.commits.answer_call(tenant)

    def _follow_tenant(self, tenant: str) -> None:
        for segment in self._segments:
            if segment.run.tenant == tenant:
                segment.follow_tenant()

    async def _tick(self) -> None:
        clocks_due = 0.0
        while await self._has_segments.wait():
            await asyncio.sleep(max(_TICK_SECONDS, len(self._segments) * _TICK_SECONDS_EACH))
            self._catch_up(now := time.monotonic())
            if now > clocks_due:
                clocks_due = now + _CLOCK_SECONDS
                for segment in self._segments:
                    segment.look_at_clocks()
            if not self._segments:
                self._has_segments.clear()

    def _catch_up(self, now: float) -> None:
        """Commit the events that someone follows, and post the runs that have waited too long."""
        watch, behind = self._host.watch, {}
        patience = min(len(self._segments) * _POST_SECONDS_EACH, _POST_SECONDS)
        for segment in self._segments:
            segment.leave_if_ready()
            has_events = segment.has_unstored_events
            if not (has_events or segment.store.has_unposted_pages):
                continue
            if segment not in self._behind:
                behind[segment] = now
            elif segment.live.is_wanted or now - self._behind[segment] > patience:
                segment.flush(post=True)
            else:
                behind[segment] = self._behind[segment]
                if has_events and watch.is_streamed(segment.run.id):
                    segment.flush(post=False)
        self._behind = behind

    async def _listen(self) -> None:
        """Notice the calls that other processes have made, and the commands for this one."""
        host, idle_from = self._host, 0.0
        for look in count():
            is_idle = time.monotonic() > idle_from
            await heard(host.commands_sent, _IDLE_POLL_SECONDS if is_idle else POLL_SECONDS)
            lines, sent = await retry_on_outage(host.records.query, self._news)
            if self._segments or any(host.terms(tenant).may_run for tenant, *_ in lines):
                idle_from = time.monotonic() + _IDLE_AFTER_SECONDS
            for tenant, working, called in lines:
                plan, may_run, _ = host.terms(tenant)
                if is_awaited(called):
                    host.queue.wake(plan.name)
                elif may_run and working < plan.max_running and look % _LOOKS_BETWEEN_SWEEPS == 0:
                    host.commits.visit(tenant)  # resumed, given more room, or left by a crash
            for segment in list(self._segments) if sent else ():
                if sent.get(segment.run.id, set()) - segment.received:
                    read = partial(commands.open_for_run, run_id=segment.run.id)
                    for command in await retry_on_outage(host.records.query, read):
                        if command.id in sent[segment.run.id]:
                            segment.receive(command)

    def _news(
        self, connection: sa.Connection
    ) -> tuple[list[tuple[str, int, float | None]], dict[str, set[str]]]:
        sent: dict[str, set[str]] = {}
        worker = self._host.commits.worker
        for run_id, id in commands.open_for_worker(connection, worker) if self._segments else ():
            sent.setdefault(run_id, set()).add(id)
        return loads.with_a_line(connection), sent

    async def _try_suspects(self) -> None:
        """Resume the runs of dead workers one by one, so that a further death has a culprit."""
        while await self._has_suspects.wait():
            self._has_suspects.clear()
            await asyncio.sleep(0.2)  # for the rest of them to arrive
            while self._suspects:
                segment = max(
                    self._suspects, key=lambda s: (s.run.state.strikes, s.run.state.crashes)
                )
                state, waiting = segment.run.state, len(self._suspects)
                self._suspects.remove(segment)
                if segment.turn and (task := self._segments.get(segment)):
                    segment.turn.set()
                    seconds = _TRIAL_SECONDS * 4 ** max(state.crashes - 1, 0) / waiting
                    await asyncio.wait([task], timeout=seconds)
                    segment.end_trial()

    async def _leave(self) -> None:
        self._is_leaving = True
        for segment in self._segments:
            segment.hand_over(GRACE_SECONDS)
        await asyncio.to_thread(self._host.queue.stop_consuming)
        # Longer only if the database is down, and then the runs go on as after a crash.
        give_up = time.monotonic() + GRACE_SECONDS + 5
        while self._segments and time.monotonic() < give_up:
            await asyncio.sleep(_TICK_SECONDS)
        for task in self._segments.values():
            task.cancel()


def _notifiers(host: Host) -> list[Loop]:
    if host.config.notify is None:
        return []
    from stageflow.server.worker.notifier import Notifier  # here, for its HTTP client's memory

    return [Notifier(host).keep_sending]
