"""Waiting for the answer to a request."""

from asyncio import Future
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from stageflow.runtime.core.questions import Questions
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.suspensions import Request


@contextmanager
def awaited(run: Run, request: Request) -> Iterator[Future[None]]:
    """A future that resolves when `request` is answered or its deadline passes."""
    timer, request.waiter = None, run.loop.create_future()
    if request.deadline is not None:
        left = request.deadline - run.usage.clock.unix_time()
        if left > 0:
            timer = run.loop.call_later(left, run.questions.expire, request)
        else:
            run.questions.expire(request)
    try:
        yield request.waiter
    finally:
        if timer is not None:
            timer.cancel()
        run.questions.withdraw(request)


class _Asking(NamedTuple):
    questions: Questions
    request: Request

    def halt(self) -> None:
        # At once, not when the road wakes: meanwhile the run could be stored with it still open.
        self.questions.withdraw(self.request)


async def suspend_for(road: Road, request: Request, is_new: bool) -> None:
    """Return once the open `request` is answered or overdue. The run may leave memory meanwhile."""
    run = road.run
    road.busy_with = asking = _Asking(run.questions, request)
    try:
        while is_new and run.questions.offer_kept(request):
            await road.yield_if_due()
        if request.is_open:
            with awaited(run, request) as reply:
                await run.lanes.suspend(road, request, reply)
    finally:
        road.busy_with = None
        asking.halt()
