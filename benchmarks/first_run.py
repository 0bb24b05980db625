"""What a graph that has never been seen costs before it runs: python -m benchmarks.first_run

It uses only what every release has, so `PYTHONPATH=OTHER/src` measures another checkout.
"""

import asyncio
import gc
import time

from benchmarks.graphs import chain
from benchmarks.orders import NODES, PLAN, order, pricing, support
from benchmarks.timing import print_table
from stageflow import Context, Pipeline, Session

GRAPHS = {"Orders": pricing, "Tickets": support, "A chain with no expression": chain}


async def phases(document: dict) -> list[float]:
    context = Context({**order(), "n": 0})
    gc.collect()
    began = time.process_time()
    pipeline = Pipeline.from_dict(document)
    loaded = time.process_time()
    pipeline.validate(PLAN)
    session = Session("first", pipeline, context, policy=PLAN)
    compiled = time.process_time()
    assert (await session.run()).status == "completed"
    return [loaded - began, compiled - loaded, time.process_time() - compiled]


async def row(name: str, nodes: int) -> list:
    tries = [await phases(GRAPHS[name](nodes)) for _ in range(7 if nodes > 200 else 40)]
    return [name, nodes, *(min(times) / nodes * 1e6 for times in zip(*tries, strict=True))]


if __name__ == "__main__":
    heading = ["CPU microseconds a node", "Nodes", "Load", "Validate and compile", "First run"]
    print_table(heading, [asyncio.run(row(name, nodes)) for name in GRAPHS for nodes in NODES])
