"""Waiting for the answer to a request."""

from asyncio import Future
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from stageflow.document import Path
from stageflow.metering.memory import Pin
from stageflow.runtime.core.questions import Questions
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.suspensions import Request
from stageflow.values import json_size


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


async def ask(road: Road, request: Request, graph: Path, variables: dict[str, Any]) -> None:
    """Return once `request` is answered or overdue. The run may leave memory meanwhile.

    Its node, in `graph`, can make it again from `variables`.
    """
    run, memory = road.run, road.run.usage.memory
    with Pin(memory) as copied:  # for whoever lists the run's requests
        for part in (request.payload_schema, request.prompt, *request.shown.values()):
            if memory is not None and part is not None:
                copied.add(json_size(part, memory.limit, memory.sizer), memory.footprint(part))
        is_new = run.questions.open(request)
        road.busy_with = asking = _Asking(run.questions, request)
        try:
            run.journal.asked(request, graph, variables, is_new)
            payload = {
                "input": request.input,
                "request_id": request.id,
                "deadline": request.deadline,
            }
            emit = run.events.emit if is_new else road.emit
            emit(("waiting_started", request.origin, payload, run.now()))
            road.cursor.count_progress()
            while is_new and run.questions.offer_kept(request):
                await road.yield_if_due()
            if request.is_open:
                with awaited(run, request) as reply:
                    await run.lanes.suspend(road, request, reply)
        finally:
            road.busy_with = None
            asking.halt()
    if memory is not None and not road.cursor.replaying:
        memory.admit({"answer": request.answer}, {})
