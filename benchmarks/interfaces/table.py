"""Timing each case at its sizes. A case is a row, and an interface is a column."""

import asyncio
import re
import sys
import time
from collections import defaultdict

from benchmarks.timing import Prepared, best_of, figure, print_table


class Table:
    def __init__(self, by_cpu: bool, only: str) -> None:
        self._by_cpu = by_cpu
        self._only = re.compile(only, re.IGNORECASE)
        self._rows = defaultdict(dict)

    def column(self, interface: str, cost):
        """A function that fills in a row with the `cost` of what `build(size)` gives."""

        def row(what: str, unit: str, sizes, build, now=None) -> None:
            """`now` has those of the sizes to measure in this call, if not all."""
            if self._only.search(f"{interface}, {what} {unit}"):
                figures = [figure(cost(build(size))) for size in now or sizes]
                print(interface, what, unit, *figures, file=sys.stderr)
                cells = self._rows[what, f"{sizes[0]:,} {unit}" if sizes[1:] else unit]
                cells.setdefault(interface, []).extend(figures)

        return row

    def section(self, interface: str, cpu_clock=time.process_time, repeats=3, run=asyncio.run):
        """A column of milliseconds. Its work must return true."""
        clock = cpu_clock if self._by_cpu else time.perf_counter

        def cost(work) -> float:
            seconds = 0 if isinstance(work, Prepared) else 0.1
            return run(best_of(work, True, clock=clock, seconds=seconds, repeats=repeats)) * 1e3

        return self.column(interface, cost)

    def print(self) -> None:
        columns = list(dict.fromkeys(name for cells in self._rows.values() for name in cells))
        rows = [
            [*case, *(" / ".join(cells.get(name, ())) for name in columns)]
            for case, cells in self._rows.items()
        ]
        print_table(["Milliseconds at 1x / 10x / 100x", "Size at 1x", *columns], rows)
