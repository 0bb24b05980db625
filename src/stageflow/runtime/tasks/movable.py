"""The tasks that roads run in.

A stage runs inline in its road's task, and whatever it opens (`asyncio.timeout`, a task group, an
HTTP client's cancel scope) may later cancel that task. So when a road leaves a stage behind, the
stage keeps the task and the road moves to a new one.
"""

from asyncio import AbstractEventLoop, CancelledError, Future, Task
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import Context, copy_context
from types import coroutine
from typing import Any, Final, Generic, NamedTuple, TypeVar

from stageflow.metering.futures import start_task

_T = TypeVar("_T")

_KEPT_ALIVE: Final[set[Task[None]]] = set()
"""The loop holds its tasks only weakly, and a stage may outlive its run."""


class _Handover(NamedTuple):
    rest: Coroutine[Any, Any, None]


@coroutine
def hand_over(rest: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
    """Leave the current task to `rest`, and go on in another."""
    yield _Handover(rest)


@coroutine
def _pause() -> Generator[None, None, None]:
    yield


class MovableTask(Generic[_T]):
    """Runs `work` as a task would, each step through `step`, and lets it `hand_over`."""

    __slots__ = ("_context", "_is_over", "_loop", "_step", "_task", "_work", "outcome")

    def __init__(
        self,
        loop: AbstractEventLoop,
        work: Coroutine[Any, Any, _T],
        context: Context,
        step: Callable[..., Any],
    ) -> None:
        self.outcome: Future[_T] = loop.create_future()
        """Cancelling it does not stop the work."""
        self._loop = loop
        self._work = work
        self._step = step
        self._context = context
        self._is_over = False
        self._start()

    async def outlast(self) -> None:
        """Wait for the work to end, through any number of cancellations."""
        while not self._is_over:
            self.outcome = self._loop.create_future()
            with suppress(CancelledError):
                await self.outcome

    def _start(self) -> None:
        running = self._run()
        running.send(None)  # into its `try`: the task may be cancelled before its first step
        self._task = start_task(self._loop, running, self._context)

    async def _run(self) -> None:
        try:
            await _pause()
            task = self._task
            returned = await _relay(self._work, self._step)
        except CancelledError:
            self._is_over = True
            self.outcome.cancel()
            self._work.close()
            raise
        except GeneratorExit:  # its loop is gone
            raise
        except BaseException as error:
            self._end(self.outcome.set_exception, error)
            return
        if type(returned) is not _Handover:
            self._end(self.outcome.set_result, returned)
            return
        self._start()
        _KEPT_ALIVE.add(task)
        task.add_done_callback(_KEPT_ALIVE.discard)
        await _relay(returned.rest, copy_context().run)  # the context itself goes with the road

    def _end(self, resolve: Callable[[Any], None], outcome: Any) -> None:
        self._is_over = True
        if not self.outcome.done():
            resolve(outcome)


@coroutine
def _relay(work: Coroutine[Any, Any, Any], run: Callable[..., Any]) -> Generator[Any, None, Any]:
    """Await `work`, taking each of its steps through `run`, until it returns or hands over."""
    resume: Callable[[Any], Any] = work.send
    thrown: BaseException | None = None
    while True:
        try:
            signal = run(resume, thrown)
        except StopIteration as done:
            return done.value
        if type(signal) is _Handover:
            return signal
        try:
            yield signal
            resume, thrown = work.send, None
        except BaseException as error:
            resume, thrown = work.throw, error
