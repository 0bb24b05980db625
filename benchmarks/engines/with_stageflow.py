"""StageFlow, or stageflow-framework in its own environment: both import as `stageflow`."""

import sys

from benchmarks.graphs import chain, loop, mapping, runner
from benchmarks.workloads import CHAIN, ITEMS, TURNS, ballast, report
from stageflow import Policy


def cycle(**state):
    return runner(loop(TURNS), state, policy=Policy(allow_cycles=True))


def sequential_map(**state):
    """stageflow-framework refuses a cycle. This is its loop, and spares it the condition."""
    run = runner(mapping("sequential"), {"items": list(range(TURNS)), **state})

    async def last():
        return (await run())[-1]

    return last


if __name__ == "__main__":
    counting = sequential_map if "--framework" in sys.argv else cycle
    report(
        chain=[runner(chain(CHAIN))],
        loop=[counting()],
        heavy_loop=[counting(ballast=ballast(1_000_000))],
        fan_out=[runner(mapping(), {"items": ITEMS})],
        short_run=[runner(chain(3))],
    )
