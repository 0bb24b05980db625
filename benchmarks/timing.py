"""How everything here is timed. Standard library only, since every engine's environment uses it."""

import gc
import time
from collections.abc import Callable
from inspect import isawaitable
from typing import Any


async def best_of(
    work: Callable[[], Any],
    expected: Any,
    *,
    clock: Callable[[], float] = time.process_time,
    seconds: float = 0.5,
    repeats: int = 3,
) -> float:
    """The least time that `work` takes, over at least `repeats` calls and `seconds`."""
    gc.collect()
    times: list[float] = []
    until = time.monotonic() + seconds
    while len(times) < repeats or time.monotonic() < until:
        started = clock()
        result = work()
        if isawaitable(result):
            result = await result
        times.append(clock() - started)
        if result != expected:
            raise AssertionError(f"expected {expected!r:.100}, got {result!r:.100}")
    return min(times)


def process_clock(pid: int):
    """Linux's CPU clock of another process, with the id that clock_getcpuclockid would give."""
    return lambda: time.clock_gettime(~pid << 3 | 2)


class Prepared:
    """Work that can be done only once to a thing, so each call takes one made beforehand."""

    def __init__(self, make: Callable[[], Any], use: Callable[[Any], Any], times: int = 3) -> None:
        self._things = [make() for _ in range(times)]
        self._use = use

    def __call__(self) -> Any:
        return self._use(self._things.pop())


def print_table(heading: list[str], rows: list[list[Any]]) -> None:
    """Print a Markdown table."""
    cells = [heading, *([figure(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print(flush=True)


def figure(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"
