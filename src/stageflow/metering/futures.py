"""Two things that the engine does with asyncio everywhere."""

from asyncio import AbstractEventLoop, Future, Task
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

_T = TypeVar("_T")


def wake(waiter: Future[None] | None, *_: object) -> None:
    """Resolve `waiter` unless something else already has."""
    if waiter is not None and not waiter.done():
        waiter.set_result(None)


def start_task(
    loop: AbstractEventLoop, work: Coroutine[Any, Any, _T], context: Context | None = None
) -> Task[_T]:
    """A task that takes its first step on a later turn of the loop.

    Not `loop.create_task`: a host's eager task factory would run it in the middle of its caller.
    """
    return Task(work, loop=loop, context=context)
