"""What becomes of an attempt that did not complete."""

from asyncio import CancelledError, current_task
from decimal import Decimal

from stageflow.exceptions import BlockBudgetExceeded, BudgetExceeded, PolicyViolationError
from stageflow.metering.budget import BlockLimitMet
from stageflow.runtime.calls.attempt import Attempt
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.visits import Visit


def ended_by(attempt: Attempt, error: BaseException, started: bool) -> BaseException:
    """Settle, and give what the road is to raise for `error`."""
    road, visit, call = attempt.road, attempt.visit, attempt.call
    run = road.run
    cancelled = attempt.supervisor is not None and attempt.supervisor.cancelled
    met = error if isinstance(error, BlockLimitMet) else attempt.overrun
    if met is not None and not road.halted and not isinstance(error, PolicyViolationError):
        error, cancelled = _over_budget(met, visit), False
    elif isinstance(error, BlockLimitMet):
        error = Halt()
    elif (
        isinstance(error, CancelledError) and not cancelled and not _lost_its_task(attempt, started)
    ):
        error = RuntimeError(f"{call.name}: something that the stage awaited was cancelled")
    elif isinstance(error, SystemExit):
        exit, error = error, RuntimeError(f"{call.name}: the stage called sys.exit({error})")
        error.__cause__ = exit
    if isinstance(error, (BudgetExceeded, PolicyViolationError)) or not (
        cancelled or isinstance(error, (Exception, Halt))
    ):
        run.end(error, visit)
    interrupted = road.halted and (cancelled or not isinstance(error, Exception))
    if run.in_flight.get(attempt) is None:
        attempt.settle(started)
    if interrupted or isinstance(error, PolicyViolationError):
        return Halt()
    if cancelled:
        attempt.report(("stage_timeout", visit, call.callee.payload, run.now()))
        return TimeoutError(f"{call.name}: stage '{call.stage_name}' timed out")
    failure = run.failure(error, visit)
    payload = {"stage": call.stage_name, "error": failure.message}
    run.events.emit_free(("stage_failed", visit, payload, run.now()), attempt.report)
    return failure


def _lost_its_task(attempt: Attempt, started: bool) -> bool:
    """Whether the task was cancelled. Before 3.13, a failed task group leaves it seeming so."""
    task, supervisor = current_task(), attempt.supervisor
    reached = not started or (supervisor is not None and supervisor.disturbed)
    return reached and task is not None and task.cancelling() > 0


def _over_budget(met: BlockLimitMet, visit: Visit) -> Failure:
    spent, limit = (f"{Decimal(str(amount)):f}" for amount in (met.spent, met.limit))  # not 1e-05
    reached = f"{met.meter} would reach {spent}, and the budget of '{met.scope}' is {limit}"
    failure = Failure(BlockBudgetExceeded(text := f"{visit.node.name}: {reached}"), visit, text)
    failure.ends_block = met.scope
    return failure
