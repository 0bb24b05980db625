"""What an attempt may wait for before its stage starts: its hold, a thread, the store, a resume."""

from asyncio import Future

from stageflow.metering.budget import NOTHING, Hold, Obstacle
from stageflow.runtime.calls.attempt import Attempt
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Begin
from stageflow.runtime.tasks.threads import ThreadGrant


async def queue_for(road: Road, hold: Hold, obstacle: Obstacle | None) -> None:
    run = road.run
    while obstacle is not None:
        turn: Future[None] = run.loop.create_future()
        hold.budget.enqueue(obstacle, hold, turn)
        await road.wait_stalled(turn)
        await _wait_out_pause(road, hold)
        obstacle = None if hold.has_slot else hold.take()


async def take_thread(attempt: Attempt) -> ThreadGrant:
    attempt.keep_slot()
    thread = ThreadGrant(attempt.road.run.share)
    attempt.cleanups += (thread.give_up,)
    await attempt.road.ask_host(thread.take())
    await _go_on_after_pause(attempt.road, attempt.hold)
    return thread


async def begin_again(attempt: Attempt, begin: Begin) -> None:
    """For a run that was paused as it waited. Meanwhile a crash must bill nothing for the stage."""
    road, visit, call, run = attempt.road, attempt.visit, attempt.call, attempt.road.run
    while run.controls.paused:
        run.journal.settle(visit, call, False, None, NOTHING)
        await road.ask_host(run.journal.flush())
        await _go_on_after_pause(road, attempt.hold)
        await begin(road, visit, call.stage_name, attempt.hold)


async def _wait_out_pause(road: Road, hold: Hold | None) -> None:
    run = road.run
    while run.controls.paused:
        if hold is not None and not all(attempt.is_working for attempt in run.in_flight):
            hold.release_slot()  # for the stage that waits for a person
        await road.wait_stalled(run.controls.next_resume())


async def _go_on_after_pause(road: Road, hold: Hold | None) -> None:
    await _wait_out_pause(road, hold)
    if hold is not None and not hold.has_slot:
        await queue_for(road, hold, hold.take())
