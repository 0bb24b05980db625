"""The steps of one attempt at a stage: bind, check, reserve, run, check, settle."""

from asyncio import Future
from collections.abc import Mapping
from typing import Any

from stageflow.exceptions import RegistryError, StageContractError
from stageflow.metering.budget import NOTHING, Hold, Obstacle
from stageflow.metering.memory import Pin
from stageflow.runtime.calls.attempt import Attempt
from stageflow.runtime.calls.call import StageCall
from stageflow.runtime.calls.endings import ended_by
from stageflow.runtime.calls.formulas import evaluate_all
from stageflow.runtime.calls.supervising import BLOCKING, name_as_blocking, supervise
from stageflow.runtime.core.events import EMPTY
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Invoked, Run
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.tasks.supervisor import DONE
from stageflow.runtime.tasks.threads import ThreadGrant
from stageflow.values import GrownList, Pulse, ReadOnlyDict, freeze


async def invoke(road: Road, frame: Frame, visit: Visit, call: StageCall) -> Invoked:
    """Nodes reach it through `Run.invoke`."""
    run, report, callee = road.run, road.emit, call.callee
    now, build = run.now, callee.build  # Python 3.11 is slow to call attributes
    if road.cursor.replaying and not call.is_pure:  # it is never run again in silence
        report = run.events.emit
    if callee.is_missing:  # the host's doing, and nothing for a graph to catch
        run.end(RegistryError(f"{call.name}: stage '{call.stage_name}' not found in registry"))
        raise Halt
    if run.controls.skip_requested and _skip(road, visit, call):
        return None, None
    attempt = Attempt(road, visit, call, report, road.activity)
    bound = call.bind(frame)
    if call.computes:
        await _compute(attempt, frame, bound)
    arguments: Mapping[str, Any] = ReadOnlyDict(bound)
    try:
        if call.checks_arguments and not callee.spec.takes.plainly_fits(arguments):
            arguments = await _conform(road, call, arguments)
        if callee.secrets:  # before the reservation, so that a missing one costs nothing
            run.secrets.require(callee.secrets)
        budget, hold = run.usage.budget, None
        if callee.reserves or budget.has_slots:
            reserved = callee.reservation(run, arguments, call.name) if callee.reserves else NOTHING
            hold = attempt.hold = Hold(budget, visit.scope.ledgers, reserved)
            if (obstacle := hold.take()) is not None:
                await _queue(road, hold, obstacle)
        if callee.is_threaded:
            thread = ThreadGrant(run.share)
            attempt.cleanups += (thread.give_up,)
            await road.ask_host(thread.take())
            await _go_on_after_pause(road, hold)
        if (storing := run.journal.begin(road, visit, call, hold)) is not None:
            attempt.is_journalled = True
            await storing
            if run.controls.paused:
                await _begin_again(road, visit, call, hold)
        attempt.started = True
        report(("stage_started", visit, callee.payload, began := now()))
        stage = build(visit.node.id, arguments, run.session())
        stage._attempt = attempt
        steps = (thread.run(stage.run) if callee.is_threaded else stage.run()).__await__()
        signal = next(steps, DONE)
        if (ended := now()) - began > BLOCKING:
            name_as_blocking(attempt, ended - began)
        if signal is not DONE:
            if stage.timeout is not None and not road.cursor.replaying:
                attempt.timeout_at = began + stage.timeout
            await supervise(attempt, steps, signal)
            ended = now()
        if attempt.overrun is not None:
            raise attempt.overrun
        outputs: Mapping[str, Any] = stage._outputs or EMPTY
        if run.secrets.has_any and outputs:  # first, or a refusal could quote a part of one
            outputs = _without_secrets(run, call, outputs, arguments)
        if not (outputs.keys() <= call.any_outputs or callee.spec.gives.plainly_fits(outputs)):
            checking = callee.spec.gives.conform(outputs, call.title, run.usage.size_limit)
            outputs = outputs if road.cursor.replaying else await road.drive(checking, True)
    except BaseException as error:
        raise ended_by(attempt, error) from None
    if attempt.hold is not None or attempt.supervisor or attempt.cleanups or storing:
        attempt.settle()
    else:  # it took nothing, and there is nobody to tell
        attempt.settled = True
    report(("stage_completed", visit, callee.payload, ended))
    return outputs, None if call.is_recomputed else arguments


def _skip(road: Road, visit: Visit, call: StageCall) -> bool:
    run = road.run
    if road.cursor.replaying:
        return False
    run.controls.skip_requested = False
    event = "stage_skipped" if call.callee.cls.skipable else "skip_denied"
    run.events.emit((event, visit, call.callee.payload, run.now()))
    if road.halted and not call.callee.cls.skipable:  # the event's handler stopped the run
        raise Halt
    return call.callee.cls.skipable


async def _compute(attempt: Attempt, frame: Frame, arguments: dict[str, Any]) -> None:
    """Add the arguments that are expressions. What they build is live until the attempt ends."""
    road, call, memory = attempt.road, attempt.call, attempt.road.run.usage.memory
    built = Pin(memory)
    attempt.cleanups += (built.release,)
    try:
        arguments |= await evaluate_all(road, attempt.visit, call.formulas, {"vars": frame}, built)
        if memory is not None and call.weighed:
            await call.weigh(road, memory, arguments)
    except BaseException:
        attempt.settle()
        raise


async def _conform(road: Road, call: StageCall, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        return await road.drive(call.callee.spec.takes.conform(arguments, call.title))
    except StageContractError as error:
        # What is behind a run is not judged again, but for what a built-in stage cannot use.
        is_unusable = call.is_recomputed and call.callee.spec.argument_type(error.field or "")
        if is_unusable or not road.cursor.replaying:
            raise
    return arguments


async def _queue(road: Road, hold: Hold, obstacle: Obstacle | None) -> None:
    run = road.run
    while obstacle is not None:
        turn: Future[None] = run.loop.create_future()
        hold.budget.enqueue(obstacle, hold, turn)
        await road.wait_stalled(turn)
        await _wait_out_pause(road, hold)
        obstacle = None if hold.has_slot else hold.take()


async def _wait_out_pause(road: Road, hold: Hold | None) -> None:
    run = road.run
    while run.controls.paused:
        if hold is not None and not all(attempt.is_working for attempt in run.in_flight):
            hold.release_slot()  # for the stage that waits for a person
        await road.wait_stalled(run.controls.next_resume())


async def _go_on_after_pause(road: Road, hold: Hold | None) -> None:
    await _wait_out_pause(road, hold)
    if hold is not None and not hold.has_slot:
        await _queue(road, hold, hold.take())


async def _begin_again(road: Road, visit: Visit, call: StageCall, hold: Hold | None) -> None:
    """For a run that was paused as it waited. Meanwhile a crash must bill nothing for the stage."""
    run = road.run
    while run.controls.paused:
        run.journal.settle(visit, call, False, None, NOTHING)
        await road.ask_host(run.journal.flush())
        await _go_on_after_pause(road, hold)
        if (storing := run.journal.begin(road, visit, call, hold)) is not None:
            await storing


def _without_secrets(
    run: Run, call: StageCall, outputs: Mapping[str, Any], arguments: Mapping[str, Any]
) -> Mapping[str, Any]:
    clean = [*arguments.values()]
    if call.is_recomputed:  # its lists and maps are made of its arguments
        clean += (value for value in outputs.values() if not isinstance(value, str))
    mask, pulse = run.secrets.mask_all, Pulse(run.heed_deadline)
    masked = {}
    for name, value in outputs.items():
        if name not in call.callee.spec.gives.fields:
            name = mask(name, pulse)
        masked[name] = value if type(value) is GrownList else mask(freeze(value), pulse, clean)
    return masked
