"""An attempt whose stage has awaited something: its timeout, and a road that leaves it behind."""

from asyncio import CancelledError, current_task
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import Any, Final

from stageflow.exceptions import BudgetExceeded
from stageflow.metering.clock import Activity
from stageflow.runtime.calls.attempt import Attempt
from stageflow.runtime.core.events import logger
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.tasks.movable import hand_over
from stageflow.runtime.tasks.supervisor import GRACE, Supervisor

_BLOCKING: Final = 0.1
"""A stage that keeps the event loop for this many seconds on end is named in the log."""


async def supervise(attempt: Attempt, steps: Generator[Any, Any, Any], signal: Any) -> None:
    road, clock = attempt.road, attempt.activity.clock
    supervisor = Supervisor(steps, signal, clock, 0 if attempt.call.callee.is_threaded else GRACE)
    attempt.supervisor = road.busy_with = supervisor
    attempt.keep_slot()
    attempt.arm_timeout()
    clock.watched[supervisor] = None
    road.run.in_flight[attempt] = None
    if road.halted or attempt.overrun:
        supervisor.halt()
    left = 0 if road.group else road.run.slicer.left()
    try:
        if not await supervisor.drive(partial(note_long_step, attempt)):
            # The stage keeps the task and the place on the clock, and the road gets new ones.
            road.run.in_flight[attempt], road.activity = current_task(), Activity(clock)
            attempt.cleanups += (attempt.activity.release,)
            await hand_over(_straggle(attempt, supervisor))
    finally:
        road.busy_with = None
        del clock.watched[supervisor]
    if left > supervisor.worked:
        road.run.slicer.go_on_with(left - supervisor.worked)
    if supervisor.cancelled:
        raise CancelledError  # it swallowed ours; its late outputs are discarded


async def _straggle(attempt: Attempt, supervisor: Supervisor) -> None:
    """See out a stage that its road has left. It keeps its slot and its hold meanwhile."""
    try:
        with suppress(Exception, SystemExit, CancelledError, BudgetExceeded, Halt):
            await supervisor.drive(partial(note_long_step, attempt), patient=True)
    finally:
        attempt.settle(started=True)


def note_long_step(attempt: Attempt, seconds: float) -> None:
    if attempt.call.is_recomputed:  # a built-in stage
        return
    run, stage = attempt.road.run, attempt.call.stage_name
    run.share.note_blocking(seconds)
    if seconds > _BLOCKING and stage not in run.blockers:
        run.blockers[stage] = seconds
        advice = "await inside it, or write it as a plain def"
        text = "%s: stage %r at %r blocked the event loop for %.2f s; %s"
        logger.warning(text, run, stage, attempt.visit.path, seconds, advice)
