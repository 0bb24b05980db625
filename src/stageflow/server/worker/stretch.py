"""One stretch of a run: from its start, an answer or a takeover, to the next wait or the end."""

import asyncio
import json
import time
from contextlib import suppress
from functools import cache
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from stageflow import Context, Event, Session, SessionResult, StepDebugger
from stageflow.exceptions import (
    BudgetExceeded,
    CheckpointError,
    PayloadValidationError,
    PolicyViolationError,
)
from stageflow.metering.meters import BUILTIN_COUNTERS
from stageflow.server import graphs, lifecycle
from stageflow.server.db import commands, events, ledger, runs
from stageflow.server.db.commands import Command, Reply
from stageflow.server.db.runs import Run, Source
from stageflow.server.errors import describe
from stageflow.server.host import Host
from stageflow.server.plans import JOURNAL_BYTES
from stageflow.server.watch import heard
from stageflow.server.worker.books import Books
from stageflow.server.worker.quota import Quota
from stageflow.server.worker.recorder import Recorder
from stageflow.server.worker.requests import Requests

IDLE_SECONDS = 600.0
"""How long the debugger may hold a run that nobody steers."""
MAX_CRASHES: Final = 5
_GATHER_SECONDS: Final = 0.025


class Claim(NamedTuple):
    run: Run
    source: Source
    commands: list[Command]
    spent: dict[str, float]
    stored_values: list[str]


def claim(
    connection: sa.Connection, host: Host, worker: str, tenant: str, wanted: list[tuple[str, int]]
) -> list[Claim | None]:
    """Take runs, by id and stretch, from whoever had them. `None` for a stretch that is over."""
    found = runs.lock_with_sources(connection, [run_id for run_id, _ in wanted])
    spent = cache(lambda: ledger.balance(connection, tenant).spent)

    def take(number: int, run: Run, source: Source) -> Claim | None:
        if run.stretch != number or run.status != "running":
            return None
        plan = host.plan_of(run)
        sent = commands.open_for_run(connection, run.id) if run.claim else []
        stored_values = events.stored_hashes(connection, run)
        run.state.crashes += run.worker is not None
        run.state.held, run.state.limits = False, plan.flat_limits
        run.worker, run.claim = worker, run.claim + 1
        return Claim(run, source, sent, spent() if plan.monthly else {}, stored_values)

    claims = [row and take(number, *row) for (_, number), row in zip(wanted, found, strict=True)]
    if changes := [runs.next_revision(taken.run) for taken in claims if taken]:
        runs.store(connection, *changes)
    return claims


class Stretch:
    def __init__(self, host: Host, taken: Claim) -> None:
        self._host = host
        self._source = taken.source
        self._run = run = taken.run
        self._plan = host.plan_of(run)
        self._doom = _doom(host, run)
        self._log = events.LogWriter(run, taken.stored_values)
        self._recorder = Recorder(run, self._log)
        self._quota = Quota(host.records, run, self._plan.monthly, taken.spent)
        self._books = Books(host, run, self._log, self._quota, self._refresh, self._check_month)
        self._counts_steps = not BUILTIN_COUNTERS.isdisjoint(self._plan.monthly)
        self._debugger = StepDebugger(
            run.state.mode, run.state.delay, self._on_debugger_event, frames="delta"
        )
        self._session: Session
        self._requests: Requests
        self._is_open = False
        self._inbox = taken.commands
        self._early: list[Command] = []
        """Answers to stages that have yet to ask again."""
        self._received = {command.id for command in taken.commands}
        self._news = asyncio.Event()
        self._active_at = time.monotonic()
        self._leave_by: float | None = None

    def receive(self, command: Command) -> None:
        if command.id not in self._received:
            self._received.add(command.id)
            self._inbox.append(command)
            self._news.set()

    def hand_over(self, grace: float) -> None:
        """Leave the run for another worker, when its stages have ended or `grace` is up."""
        self._leave_by = time.monotonic() + grace
        self._news.set()

    async def perform(self) -> None:
        """Raises `Superseded` if another worker has taken the run."""
        try:
            await self._open()
        except Exception as error:
            lifecycle.fail(self._run, self._log, describe(self._doom or error))
        else:
            self._conclude(await self._walk())
        await self._books.close()

    async def _walk(self) -> asyncio.Task[SessionResult]:
        walk = asyncio.create_task(self._session.run())
        attending = asyncio.create_task(self._attend())
        try:
            await asyncio.wait([walk, attending], return_when=asyncio.FIRST_COMPLETED)
        finally:  # a run that nobody attends could not be stopped
            attending.cancel()
            self._session.interrupt()  # cancelling it could lose a result that the journal has
            await asyncio.wait([walk, attending])
        if not attending.cancelled():
            attending.result()
        return walk

    async def _open(self) -> None:
        host, run, state, source = self._host, self._run, self._run.state, self._source
        # A doomed run is restored only to bill what a crash cut off, unless even that was fatal.
        if self._doom and (not state.crashes or state.crashes > MAX_CRASHES + 1):
            raise self._doom
        options: dict[str, Any] = {
            "event_handler": self._on_engine_event,
            "debugger": self._debugger,
            "policy": self._plan.policy,
            "services": host.services,
            "secrets": host.secrets,
        }
        account = options["share"] = host.accounts.of(run.tenant)
        if tenant := host.directory.get(run.tenant):
            options.update(tenant=tenant.for_stages, secrets=host.secrets_of(tenant))
        pipeline = await graphs.compiled(account, source.pipeline, self._plan)
        context = await account.compute(lambda: Context(json.loads(source.vars)), len(source.vars))
        options.update(pipeline=pipeline, store=self._books, id=run.id)
        if state.has_journal:
            session = await Session.restore(takeover=True, **options)
        else:
            session = Session(context=context, **options)
        self._session, self._requests = session, Requests(session, state.requests)
        self._debugger.set_breakpoints(state.breakpoints)
        if state.steps:
            self._debugger.step(state.steps)
            state.steps = 0
        if state.edits or state.drops:
            self._debugger.set_vars(state.edits, state.drops)
        self._is_open = True
        await self._obey()
        if self._doom:
            session.stop()
        elif not state.crashes and (stop := self._quota.used_up()):
            session.exceed(stop)

    async def _attend(self) -> None:
        """While the run walks: carry out commands, and commit what clients have not yet seen.

        Returns when the run is ready to be handed over.
        """
        session, run = self._session, self._run
        while self._leave_by is None:
            has_news = await heard(self._news, 1)
            if has_news and not self._inbox and not self._debugger.waiting:
                await asyncio.sleep(_GATHER_SECONDS)
            await self._obey()
            self._check_month()
            if not self._debugger.waiting:
                self._active_at = time.monotonic()
            elif time.monotonic() - self._active_at > IDLE_SECONDS:
                session.stop()
            is_behind = self._log.is_behind or self._debugger.waiting != run.state.held
            is_behind |= not (has_news or self._early) and session.meters != run.brief.meters
            if is_behind or self._books.replies:
                with suppress(CheckpointError):  # `run` raises it too
                    await session.flush()
        session.pause()
        while session.stages_running and time.monotonic() < self._leave_by:
            await asyncio.sleep(0.02)

    async def _obey(self) -> None:
        self._inbox[:0], self._early = self._early, []
        while self._inbox:
            command = self._inbox.pop(0)
            self._active_at = time.monotonic()
            if command.body["action"] == "input":
                await self._answer(command)
            elif command.body["action"] == "stop":
                self._session.stop()  # no reply: its sender is to see the run ended
            else:
                self._steer(**command.body)
                self._books.replies[command.id] = Reply()

    def _steer(self, action: str, **given: Any) -> None:
        debugger, state = self._debugger, self._run.state
        match action:
            case "step":
                debugger.step(given["count"])
            case "resume":
                debugger.resume()
            case "pause":
                debugger.pause()
            case "delay":
                debugger.set_delay(given["delay"])
            case "breakpoints":
                debugger.set_breakpoints(given["nodes"])
                state.breakpoints = given["nodes"]
            case "vars":
                state.edit(given["set"], given["drop"])
                debugger.set_vars(given["set"], given["drop"])

    async def _answer(self, command: Command) -> None:
        body, replies = command.body, self._books.replies if command.is_awaited else {}
        request = runs.open_request(self._requests.listed(), body["type"], body["request_id"])
        if request is not None and self._requests.is_due(request):
            self._early.append(command)
            return
        # Set beforehand, to be stored with the answer and not after it.
        replies[command.id] = Reply()
        try:
            if request is None:
                raise LookupError(runs.NO_SUCH_REQUEST)
            await self._session.input(body["type"], body["payload"], request["id"], at=body["at"])
        except PayloadValidationError as error:
            replies[command.id] = Reply(400, describe(error))
        except LookupError:
            replies[command.id] = Reply(409, runs.NO_SUCH_REQUEST)
        except CheckpointError:  # the stretch has just ended, and the sender will try again
            replies.pop(command.id, None)

    def _on_engine_event(self, event: Event) -> None:
        self._recorder.engine_event(event)
        self._requests.note(event)
        self._news.set()

    def _on_debugger_event(self, event: dict[str, Any]) -> None:
        self._recorder.debugger_event(event, self._debugger.waiting)
        self._news.set()
        if self._counts_steps and event["type"] == "node_enter":
            self._check_month()

    def _check_month(self) -> None:
        if self._quota.monthly and (stop := self._quota.crossed(self._session.meters)):
            self._recorder.crossed_meter = stop.meter
            self._session.exceed(stop)

    def _refresh(self) -> None:
        if not self._is_open:  # a takeover commits before there is a session
            return
        state, debugger = self._run.state, self._debugger
        state.mode, state.delay = debugger.mode, debugger.delay
        state.held = debugger.waiting
        state.requests = self._requests.listed()
        self._run.brief.meters = dict(self._session.meters)
        self._recorder.keep_frame()
        # Going on from a wait reads all of it into memory.
        if state.journal_bytes > (most := self._plan.max_journal_bytes):
            self._session.exceed(BudgetExceeded(JOURNAL_BYTES, most, state.journal_bytes))

    def _conclude(self, walk: asyncio.Task[SessionResult]) -> None:
        run, session = self._run, self._session
        if walk.cancelled() and self._leave_by is not None:
            self._refresh()
            run.worker, run.state.held = None, False
            return
        try:
            self._refresh()
            self._recorder.blame(session.failed_node)
            if self._doom:
                raise self._doom
            result = walk.result()
            if result.waiting:
                lifecycle.suspend(run, self._log, result.waiting["requests"])
            else:
                self._recorder.keep_frame(result.context.vars)
                lifecycle.finish(run, self._log, result.status, result.result, result.artifacts)
        except (Exception, asyncio.CancelledError) as error:  # the latter raised by a stage
            lifecycle.fail(run, self._log, session.mask(describe(error)))


def _doom(host: Host, run: Run) -> Exception | None:
    """Why a run cannot go on, if it cannot."""
    if run.plan not in host.plans:
        return PolicyViolationError(f"the run's plan {run.plan!r} is no longer offered")
    if run.state.crashes > MAX_CRASHES:
        return CheckpointError(f"more than {MAX_CRASHES} workers in a row died while running this")
    return None
