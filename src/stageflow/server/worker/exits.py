"""Keeps a `sys.exit` in a task that a stage has spawned from ending the event loop.

asyncio lets `SystemExit` out of any task and out of the loop, which may be a host's own.
"""

import asyncio
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any, Final, TypeVar

T = TypeVar("T")

_is_contained: Final = ContextVar("stageflow_exit_is_contained", default=False)


def contain_exits() -> None:
    """In the tasks that the current one spawns, and in theirs. Other tasks are left as they are."""
    _is_contained.set(True)
    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))


class _TaskFactory:
    def __init__(self, hosts_own: Any) -> None:
        self._hosts_own = hosts_own

    def __call__(self, loop: Any, work: Any, **options: Any) -> asyncio.Task[Any]:
        if not (_is_contained.get() and asyncio.iscoroutine(work)):
            return self._make(loop, work, options)
        task = self._make(loop, _without_exit(work), options)
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before its first step
        return task

    def _make(self, loop: Any, work: Any, options: dict[str, Any]) -> asyncio.Task[Any]:
        if self._hosts_own is None:
            return asyncio.Task(work, loop=loop, **options)
        task: asyncio.Task[Any] = self._hosts_own(loop, work, **options)
        return task


async def _without_exit(work: Coroutine[Any, Any, T]) -> T:
    try:
        return await work
    except SystemExit as exit:
        raise RuntimeError(f"a task of the stage called sys.exit({exit})") from exit
