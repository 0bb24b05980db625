"""The tasks that roads run in.

A stage runs inline in its road's task, and whatever it opens (`asyncio.timeout`, a task group, an
HTTP client's cancel scope) may later cancel that task. So when a road leaves a stage behind, the
stage keeps the task and the road moves to a new one.
"""

from asyncio import AbstractEventLoop, CancelledError, Future, Task
from collections.abc import Coroutine, Generator
from contextvars import Context, copy_context
from types import coroutine
from typing import Any, Final, NamedTuple, TypeVar

_T = TypeVar("_T")

_KEPT_ALIVE: Final[set[Task[None]]] = set()
"""The loop holds its tasks only weakly, and a stage may outlive its run."""


class _Handover(NamedTuple):
    rest: Coroutine[Any, Any, None]
    context: Context


def carry(loop: AbstractEventLoop, work: Coroutine[Any, Any, _T], context: Context) -> Future[_T]:
    """Like `create_task`, for work that may `hand_over`. Cancelling the result stops nothing."""
    outcome: Future[_T] = loop.create_future()
    _Carrier(work, context, outcome).start()
    return outcome


@coroutine
def hand_over(rest: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
    """Leave the current task to `rest`, and go on in another."""
    yield _Handover(rest, copy_context())


class _Carrier:
    __slots__ = ("_context", "_outcome", "_task", "_work")

    def __init__(
        self, work: Coroutine[Any, Any, Any], context: Context, outcome: Future[Any]
    ) -> None:
        self._work = work
        self._context = context
        self._outcome = outcome

    def start(self) -> None:
        self._task = self._outcome.get_loop().create_task(self._run())
        self._task.add_done_callback(self._never_ran)

    def _never_ran(self, _: object) -> None:
        self._outcome.cancel()
        self._work.close()

    async def _run(self) -> None:
        task, outcome = self._task, self._outcome
        task.remove_done_callback(self._never_ran)
        try:
            returned = await _relay(self._work, self._context)
        except CancelledError:
            outcome.cancel()
        except GeneratorExit:
            raise
        except BaseException as error:
            if not outcome.done():
                outcome.set_exception(error)
        else:
            if type(returned) is _Handover:
                self.start()
                _KEPT_ALIVE.add(task)
                task.add_done_callback(_KEPT_ALIVE.discard)
                await _relay(*returned)
            elif not outcome.done():
                outcome.set_result(returned)


@coroutine
def _relay(work: Coroutine[Any, Any, Any], context: Context) -> Generator[Any, None, Any]:
    """Await `work` in `context`, until it returns or hands over."""
    resume: Any = work.send
    thrown: BaseException | None = None
    while True:
        try:
            signal = context.run(resume, thrown)
        except StopIteration as done:
            return done.value
        if type(signal) is _Handover:
            return signal
        try:
            yield signal
            resume, thrown = work.send, None
        except BaseException as error:
            resume, thrown = work.throw, error
