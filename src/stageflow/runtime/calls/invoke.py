"""The steps of one attempt at a stage: bind, check, reserve, run, check, settle."""

from collections.abc import Mapping
from typing import Any

from stageflow.exceptions import RegistryError, StageContractError
from stageflow.metering.budget import NOTHING, Hold
from stageflow.runtime.calls.attempt import Attempt
from stageflow.runtime.calls.call import StageCall
from stageflow.runtime.calls.endings import ended_by
from stageflow.runtime.calls.formulas import evaluate_all
from stageflow.runtime.calls.supervising import note_long_step, supervise
from stageflow.runtime.calls.waiting import begin_again, queue_for, take_thread
from stageflow.runtime.core.events import EMPTY
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Begin, Invoked, Run
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.tasks.supervisor import DONE, LONG_STEP
from stageflow.values import GrownList, Pulse, ReadOnlyDict, freeze


async def invoke(
    road: Road, frame: Frame, visit: Visit, call: StageCall, begin: Begin | None
) -> Invoked:
    """Nodes reach it through `Run.invoke`."""
    run, report, callee = road.run, road.emit, call.callee
    now, build = run.now, callee.build  # Python 3.11 is slow to call attributes
    if begin is not None and road.cursor.replaying:  # it is never run again in silence
        report = run.events.emit
    if callee.is_missing:  # the host's doing, and nothing for a graph to catch
        run.end(RegistryError(f"{call.name}: stage '{call.stage_name}' not found in registry"))
        raise Halt
    if run.controls.skip_requested and _skip(road, visit, call):
        return None, None
    attempt = Attempt(road, visit, call, report, road.activity)
    bound = call.bind(frame)
    if call.computes:
        try:
            bound |= await evaluate_all(
                road, visit, call.formulas, {"vars": frame}, attempt.count_built
            )
            if call.weighed:
                await call.weigh(road, bound)
        except BaseException:
            attempt.settle(started=False)
            raise
    arguments: Mapping[str, Any] = ReadOnlyDict(bound)
    began = None
    try:
        if call.checks_arguments and not callee.spec.takes.plainly_fits(arguments):
            arguments = await _conform_arguments(road, call, arguments)
        if callee.secrets:  # before the reservation, so that a missing one costs nothing
            run.secrets.require(callee.secrets)
        budget = run.usage.budget
        if callee.reserves or budget.running >= budget.proven_slots:  # or else see `keep_slot`
            reserved = callee.reservation(run, arguments, call.name) if callee.reserves else NOTHING
            hold = attempt.hold = Hold(budget, visit.scope.ledgers, reserved)
            if (obstacle := hold.take()) is not None:
                await queue_for(road, hold, obstacle)
        thread = await take_thread(attempt) if callee.is_threaded else None
        if begin is not None:
            attempt.is_journalled = True
            await begin(road, visit, call.stage_name, attempt.keep_slot())
            if run.controls.paused:
                await begin_again(attempt, begin)
        report(("stage_started", visit, callee.payload, began := now()))
        stage = build(visit.node.id, arguments, run.session())
        stage._attempt = attempt
        steps = (stage.run() if thread is None else thread.run(stage.run)).__await__()
        signal = next(steps, DONE)
        if (ended := now()) - began > LONG_STEP:
            note_long_step(attempt, ended - began)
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
        for name in outputs:
            if name not in call.any_outputs:  # one that could be wrong, so look at them all
                if not callee.spec.gives.plainly_fits(outputs):
                    outputs = await _conform_outputs(road, call, outputs)
                break
    except BaseException as error:
        raise ended_by(attempt, error, started=began is not None) from None
    if attempt.hold is not None or attempt.cleanups or signal is not DONE or begin is not None:
        attempt.settle(True)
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


async def _conform_arguments(
    road: Road, call: StageCall, arguments: Mapping[str, Any]
) -> Mapping[str, Any]:
    try:
        return await road.drive(call.callee.spec.takes.conform(arguments, call.title))
    except StageContractError as error:
        # What is behind a run is not judged again, but for what a built-in stage cannot use.
        is_unusable = call.is_recomputed and call.callee.spec.argument_type(error.field or "")
        if is_unusable or not road.cursor.replaying:
            raise
    return arguments


async def _conform_outputs(
    road: Road, call: StageCall, outputs: Mapping[str, Any]
) -> Mapping[str, Any]:
    if road.cursor.replaying:
        return outputs
    checking = call.callee.spec.gives.conform(outputs, call.title, road.run.usage.size_limit)
    return await road.drive(checking, to_the_end=True)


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
