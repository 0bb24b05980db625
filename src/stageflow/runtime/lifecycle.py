"""A run from its first event to its result."""

import logging
from asyncio import CancelledError, wait
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded, CheckpointError
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import EMPTY, logger
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Failure, Halt, Terminated
from stageflow.runtime.core.visits import OPEN, RUN, Scope
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.compiler import Routine
from stageflow.runtime.replay.store import RunStatus
from stageflow.runtime.result import SessionResult, Status, waiting_on
from stageflow.values import thaw

_LAST_CALL: Final = 0.25
"""The seconds that an ended run waits for stages that ignored their cancellation."""


async def execute(run: Run, routine: Routine, context: Context) -> SessionResult | BaseException:
    """The run's result, or the error that its host is to see."""
    span = None if run.tracer is None else run.tracer.start_run(run.id, _carried(run))
    outcome = await _walk_main_road(run, routine, context)
    run.clock.rest()
    run.clock.check()
    if run.stragglers or run.lanes.tasks:
        await _wind_down(run)
    run.close()
    verdict = Verdict(run, outcome)
    if run.journal is not None:
        try:
            await run.journal.close(verdict.status)
        except CheckpointError as error:
            verdict.fail(run.failure(error, RUN))
        if verdict.status in ("stopped", "failed"):
            run.questions.forget_all()
    verdict.log()
    if span is not None:
        span.end(verdict.status, verdict.describe_error(), run.meters())
    return verdict.deliver()


def _carried(run: Run) -> Mapping[str, float]:
    return EMPTY if run.journal is None else run.journal.carried


async def _walk_main_road(
    run: Run, routine: Routine, context: Context
) -> Terminated | Failure | None:
    try:
        try:
            if run.journal is not None:
                await run.journal.open()
        finally:  # connecting to a store, or migrating it, is not the graph's doing
            run.clock.work()
        if logger.isEnabledFor(logging.INFO):
            logger.info("run %r started", run.id)
        run.pace.begin_slice()
        restored = run.journal is not None and run.journal.restored
        run.events.emit(
            ("session_restored" if restored else "session_started", RUN, EMPTY, run.now())
        )
        run.flush_announcements()
        if run.journal is not None:
            await run.journal.settle_lost()
        frame = Frame(run.scale, None, {**context.vars})
        if routine.types:
            await routine.check(run.road, frame.own, "the starting frame")
        run.frame = frame
        await walk(run.road, frame, Scope(None, None, OPEN, 0, 0), routine.start)
    except Terminated as terminated:
        return terminated.with_traceback(None)
    except Exception as error:
        return run.failure(error, RUN)
    except Halt:
        pass
    except BaseException as error:
        run.end(error)
    return None


async def _wind_down(run: Run) -> None:
    """Leave nothing running and nothing unsettled."""
    if run.stragglers:
        await wait(run.stragglers.values(), timeout=_LAST_CALL)
        for attempt, task in list(run.stragglers.items()):
            attempt.settle()
            task.cancel()
    if run.lanes.tasks:
        await wait(run.lanes.tasks)


class Verdict:
    """What ended the run, and the last event that says so."""

    def __init__(self, run: Run, outcome: Terminated | Failure | None) -> None:
        self._run = run
        self.status: RunStatus = "completed"
        self._failure: Failure | None = None
        self._result: Mapping[str, Any] | None = None
        self._artifacts = EMPTY
        ending = run.ending
        if ending == "over" and not isinstance(outcome, Failure):
            if outcome is not None:
                self._result, self._artifacts = outcome.args
            run.events.emit(("session_completed", RUN, EMPTY, run.now()))
        elif isinstance(ending, BudgetExceeded):
            self._end("budget_exceeded", ending.to_dict(), "budget_exceeded", ending.to_dict())
        elif ending == "stopped":
            self._end("stopped", {"result": "stopped"}, "session_stopped", EMPTY)
        elif ending == "waiting":
            waiting = waiting_on([request.to_dict() for request in run.questions.requests.values()])
            self._end("waiting", waiting, "session_suspended", waiting)
        elif ending == "interrupted" or isinstance(ending, CancelledError):
            self.status = "interrupted"
        elif isinstance(ending, BaseException):
            self.fail(run.failure(ending, run.ended_at or RUN))
        elif isinstance(outcome, Failure):
            self.fail(outcome)

    def _end(self, status: Status, result: Any, event: str, payload: Mapping[str, Any]) -> None:
        run = self._run
        self.status, self._result = status, result
        origin = run.ended_at if status == "budget_exceeded" and run.ended_at else RUN
        run.events.emit((event, origin, payload, run.now()))
        if status != "waiting":  # one event closes every run that returns
            run.events.emit(("session_completed", RUN, EMPTY, run.now()))

    def fail(self, failure: Failure) -> None:
        run = self._run
        if self._failure is None:
            run.events.emit_free(("session_failed", RUN, failure.summary(), run.now()))
        self.status, self._failure, run.ended_at = "failed", failure, failure.origin

    def describe_error(self) -> tuple[str, str] | None:
        failure = self._failure
        return None if failure is None else (failure.class_name, failure.message)

    def log(self) -> None:
        run, failure = self._run, self._failure
        if failure is not None:
            name, where = failure.class_name, failure.origin.path
            logger.warning("run %r failed at %r: %s: %.500r", run.id, where, name, failure.message)
        elif logger.isEnabledFor(logging.INFO):
            logger.info("run %r ended %s: %s", run.id, self.status, run.meters())

    def deliver(self) -> SessionResult | BaseException:
        run = self._run
        if self._failure is not None:
            if path := self._failure.origin.path:
                with suppress(AttributeError):  # a frozen dataclass takes no note
                    self._failure.error.add_note(f"at {path} in run {run.id!r}")
            return self._failure.error
        if self.status not in ("completed", "stopped", "budget_exceeded", "waiting"):
            return CancelledError()
        return SessionResult(
            self.status,
            None if self._result is None else thaw(self._result),
            thaw(self._artifacts),
            run.meters(),
            run.session.context,
            run.events.history(),
            thaw(self._result) if self.status == "waiting" else None,
        )
