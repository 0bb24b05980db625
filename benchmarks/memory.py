"""How far a run raises a fresh process's peak resident memory above what its input took."""

import asyncio
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.graphs import AddOne, loop, mapping, runner
from benchmarks.timing import print_table
from stageflow import Limits, Policy, register_stage

PLAN = Policy(allow_cycles=True, limits=Limits(gauges={"concurrency": 8}))


@register_stage("YieldingAddOne")
class YieldingAddOne(AddOne):
    """Suspends once, as a stage that does I/O would, so that passes really overlap."""

    async def run(self):
        await asyncio.sleep(0)
        await super().run()


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def growth(run) -> tuple[float, object]:
    before = peak_megabytes()
    result = asyncio.run(run())
    return peak_megabytes() - before, result


def parallel_map(items: int) -> float:
    graph = mapping(stage="YieldingAddOne")
    grown, result = growth(runner(graph, {"items": list(range(items))}, policy=PLAN))
    assert result == list(range(1, items + 1))
    return grown


def long_loop(steps: int) -> float:
    grown, result = growth(runner(loop(steps // 2), policy=PLAN))
    assert result == steps // 2
    return grown


def in_new_process(measure, size: int) -> float:
    # A fork server's children start with a small peak of their own, not with this process's.
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(measure, size).result()


if __name__ == "__main__":
    cases = [
        *(("Parallel map at concurrency 8, items", parallel_map, n) for n in (10_000, 100_000)),
        *(("Counting loop, steps", long_loop, n) for n in (10_000, 100_000, 1_000_000)),
    ]
    rows = [[title, f"{size:,}", in_new_process(measure, size)] for title, measure, size in cases]
    print_table(["Run", "Size", "MB over its input, result included"], rows)
