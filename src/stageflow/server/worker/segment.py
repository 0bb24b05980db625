"""One segment of a run: from its start, an answer or a takeover, to the next wait or the end."""

import asyncio
import time
import traceback
from contextlib import ExitStack, suppress
from math import inf
from typing import Any

from stageflow import Session, SessionResult
from stageflow.exceptions import (
    BudgetExceeded,
    CheckpointError,
    PolicyViolationError,
)
from stageflow.metering.meters import COST
from stageflow.metering.prices import scaled, scaled_text
from stageflow.runtime.observe import tracing
from stageflow.server import graphs, lifecycle
from stageflow.server.commits.batch import Claim, Superseded
from stageflow.server.db import events
from stageflow.server.db.commands import Command
from stageflow.server.db.database import logger
from stageflow.server.host import Host
from stageflow.server.plans import JOURNAL_BYTES, STORED_BYTES
from stageflow.server.service.directory import TenantRecord
from stageflow.server.watch import LiveRun
from stageflow.server.worker import endings
from stageflow.server.worker.command_handler import CommandHandler
from stageflow.server.worker.exits import contain_exits
from stageflow.server.worker.observer import SegmentObserver
from stageflow.server.worker.opening import open_session
from stageflow.server.worker.quota import RunShare
from stageflow.server.worker.requests import Requests
from stageflow.server.worker.store import SegmentStore

IDLE_SECONDS = 600.0
"""How long the debugger may hold a run that nobody steers."""


class Segment:
    def __init__(self, host: Host, claim: Claim) -> None:
        self.run = run = claim.run
        self.live = LiveRun(run)
        self.turn = asyncio.Event() if run.state.crashes else None
        """For a run whose worker died: set when it may go on."""
        self._host = host
        self._source = claim.source
        self._tenant = host.directory.get(run.tenant)
        self._plan = host.terms(run.tenant).plan
        self._account = host.accounts.of(run.tenant)
        self._log = events.LogWriter(run, claim.stored_values)
        self._share = RunShare(run, self._plan, self._account, host.commits)
        self.store = SegmentStore(
            host, self.live, self._log, self._share, self._refresh, self._check_month
        )
        self._observer = SegmentObserver(run, self._log, self)
        self._session: Session
        self._requests: Requests
        self._commands: CommandHandler
        self._is_open = self._is_walking = self._was_idle = False
        self._inbox = claim.commands
        self.received = {command.id for command in claim.commands}
        self._attending: asyncio.Task[None] | None = None
        self._wants_flush = False
        self._leave_by: float | None = None
        self._fatal_error = endings.fatal_error(run.state, self._plan)
        self._held = ExitStack()
        self._posted_log_bytes = run.state.log_bytes
        self._share.lease.runs += 1

    # What the worker asks.

    async def perform(self) -> None:
        contain_exits()
        try:
            with self._account.running(), self._held:
                if tracing.current and (parent := self.run.state.traceparent):
                    self._held.enter_context(tracing.current.under(parent))
                if self.turn:
                    await self._await_turn(self.turn)
                await self._account.metered(self._work())
            await self._close()
        except Superseded:
            logger.warning("run %s of tenant %r was taken over", self.run.id, self.run.tenant)
        finally:
            self._share.lease.runs -= 1
            self._let_go()

    def receive(self, command: Command) -> None:
        if command.is_awaited and command.id not in self.received:
            self.received.add(command.id)
            self._inbox.append(command)
            if self.turn and command.body["action"] == "stop":
                self.turn.set()
            self._attend()

    def flush(self, *, post: bool) -> None:
        """Soon, commit what clients have not yet seen."""
        self.store.must_post |= post
        self._wants_flush = True
        self._attend()

    @property
    def has_unstored_events(self) -> bool:
        return self._log.is_behind

    def hand_over(self, grace: float) -> None:
        """Go back into the queue, when the run's stages have ended or `grace` is up."""
        self._leave_by = min(self._leave_by or inf, time.monotonic() + grace)
        self._share.leave()
        if self.turn:
            self.turn.set()
        if self._is_open:
            self._session.pause()

    def leave_if_ready(self) -> None:
        if self._leave_by is None or not self._is_walking:
            return
        # With no deadline even a stage that waits for a person is seen out, as it would run again.
        session = self._session
        is_busy = session.stages_in_flight if self._leave_by == inf else session.stages_running
        if not is_busy or time.monotonic() > self._leave_by:
            self._leave_by = time.monotonic()  # and now it cannot stay
            session.interrupt()

    def follow_tenant(self) -> None:
        """A change to the tenant binds from the next stage, which is in a segment of its own."""
        before, now = self._tenant, self._host.directory.get(self.run.tenant)
        if now is None:
            if self._fatal_error is None:
                self._fatal_error = PolicyViolationError("the run's tenant was deleted")
            if self._is_open:
                self._session.stop()
            return
        self._share.lease.follow_plan(now.plan)
        if before is None or not now.is_active or _terms(before) != _terms(now):
            self.hand_over(inf)
        elif self._leave_by == inf and self._is_walking:
            # It is as it was, and the stage that is being seen out may wait for days.
            self._leave_by = None
            self._share.stay()
            self._session.resume()

    def end_trial(self) -> None:
        if not self.live.is_gone:
            self.run.state.is_on_trial = False
            self.flush(post=True)

    def look_at_clocks(self) -> None:
        if not self._is_walking:
            return
        if not self._observer.debugger.waiting:
            self._commands.commanded_at = time.monotonic()
        elif time.monotonic() - self._commands.commanded_at > IDLE_SECONDS:
            self._was_idle = True
            self._session.stop()
        if self._commands.early:
            self._attend()
        has_billed, stop = self._share.catch_up()
        if stop and not self._observer.debugger.waiting:
            self._session.exceed(stop)
        if has_billed:
            self.flush(post=True)

    # The segment itself.

    async def _await_turn(self, turn: asyncio.Event) -> None:
        await turn.wait()
        if self._leave_by is None:
            self.run.state.is_on_trial = True
            await self.store.post()

    async def _work(self) -> None:
        if self._leave_by is not None:
            return lifecycle.requeue(self.run)
        try:
            await self._open()
        except Superseded:
            raise
        except graphs.NoRoomYet:
            return endings.look_again(self.run)
        except Exception as error:
            return self._fail(self._fatal_error or error)
        self._is_walking = True
        try:
            await self._share.wait_to_stall()
            result = await self._session.run()
        except (Exception, asyncio.CancelledError) as error:
            self._conclude(error)
            traceback.clear_frames(error.__traceback__)
        else:
            self._conclude(result)
        return None

    async def _open(self) -> None:
        state, source, self._source = self.run.state, self._source, None
        if self._fatal_error and not endings.is_worth_restoring(state):
            raise self._fatal_error
        has_stop = any(command.body["action"] == "stop" for command in self._inbox)
        session = await open_session(
            self._host,
            self.run,
            source,
            self._tenant,
            self._plan,
            self._held,
            is_to_stop=has_stop or self._fatal_error is not None,
            share=self._share,
            store=self.store,
            **self._observer.session_options(),
        )
        self.store.must_post |= self._share.begin(session)
        self._session, self._requests = session, Requests(session, self._log, state.requests)
        self._observer.requests, debugger = self._requests, self._observer.debugger
        self._commands = CommandHandler(state, session, debugger, self._requests, self.store)
        self._is_open = True
        await self._obey()
        state.accepted_bytes = 0
        if self._fatal_error:
            session.stop()
        elif self._leave_by is not None:
            session.pause()
        elif not state.crashes and (stop := self._share.out_of_time()):
            session.exceed(stop)

    def _conclude(self, ending: SessionResult | BaseException) -> None:
        self._is_walking = False
        run = self.run
        self._refresh()
        if isinstance(ending, asyncio.CancelledError) and self._leave_by is not None:
            return lifecycle.requeue(run)
        self._observer.recorder.blame(self._session.failed_node)
        if self._fatal_error:
            return self._fail(self._fatal_error)
        if isinstance(ending, BaseException):
            return self._fail(ending)
        if ending.waiting:
            requests = self._requests.stored(ending.waiting["requests"])
            return lifecycle.suspend(run, self._log, requests, ending.waiting["due"])
        self._observer.recorder.keep_frame(ending.context.vars)
        endings.finish(run, self._log, ending, self._was_idle)
        if run.state.stop:
            self._share.note_needs(run.state.stop)
        return None

    def _fail(self, error: BaseException) -> None:
        session = self._session if self._is_open else None
        endings.fail(self.run, self._log, error, session, is_fatal=self._fatal_error is not None)

    async def _close(self) -> None:
        run = self.run
        is_untouched = run.status == "running" and not self._is_open
        self._share.close(run.brief.meters, keeps_crashed=is_untouched)
        try:
            await self.store.post()
        except Superseded:
            raise
        except Exception:
            self._share.close(run.brief.meters, keeps_crashed=False)
            self.store.discard_journal()
            lifecycle.fail(run, self._log, "CheckpointError: the run could not be stored")
            await self.store.post()

    def _let_go(self) -> None:
        """These refer back to it, and would keep the run's values until a garbage collection."""
        self._is_walking = False
        if self._attending:
            self._attending.cancel()
        if self._is_open:
            self._is_open = False
            self._share.forget_session()
            del self._session, self._requests, self._commands
        self._observer.let_go()
        del self.store

    # While it walks.

    def _attend(self) -> None:
        if self._is_walking and self._attending is None:
            self._attending = asyncio.create_task(self._account.metered(self._catch_up()))

    async def _catch_up(self) -> None:
        try:
            while self._is_walking:
                self._wants_flush = False
                await self._obey()
                if self.store.must_post or self.store.replies or self._log.is_behind:
                    with suppress(CheckpointError):  # `run` raises it too
                        await self._session.flush()
                if not (self._inbox or self._wants_flush):
                    break
        finally:
            self._attending = None

    async def _obey(self) -> None:
        self._inbox[:0], self._commands.early = self._commands.early, []
        while self._inbox:
            await self._commands.obey(self._inbox.pop(0))

    def check_storage(self) -> None:
        """With what is not posted yet, since a quick run can write its whole log before then."""
        unposted = self.run.state.log_bytes - self._posted_log_bytes
        stored, most = self._share.lease.stored_bytes + unposted, self._plan.max_stored_bytes
        if stored > most:
            self._session.exceed(BudgetExceeded(STORED_BYTES, most, stored, "tenant"))

    def _check_month(self) -> None:
        if stop := self._share.crossed():
            self._observer.recorder.crossed_meter = stop.meter
            self._session.exceed(stop)

    def _refresh(self) -> None:
        """Bring the run's record up to date, for posting."""
        if not self._is_open:  # a takeover commits before there is a session
            return
        state = self.run.state
        state.requests = self._requests.listed()
        self.run.brief.meters = dict(self._session.meters)
        if COST in self.run.brief.meters:
            self.run.brief.cost = scaled_text(
                scaled(self._session.cost) + scaled(state.earlier_cost)
            )
        self._observer.refresh()
        self.check_storage()
        self._posted_log_bytes = state.log_bytes
        # Going on from a wait reads all of it into memory.
        if state.journal_bytes > (most := self._plan.max_journal_bytes):
            self._session.exceed(BudgetExceeded(JOURNAL_BYTES, most, state.journal_bytes))


def _terms(tenant: TenantRecord) -> tuple[Any, ...]:
    """All that a session keeps of its tenant."""
    plan = tenant.plan
    sizes = plan.max_journal_bytes, plan.max_stored_bytes
    return plan.name, plan.policy, plan.prepaid, sizes, tenant.metadata, tenant.encrypted_secrets
