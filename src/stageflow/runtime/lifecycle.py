"""A run from its first event to its result."""

import logging
from asyncio import CancelledError, wait
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded, CheckpointError
from stageflow.metering.clock import Activity
from stageflow.metering.share import Share
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import EMPTY, logger
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Failure, Halt, Terminated
from stageflow.runtime.core.suspensions import waiting_on
from stageflow.runtime.core.visits import OPEN, RUN, Scope
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import CompiledGraph
from stageflow.runtime.observe.tracing import Tracer
from stageflow.runtime.replay.store import RunStatus
from stageflow.runtime.result import SessionResult, Status
from stageflow.values import thaw

_LAST_CALL: Final = 0.25
"""The seconds that an ended run waits for stages that ignored their cancellation."""


async def execute(
    run: Run, graph: CompiledGraph, context: Context, tracer: Tracer | None
) -> SessionResult | BaseException:
    """The run's result, or the error that its host is to see."""
    session = run.session()  # kept to the end, whatever becomes of its host's task
    span = None if tracer is None else tracer.start_run(run.id, run.journal.carried, session.tenant)
    clock = run.usage.clock
    run.road.activity = Activity(clock)
    outcome = await _walk_main_road(run, graph, context)
    run.road.activity.release()
    clock.check()
    if run.in_flight or run.lanes.tasks:
        await _wind_down(run)
    run.ending = run.ending or "over"
    clock.close()
    verdict = Verdict(run, outcome)
    try:
        await run.journal.close(verdict.status, verdict.failure)
    except CheckpointError as error:
        verdict.fail(run.failure(error, RUN))
    if verdict.status in ("stopped", "failed") or not run.journal.can_wait:
        run.questions.forget_all()
    verdict.log()
    if span is not None:
        span.end(verdict.status, verdict.describe_error(), run.usage.report())
    return verdict.deliver()


async def _walk_main_road(
    run: Run, graph: CompiledGraph, context: Context
) -> Terminated | Failure | None:
    road, memory, frame = run.road, run.usage.memory, None
    try:
        await run.journal.open(road)
        logger.info("%s started", run)
        run.slicer.begin_slice()
        first = "session_restored" if run.journal.is_restored else "session_started"
        run.events.emit((first, RUN, EMPTY, run.now()))
        run.controls.announce_early_ones()
        await run.journal.settle_lost()
        frame = Frame(memory, None, {**context.vars})
        if memory is not None:
            memory.start = context.vars.values()
            if type(run.share) is not Share:
                frame.pin.add(0, memory.weigh_start())
        if graph.types:
            await graph.check(road, frame.own, "the starting frame")
        run.frame = frame
        await walk(
            road, frame, Scope(None, None, OPEN, 0, 0, (run.usage.budget.accounts,)), graph.start
        )
    except Terminated as terminated:
        return terminated.with_traceback(None)
    except Exception as error:
        return run.failure(error, RUN)
    except Halt:
        pass
    except BaseException as error:
        run.end(error)
    finally:
        if frame is not None:
            frame.close()
    return None


async def _wind_down(run: Run) -> None:
    """Leave nothing running and nothing unsettled."""
    if left_behind := {attempt: task for attempt, task in run.in_flight.items() if task}:
        await wait(left_behind.values(), timeout=_LAST_CALL)
        for attempt, task in left_behind.items():
            attempt.settle(started=True)
            task.cancel()
    if run.lanes.tasks:
        await wait(run.lanes.tasks)


class Verdict:
    """What ended the run, and the last event that says so."""

    def __init__(self, run: Run, outcome: Terminated | Failure | None) -> None:
        self._run = run
        self.status: RunStatus = "completed"
        self.failure: Failure | None = None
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
            waiting = waiting_on(run.waits_on())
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
        if self.failure is None:
            run.events.emit_free(("session_failed", RUN, failure.summary(), run.now()))
        self.status, self.failure, run.ended_at = "failed", failure, failure.origin

    def describe_error(self) -> tuple[str, str] | None:
        failure = self.failure
        return None if failure is None else (failure.class_name, failure.message)

    def log(self) -> None:
        run, failure = self._run, self.failure
        if failure is not None:
            name, where = failure.class_name, failure.origin.path
            logger.warning("%s failed at %r: %s: %.500r", run, where, name, failure.message)
        elif logger.isEnabledFor(logging.INFO):
            logger.info("%s ended %s: %s", run, self.status, run.usage.report())

    def deliver(self) -> SessionResult | BaseException:
        run = self._run
        if self.failure is not None:
            if path := self.failure.origin.path:
                with suppress(AttributeError):  # a frozen dataclass takes no note
                    self.failure.error.add_note(f"at {path} in run {run.id!r}")
            self.failure.__traceback__ = None  # its frames and it would keep each other alive
            return self.failure.error
        if self.status not in ("completed", "stopped", "budget_exceeded", "waiting"):
            return CancelledError()
        result = None if self._result is None else thaw(self._result)
        return SessionResult(
            self.status,
            result,
            thaw(self._artifacts),
            run.usage.report(),
            run.session().context,
            run.events.history(),
            result if self.status == "waiting" else None,
            run.usage.cost(),
        )
