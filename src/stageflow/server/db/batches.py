"""Doing one kind of work for many callers at once.

A statement costs far more than a row. So what arrives while one transaction is on its way goes
into the next, together, and a burst is let finish arriving. A lone item starts at once.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar

import sqlalchemy as sa

from stageflow.storage.database import T, Work
from stageflow.storage.writes import Uncancellable

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
BatchWork = Callable[[sa.Connection, Key, list[Item]], Sequence[T]]
"""Gives a result for each item, in order. If it raises, it is called again with each item alone."""

_MOST_ITEMS: Final = 32
_MOST_BYTES: Final = 1_000_000
_LULL_SECONDS: Final = 0.002
_MOST_LULLS: Final = 5


class _Waiter(NamedTuple):
    item: Any
    size: int
    future: Uncancellable


class _Line(NamedTuple):
    work: BatchWork[Any, Any, Any]
    key: Hashable


class Batches:
    """A line for each work and key. A key never spans tenants, so none waits for another's lock."""

    def __init__(self, transact: Callable[[Work[Any]], Awaitable[Any]]) -> None:
        self._transact = transact
        self._lines: dict[_Line, deque[_Waiter]] = {}
        self._serving: set[asyncio.Task[None]] = set()

    async def do(self, work: BatchWork[Key, Item, T], key: Key, item: Item, size: int = 0) -> T:
        """The result for `item`, from a transaction that starts after this call."""
        line, waiter = _Line(work, key), _Waiter(item, size, Uncancellable())
        if line not in self._lines:
            waiters = self._lines[line] = deque([waiter])
            task = asyncio.create_task(self._serve(line, waiters), context=contextvars.Context())
            self._serving.add(task)
            task.add_done_callback(partial(self._close, line, waiters))
        else:
            self._lines[line].append(waiter)
        result: T = await waiter.future.outcome()
        return result

    async def _serve(self, line: _Line, waiters: deque[_Waiter]) -> None:
        while waiters:
            batch = _front(waiters)
            await self._settle(line, batch)
            for _ in batch:
                waiters.popleft()
            await _gather(waiters)
        del self._lines[line]

    def _close(self, line: _Line, waiters: deque[_Waiter], task: asyncio.Task[None]) -> None:
        self._serving.remove(task)
        if waiters:  # the event loop is ending, and has cancelled every task
            del self._lines[line]
            for waiter in waiters:
                if not waiter.future.done():
                    waiter.future.set_exception(asyncio.CancelledError())

    async def _settle(self, line: _Line, batch: list[_Waiter]) -> None:
        at_work = False

        def work(connection: sa.Connection) -> Sequence[Any]:
            nonlocal at_work
            at_work = True
            results = line.work(connection, line.key, [waiter.item for waiter in batch])
            at_work = False
            return results

        try:
            results = await self._transact(work)
        except Exception as error:
            # One item's failure is not its neighbours'. Failing to begin or commit is everyone's.
            for waiter in batch:
                if at_work and len(batch) > 1:
                    await self._settle(line, [waiter])
                else:
                    waiter.future.set_exception(error)
        else:
            for waiter, result in zip(batch, results, strict=True):
                waiter.future.set_result(result)


async def _gather(waiters: deque[_Waiter]) -> None:
    """If several are waiting, more are likely on their way: wait while they keep coming."""
    seen = 1
    for _ in range(_MOST_LULLS):
        if not seen < len(waiters) < _MOST_ITEMS:
            return
        seen = len(waiters)
        await asyncio.sleep(_LULL_SECONDS)


def _front(waiters: deque[_Waiter]) -> list[_Waiter]:
    batch: list[_Waiter] = []
    size = 0
    for waiter in waiters:
        batch.append(waiter)
        size += waiter.size
        if len(batch) == _MOST_ITEMS or size >= _MOST_BYTES:
            break
    return batch
