"""Crossing between a run's event loop and other threads."""

import concurrent.futures
import inspect
from asyncio import CancelledError, Future, get_running_loop, wait
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from threading import Thread, get_ident
from typing import Any, TypeVar

from stageflow.metering.share import Share
from stageflow.runtime.core.run import Run

_T = TypeVar("_T")


def call_on_loop(run: Run, function: Callable[..., _T], *arguments: Any) -> _T:
    """Call `function` in the run's thread, and wait for it."""
    if run.thread in (None, get_ident()):
        return function(*arguments)
    reply: concurrent.futures.Future[_T] = concurrent.futures.Future()

    def call() -> None:
        try:
            reply.set_result(function(*arguments))
        except BaseException as error:
            reply.set_exception(error)

    run.loop.call_soon_threadsafe(call)
    return reply.result()


def post(run: Run, function: Callable[..., object], *arguments: Any) -> None:
    """Call `function` in the run's thread, without waiting."""
    if run.thread in (None, get_ident()):
        function(*arguments)
    elif run.ending is None:
        run.loop.call_soon_threadsafe(function, *arguments)


class ThreadGrant:
    """A share's leave to start one thread. It goes back when that ends, or if none is started."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._is_unused = False
        self._is_wanted = True

    async def take(self) -> None:
        await self._share.take_thread()
        self._is_unused = True

    def give_up(self) -> None:
        """Wait for the thread no longer."""
        self._is_wanted = False
        if self._is_unused:
            self._share.release_thread()

    async def run(self, function: Callable[[], Any]) -> None:
        """Call a plain `def run`. A thread cannot be cancelled, so this waits until `give_up`."""
        self._is_unused = False
        done = _start_thread(function)
        done.add_done_callback(lambda _: self._share.release_thread())
        while not done.done() and self._is_wanted:
            with suppress(CancelledError):
                await wait([done])
        returned, error = done.result() if done.done() else (None, None)
        if error is not None:
            raise error
        if inspect.isawaitable(returned):  # an async method behind a plain decorator
            await returned


def _start_thread(function: Callable[[], Any]) -> Future[tuple[Any, BaseException | None]]:
    loop = get_running_loop()
    done: Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        try:
            outcome: tuple[Any, BaseException | None] = function(), None
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # the loop closed while the thread ran on
            loop.call_soon_threadsafe(done.set_result, outcome)

    try:
        # Not the loop's pool: one run's stuck threads would starve every other run, and block exit.
        Thread(target=copy_context().run, args=(work,), daemon=True).start()
    except RuntimeError as no_more_threads:
        done.set_result((None, no_more_threads))
    return done
